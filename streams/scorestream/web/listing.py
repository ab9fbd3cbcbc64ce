"""Answers a request with rows: as JSON, a page at a time, or as CSV."""

import csv
import io
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Annotated, Any, Literal, TypeVar

import orjson
from fastapi import Depends, Query, Request, Response
from pydantic import BaseModel, Field

from scorestream.spreadsheets import csv_cell

PAGE = 1000
MAX_PAGE = 100_000
_HEADER_SIZE = 2_000

Item = TypeVar("Item")


class RowPage(BaseModel):
    """One page of a list. Some lists have more keys."""

    columns: list[str]
    rows: list[dict[str, Any]]
    total: int = Field(description="The number of rows on all pages.")
    next: str | None = Field(description="The address of the next page.")


ROWS: dict[int | str, dict[str, Any]] = {200: {"model": RowPage, "content": {"text/csv": {}}}}


def json_answer(content: object, status: int = 200, headers: Mapping[str, str] | None = None) -> Response:
    return Response(orjson.dumps(content, default=str, option=orjson.OPT_UTC_Z), status, headers, "application/json")


@dataclass
class _Listing:
    request: Request
    form: Annotated[Literal["json", "csv"], Query(alias="format")] = "json"
    limit: Annotated[
        int | None, Query(ge=1, le=MAX_PAGE, description=f"Rows a page. By default {PAGE} in JSON, and all in CSV.")
    ] = None
    offset: Annotated[int, Query(ge=0, le=10**9, description="Rows to pass over.")] = 0

    @property
    def size(self) -> int | None:
        """The most rows that the page holds. None means all."""
        return self.limit or (PAGE if self.form == "json" else None)

    def paged(self, items: Sequence[Item]) -> Sequence[Item]:
        return items[self.offset :][: self.size]

    def of(self, columns: Sequence[str], rows: Sequence[Sequence[object]], **more: object) -> Response:
        """The wanted page of all the `rows`. `more` becomes further keys in JSON."""
        return self.page(columns, self.paged(rows), len(rows), **more)

    def page(self, columns: Sequence[str], rows: Sequence[Sequence[object]], total: int, **more: Any) -> Response:
        """For rows that were already cut to `offset` and `size`. CSV gives any `notes` as a header."""
        headers, following = {"X-Total-Count": str(total)}, None
        if self.size and (end := self.offset + self.size) < total:
            address = self.request.url.include_query_params(offset=end)
            following = f"{self.request.scope['raw_path'].decode('latin-1')}?{address.query}"
            headers["Link"] = f'<{following}>; rel="next"'
        if self.form == "json":
            documents = [dict(zip(columns, row, strict=True)) for row in rows]
            content = {**more, "columns": columns, "rows": documents, "total": total, "next": following}
            return json_answer(content, headers=headers)
        if notes := more.get("notes"):
            headers["X-Notes"] = _as_header(notes)
        text = io.StringIO()
        csv.writer(text).writerows(map(_csv_cell, row) for row in (columns, *rows))
        return Response(text.getvalue(), headers=headers, media_type="text/csv")


def _as_header(notes: Sequence[str]) -> str:
    """A JSON list in ASCII, short enough for a proxy to pass on."""
    shown = list(notes)
    while len(text := json.dumps(shown + ["see the JSON answer for more"] * (len(shown) < len(notes)))) > _HEADER_SIZE:
        shown.pop()
    return text


def _csv_cell(value: object) -> str:
    if isinstance(value, datetime):
        return value.isoformat().replace("+00:00", "Z")
    return csv_cell(", ".join(map(str, value)) if isinstance(value, list | tuple) else value)


Listing = Annotated[_Listing, Depends()]
