"""Bounds the memory of large answers: few are made at once, and each is sent from a temporary file."""

import asyncio
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack
from tempfile import SpooledTemporaryFile
from typing import IO

from starlette.responses import JSONResponse, Response, StreamingResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from scorestream.query.query import NotSmall, small_only

AT_ONCE = 2
MOST_WAITING, LONGEST_WAIT = 32, 120  # requests, and seconds

_IN_MEMORY = 1 << 20  # bytes
_BUSY = "the server is busy with other large answers; try again, or ask for fewer rows"


class LargeAnswerQueue:
    """A GET is first tried as a small one. If it proves large, which it does before the work, it starts over in turn.

    So a waiting request holds no thread, connection or memory that a probe, a scrape or a small request needs.
    """

    def __init__(self, app: ASGIApp) -> None:
        self._app, self._turns, self._waiting = app, asyncio.Semaphore(AT_ONCE), 0

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope.get("method") != "GET" or scope["path"] == "/metrics":
            return await self._app(scope, receive, send)
        try:
            with small_only():
                return await self._app(dict(scope), receive, send)
        except NotSmall:
            pass
        if await self._wait():
            return await self._in_turn(scope, receive, send)
        return await JSONResponse({"error": _BUSY}, 503, {"Retry-After": "10"})(scope, receive, send)

    async def _wait(self) -> bool:
        """Whether it got a turn."""
        if self._waiting >= MOST_WAITING:
            return False
        self._waiting += 1
        try:
            async with asyncio.timeout(LONGEST_WAIT):
                return await self._turns.acquire()
        except TimeoutError:
            return False
        finally:
            self._waiting -= 1

    async def _in_turn(self, scope: Scope, receive: Receive, send: Send) -> None:
        """The turn ends when the answer is made, so that a client that reads slowly holds up no other."""
        with ExitStack() as turn:
            turn.callback(self._turns.release)

            async def send_after_turn(message: Message) -> None:
                turn.close()
                await send(message)

            await self._app(scope, receive, send_after_turn)


def answer_in_parts(parts: Iterable[bytes], media_type: str, headers: Mapping[str, str]) -> Response:
    """All parts are made before any is sent, so a failure has its status and no answer is cut short."""
    with ExitStack() as unless_streamed:
        file = unless_streamed.enter_context(SpooledTemporaryFile(_IN_MEMORY))
        for part in parts:
            file.write(part)
        size = file.tell()
        file.seek(0)
        if size <= _IN_MEMORY:
            return Response(file.read(), 200, headers, media_type)
        unless_streamed.pop_all()
    return StreamingResponse(_blocks(file), 200, {**headers, "Content-Length": str(size)}, media_type)


def _blocks(file: IO[bytes]) -> Iterator[bytes]:
    with file:
        while block := file.read(_IN_MEMORY):
            yield block
