import polars as pl
import pytest

from scorestream.connectors.files.reader import read_file
from scorestream.connectors.formats.batches import Rows
from scorestream.engine.versions import OFFSET
from scorestream.model.definitions.table import Table


@pytest.fixture
def save(tmp_path):
    def save(content, name="export.csv"):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return save


@pytest.fixture
def read():
    """A file's records by offset: each a tuple of the cells of `columns`, or a message's value."""

    def read(path, columns=None, name=None, **settings):
        columns = columns or {"id": "text", "team": "text"}
        found = {}
        for batch in read_file(path, Table(key="id", **settings), columns, input_id=7, loaded_at=5, name=name):
            records = batch.cells.select(map(pl.col, columns)).rows() if isinstance(batch, Rows) else batch.values
            found |= zip(batch.offsets[OFFSET], records, strict=True)
        return found

    return read
