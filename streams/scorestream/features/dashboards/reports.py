"""Turns a board into a report: one file that needs no server, no script and no other file."""

import re
from importlib.resources import files
from zoneinfo import ZoneInfo

from markdown_it import MarkdownIt
from markupsafe import Markup

from scorestream.clock import to_datetime
from scorestream.features.dashboards import drawing
from scorestream.features.dashboards.board import Board, read_board
from scorestream.features.dashboards.selection import Wanted
from scorestream.model.definitions.dashboards import Dashboard, FileFormat
from scorestream.query.snapshot import Snapshot
from scorestream.settings import Settings
from scorestream.web.access import Visitor
from scorestream.web.charts import sparkline
from scorestream.web.rendering import filled_template
from scorestream.web.site import Site

MEDIA_TYPES = {"html": "text/html", "xlsx": "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet"}

_STYLES = [files("scorestream.web") / "static" / name for name in ("site.css", "dashboards.css")]
_MARKDOWN = MarkdownIt("commonmark", {"html": False}).disable("image")  # an image would be fetched from elsewhere

TILE_HELPERS = {
    "drawing": drawing,
    "sparkline": sparkline,
    "markdown": lambda text: Markup(_MARKDOWN.render(text)),
}


def report_board(settings: Settings, snapshot: Snapshot, name: str, dashboard: Dashboard, wanted: Wanted) -> Board:
    """A report is handed on, so it holds only what a viewer who is limited to its domains may see."""
    reader = Visitor(Site(settings, snapshot.reader.clock), domains=wanted.choice.domain)
    return read_board(snapshot, reader, name, dashboard, wanted, for_report=True)


def report_file(board: Board, form: FileFormat) -> bytes:
    made = to_datetime(board.selection.snapshot.now).astimezone(ZoneInfo(board.selection.periods.zone))
    if form == "xlsx":
        from scorestream.features.dashboards.workbook import workbook

        return workbook(board, made)
    styles = Markup("".join(path.read_text(encoding="utf-8") for path in _STYLES))
    return filled_template("report.html", board=board, links=None, made=made, styles=styles, **TILE_HELPERS).encode()


def file_name(board: Board, form: FileFormat) -> str:
    return (
        re.sub(r"[^\w-]+", "-", f"{board.name}-{board.selection.period[:16]}", flags=re.ASCII).strip("-") + f".{form}"
    )
