"""All the rows of a query, by keyset paging.

The instance drops a term that it does not accept, and applies access rules after the limit. So each row is checked
against the query, and neither a short nor an empty page is taken for the end.
"""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from datetime import UTC, datetime
from itertools import chain
from typing import NamedTuple

from scorestream.clock import to_datetime, to_instant
from scorestream.connectors.servicenow.access import InstanceError
from scorestream.connectors.servicenow.client import Client, CutShort, Forbidden, Page, Row

ID = "sys_id"
FITS_A_QUERY = re.compile(r"[\w.-]{1,100}", re.ASCII)
IDS_AT_ONCE = 100  # so that an address stays well under 10,000 characters

_MOST_ROWS = 10_000
_USUAL_ID = re.compile("[0-9a-f]{32}")


class Cursor(NamedTuple):
    """The place after a row. Without an id it is the start of that time, and without a time the order is by id."""

    time: str = ""
    id: str = ""


_START = Cursor()


def literal(instant: int) -> str:
    return f"{to_datetime(instant):%Y-%m-%d %H:%M:%S}"


def instant_of(text: object) -> int | None:
    try:
        return to_instant(datetime.fromisoformat(str(text)).replace(tzinfo=UTC))
    except ValueError:
        return None


class Pager:
    """Reads one table. Its rows have stored values; with `labels`, each display value is `FIELD.display_value`."""

    def __init__(self, client: Client, table: str, size: int, all_domains: bool = False) -> None:
        self._client, self.table, self._size, self._most = client, table, size, _MOST_ROWS
        self._domains = {"query_no_domain": "true"} if all_domains else {}

    def pages(
        self,
        fields: Sequence[str],
        *,
        by: str | None = None,
        after: Cursor = _START,
        among: Mapping[str, Collection[str]] = {},
        labels: bool = False,
        size: int | None = None,
    ) -> Iterator[list[Row]]:
        """In the order of the time field `by`, if any, and then of their ids. No fields stands for all.

        `among` gives the values that a field may have, each of which must fit a query.
        """
        fields = list(dict.fromkeys([ID, *filter(None, [by]), *among, *fields])) if fields else []
        asked = {"fields": ",".join(fields), "display_value": "all" if labels else "false"}
        limit, offset = size or self._size, 0
        while True:
            try:
                rows, total = self._page(_query(by, after, among), limit=limit, offset=offset, **asked)
            except CutShort:
                if limit == 1:
                    raise
                self._most = limit = limit // 2
                self._size = min(self._size, limit)
                continue
            for row in (rows := list(map(_flat, rows)) if labels else rows):
                after = self._checked(row, by, after, among)
            if rows:
                yield rows
            if total <= offset + limit and (not rows or total - offset <= len(rows) < limit):
                return
            if rows:
                limit, offset = self._size, 0
            elif limit < self._most:
                limit = min(4 * limit, self._most)
            else:
                offset += max(1, limit // 2)  # by half, since hidden rows may leave meanwhile and shift the others

    def rows(self, fields: Sequence[str], field: str, values: Sequence[str], labels: bool = False) -> Iterator[Row]:
        """Those in which the field has one of the values."""
        fit = list(filter(FITS_A_QUERY.fullmatch, values))
        for start in range(0, len(fit), IDS_AT_ONCE):
            among = {field: fit[start : start + IDS_AT_ONCE]}
            yield from chain.from_iterable(self.pages(fields, among=among, labels=labels))

    def first(
        self, fields: Sequence[str], among: Mapping[str, Collection[str]] = {}, labels: bool = False
    ) -> Row | None:
        return next(self.pages(fields, among=among, labels=labels, size=1), [None])[0]

    def sample(self, time: str, among: Mapping[str, Collection[str]] = {}) -> Row | None:
        """A row with all its fields, or None if there is none. It raises unless the rows can be polled by `time`.

        Where the instance misreads our terms and finds nothing, no row would give that away. So it is asked for this
        row by such terms.
        """
        for _ in range(2):  # the row may be deleted in between
            if (row := self.first((), among)) is None:
                if self._page(_query(None, _START, among), limit=1, fields=ID).total and not self.first((), among):
                    raise Forbidden(f"the account may see none of the rows of '{self.table}' on {self._client.url}")
                return None
            if time not in row:
                raise self._unreadable(time)
            key = _escaped(row[ID])
            since = f"^{time}>={row[time]}" if instant_of(row[time]) is not None else ""
            if self._page(f"{ID}={key}^{ID}>={key}{since}", limit=1, fields=ID).rows:
                return row
        raise self._misread(time)

    def _page(self, query: str, **parameters: object) -> Page:
        return self._client.page(self.table, {"query": query, **self._domains, **parameters})

    def _checked(self, row: Row, by: str | None, after: Cursor, among: Mapping[str, Collection[str]]) -> Cursor:
        """The cursor after the row, which must follow the one before."""
        for name in (ID, *filter(None, [by]), *among):
            if not isinstance(row.get(name), str):
                raise self._unreadable(name)
        for name, values in among.items():
            if row[name] not in values and row[name].lower() not in map(str.lower, values):
                raise InstanceError(f"{self._client.url} ignores a condition on '{name}' of '{self.table}'")
        here = Cursor(row[by] if by else "", row[ID])
        # Databases sort other ids than the usual ones in different ways.
        unusual = after.id and not (_USUAL_ID.fullmatch(here.id) and _USUAL_ID.fullmatch(after.id))
        if here == after or (here.time < after.time if unusual else here < after):
            raise self._misread(by or ID)
        return here

    def _unreadable(self, field: str) -> InstanceError:
        return InstanceError(f"'{self.table}' has no field '{field}' that the account may read")

    def _misread(self, field: str) -> InstanceError:
        ranged = " and ".join(dict.fromkeys((field, ID)))
        return InstanceError(
            f"{self._client.url} does not filter and sort '{self.table}' as it is asked to; "
            f"give the account the time zone GMT, and query_range access to {ranged}"
        )


def _query(by: str | None, after: Cursor, among: Mapping[str, Collection[str]]) -> str:
    chosen = [f"{name}IN{','.join(values)}" for name, values in among.items()]
    beyond = [f"{ID}>{_escaped(after.id)}"] if after.id else []
    if not by:
        sides = [beyond]
    elif beyond:
        sides = [[f"{by}={after.time}", *beyond], [f"{by}>{after.time}"]]
    else:
        sides = [[f"{by}>={after.time}"]]
    order = [f"ORDERBY{name}" for name in (by, ID) if name]
    return "^".join(filter(None, ["^NQ".join("^".join([*chosen, *side]) for side in sides), *order]))


def _escaped(value: str) -> str:
    return value.replace("^", "^^")


def _flat(row: Row) -> Row:
    flat = {}
    for name, value in row.items():
        if isinstance(value, dict):
            flat[name], flat[f"{name}.display_value"] = value.get("value") or "", value.get("display_value") or ""
        else:
            flat[name] = value
    return flat
