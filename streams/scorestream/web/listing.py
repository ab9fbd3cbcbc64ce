"""Answers a request with rows: as JSON, a page at a time, or as CSV."""

import codecs
import csv
import io
import json
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from itertools import chain, islice
from typing import Annotated, Any, Literal, TypeVar

import orjson
from fastapi import Depends, Query, Request, Response
from pydantic import BaseModel, Field

from scorestream.query.query import check_rows, most_rows
from scorestream.spreadsheets import csv_cell, spreadsheet_cell, spreadsheet_heading
from scorestream.web.large_answers import answer_in_parts

PAGE = 1000
MAX_PAGE = 100_000
_HEADER_SIZE = 2_000
_ROWS_A_PART = 5_000

Item = TypeVar("Item")


class RowPage(BaseModel):
    """One page of a list. Some lists have more keys."""

    columns: list[str]
    rows: list[dict[str, Any]]
    total: int = Field(description="The number of rows on all pages.")
    next: str | None = Field(description="The address of the next page.")


ROWS: dict[int | str, dict[str, Any]] = {200: {"model": RowPage, "content": {"text/csv": {}}}}


def json_answer(content: object, status: int = 200, headers: Mapping[str, str] | None = None) -> Response:
    return Response(_json(content), status, headers, "application/json")


def json_list_answer(
    before: Mapping[str, object],
    key: str,
    batches: Iterable[Sequence[object]],
    after: Mapping[str, object],
    headers: Mapping[str, str],
) -> Response:
    """An object whose `key` holds the items of all the batches, which are made and written one at a time."""
    opening, closing = _json({**before, key: []})[:-2], _json({key: [], **after}).partition(b"[")[2]
    items = (b"," * bool(index) + _json(batch)[1:-1] for index, batch in enumerate(batches))
    return answer_in_parts(chain([opening], items, [closing]), "application/json", headers)


@dataclass
class _Listing:
    request: Request
    form: Annotated[
        Literal["json", "csv", "spreadsheet"], Query(alias="format", description="`spreadsheet` is CSV for Excel.")
    ] = "json"
    limit: Annotated[
        int | None, Query(ge=1, le=MAX_PAGE, description=f"Rows a page. By default {PAGE} in JSON, and all in CSV.")
    ] = None
    offset: Annotated[int, Query(ge=0, le=10**9, description="Rows to pass over.")] = 0

    @property
    def size(self) -> int | None:
        """The most rows that the page holds. None means all."""
        return self.limit or (PAGE if self.form == "json" else None)

    @property
    def to_fetch(self) -> int:
        """How many rows to ask of the store. If the page needs more, `page` raises."""
        return min(self.size or most_rows(), most_rows())

    def paged(self, items: Sequence[Item]) -> Sequence[Item]:
        return items[self.offset :][: self.size]

    def of(self, columns: Sequence[str], rows: Sequence[Sequence[object]], **more: object) -> Response:
        """The wanted page of all the `rows`. `more` becomes further keys in JSON."""
        return self.page(columns, self.paged(rows), len(rows), **more)

    def page(self, columns: Sequence[str], rows: Iterable[Sequence[object]], total: int, **more: Any) -> Response:
        """For rows that were already cut to `offset` and `size`. CSV gives any `notes` as a header."""
        check_rows(min(total - self.offset, self.size or total), "ask for a page at a time, with 'limit' and 'offset'")
        headers, following = {"X-Total-Count": str(total)}, None
        if self.size and (end := self.offset + self.size) < total:
            address = self.request.url.include_query_params(offset=end)
            following = f"{self.request.scope['raw_path'].decode('latin-1')}?{address.query}"
            headers["Link"] = f'<{following}>; rel="next"'
        if self.form == "json":
            documents = _batches(dict(zip(columns, row, strict=True)) for row in rows)
            before, after = {**more, "columns": columns}, {"total": total, "next": following}
            return json_list_answer(before, "rows", documents, after, headers)
        if notes := more.get("notes"):
            headers["X-Notes"] = _as_header(notes)
        if self.form == "spreadsheet":
            return answer_in_parts(_spreadsheet(columns, rows, notes or ()), "text/csv", headers)
        return answer_in_parts(map(_csv, _batches(chain([columns], rows))), "text/csv", headers)


def _batches(items: Iterable[Item]) -> Iterator[list[Item]]:
    left = iter(items)
    while batch := list(islice(left, _ROWS_A_PART)):
        yield batch


def _json(content: object) -> bytes:
    return orjson.dumps(content, default=str, option=orjson.OPT_UTC_Z)


def _spreadsheet(columns: Sequence[str], rows: Iterable[Sequence[object]], notes: Sequence[str]) -> Iterator[bytes]:
    """Excel needs the byte order mark to read UTF-8. The notes come last, since a saved file has no headers."""
    batches = _batches(rows)
    first = next(batches, [])
    headings = [spreadsheet_heading(name, (_plain(row[at]) for row in first)) for at, name in enumerate(columns)]
    yield codecs.BOM_UTF8 + _csv([headings])
    yield from (_csv(batch, spreadsheet_cell) for batch in chain([first], batches))
    if notes:
        yield _csv([[], *([f"Note: {note}"] for note in notes)])


def _csv(rows: Iterable[Sequence[object]], cell: Callable[[object], str] = csv_cell) -> bytes:
    text = io.StringIO()
    csv.writer(text).writerows(map(cell, map(_plain, row)) for row in rows)
    return text.getvalue().encode()


def _as_header(notes: Sequence[str]) -> str:
    """A JSON list in ASCII, short enough for a proxy to pass on."""
    shown = list(notes)
    while len(text := json.dumps(shown + ["see the JSON answer for more"] * (len(shown) < len(notes)))) > _HEADER_SIZE:
        shown.pop()
    return text


def _plain(value: object) -> object:
    if isinstance(value, datetime):
        return value.isoformat().replace("+00:00", "Z")
    return ", ".join(map(str, value)) if isinstance(value, list | tuple) else value


Listing = Annotated[_Listing, Depends()]
