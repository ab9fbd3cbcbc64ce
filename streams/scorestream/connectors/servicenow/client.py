"""One request to the Table API. It waits when it is told to, and takes no failure for an answer."""

import logging
from collections.abc import Callable, Mapping
from contextlib import suppress
from email.utils import parsedate_to_datetime
from typing import Any, NamedTuple

import httpx
import orjson

from scorestream.clock import SECOND, Clock, to_instant
from scorestream.connectors.servicenow.access import Access, InstanceError

log = logging.getLogger(__name__)

Row = dict[str, Any]
Wait = Callable[[float], object]  # pauses for that many seconds, and may raise to end the work

_TIMEOUT = httpx.Timeout(75, connect=15)  # the instance gives up after 60 seconds
_ATTEMPTS = 6
_LONGEST_WAIT = 3_600  # seconds; rate limits are by the hour
_BUSY = (httpx.codes.TOO_MANY_REQUESTS, httpx.codes.BAD_GATEWAY, httpx.codes.SERVICE_UNAVAILABLE)
_ALWAYS = {"exclude_reference_link": "true", "suppress_pagination_header": "true"}


class Forbidden(InstanceError):
    """The account may not read the table."""


class CutShort(InstanceError):
    """The instance did not finish its answer. It may finish one of fewer rows."""


class Page(NamedTuple):
    rows: list[Row]
    total: int  # of the rows that match, also those that the account may not see


class Client:
    def __init__(self, access: Access, clock: Clock, wait: Wait) -> None:
        self.url, self._variables, self._clock, self._wait = access.url, access.variables, clock, wait
        self._ahead = 0
        self._http = httpx.Client(
            base_url=access.url,
            auth=access.auth,
            timeout=_TIMEOUT,
            headers={"Accept": "application/json"},
            trust_env=not access.is_local,
            verify=access.url.startswith("https"),  # plain HTTP is for loopback only, and needs no certificates loaded
        )

    def close(self) -> None:
        self._http.close()

    def now(self) -> int:
        """The instance's time, going by its last answer. It errs towards the past."""
        return self._clock() + self._ahead

    def page(self, table: str, parameters: Mapping[str, object]) -> Page:
        """The parameters are named without `sysparm_`."""
        answer = self._get(table, {f"sysparm_{name}": str(value) for name, value in {**_ALWAYS, **parameters}.items()})
        status = answer.status_code
        if status == httpx.codes.UNAUTHORIZED:
            raise InstanceError(f"{self.url} refuses the credentials; check the {self._variables}* variables")
        if status == httpx.codes.FORBIDDEN:
            raise Forbidden(f"the account may not read '{table}' on {self.url}")
        if answer.is_redirect:
            raise InstanceError(f"{self.url} redirects elsewhere; {self._variables}URL must be the instance itself")
        if answer.is_success and "html" in answer.headers.get("content-type", ""):
            raise InstanceError(f"{self.url} answers with a web page and no records; it may be hibernating")
        try:
            body = orjson.loads(answer.content)
        except orjson.JSONDecodeError:
            body = None
        error = body.get("error") if isinstance(body, dict) else None
        said = f": {str(error.get('message'))[:200]}" if isinstance(error, dict) else ""
        if answer.is_client_error:
            raise InstanceError(f"{self.url} answers {status} for '{table}'{said}")
        # A request that runs out of time may still have the status 200, and some of its rows.
        rows = body.get("result") if answer.is_success and isinstance(body, dict) and not error else None
        if not isinstance(rows, list) or not all(isinstance(row, dict) for row in rows):
            raise CutShort(f"{self.url} gives no whole answer for '{table}' (status {status}){said}")
        if not (total := answer.headers.get("x-total-count", "")).isdecimal():
            raise InstanceError(f"{self.url} sends no X-Total-Count, without which the end of '{table}' is not known")
        if date := _instant(answer.headers.get("date", "")):
            self._ahead = date - self._clock()
        return Page(rows, int(total))

    def _get(self, table: str, parameters: dict[str, str]) -> httpx.Response:
        pause, trouble = 0.0, ""
        for attempt in range(_ATTEMPTS):
            if attempt:
                log.warning("%s %s; trying again in %.0f s", self.url, trouble, pause)
            self._wait(pause)
            pause = 2.0**attempt
            try:
                answer = self._http.get(f"/api/now/v2/table/{table}", params=parameters)
            except httpx.ReadTimeout:
                raise CutShort(f"{self.url} takes too long to answer for '{table}'") from None
            except httpx.RequestError as error:
                trouble = f"cannot be reached ({error or type(error).__name__})"
                continue
            if answer.status_code not in _BUSY:
                return answer
            trouble, pause = f"is busy or limits the rate ({answer.status_code})", self._asked_pause(answer) or pause
        raise InstanceError(f"{self.url} {trouble}")

    def _asked_pause(self, answer: httpx.Response) -> float:
        """`Retry-After` is a number of seconds, or a time."""
        text = answer.headers.get("retry-after", "").strip()
        seconds = float(text) if text.isdecimal() else (_instant(text) - self.now()) / SECOND
        return min(max(seconds, 0), _LONGEST_WAIT)


def _instant(http_date: str) -> int:
    """0 if it is no date."""
    with suppress(ValueError, TypeError):
        return to_instant(parsedate_to_datetime(http_date))
    return 0
