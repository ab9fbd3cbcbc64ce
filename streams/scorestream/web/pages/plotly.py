"""The chart script, from the Plotly package."""

from importlib.metadata import distribution

from fastapi import APIRouter, Response
from fastapi.responses import FileResponse

from scorestream.web.access import Anyone

router = APIRouter()


@router.get("/static/plotly.min.js")
def script(_: Anyone) -> Response:
    path = str(distribution("plotly").locate_file("plotly/package_data/plotly.min.js"))
    return FileResponse(path, headers={"cache-control": "max-age=86400"})
