"""Tells which table a file is for, and reads any supported file as batches for a decoder."""

import logging
import re
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import replace
from functools import cache
from itertools import product
from pathlib import Path

import polars as pl

from scorestream.connectors.files import kcat
from scorestream.connectors.files.delimited import read_delimited
from scorestream.connectors.files.json_text import read_json
from scorestream.connectors.files.kcat import topics_in, topics_of
from scorestream.connectors.files.numbers import DecimalMarks
from scorestream.connectors.files.opening import FileError, OpenFile, name_of, open_file
from scorestream.connectors.files.pages import Pages
from scorestream.connectors.files.parquet import read_parquet
from scorestream.connectors.files.serials import with_serials_as_dates
from scorestream.connectors.files.tabular import WantedFields, named
from scorestream.connectors.files.unload import read_unload
from scorestream.connectors.files.workbook import read_workbook
from scorestream.connectors.formats.batches import RAGGED, TIME, Messages, Rows
from scorestream.connectors.formats.envelopes import envelope_of
from scorestream.connectors.formats.field_names import folded, upstream_names
from scorestream.connectors.formats.nested import parents_of
from scorestream.engine.versions import INPUT, OFFSET
from scorestream.errors import UsageError
from scorestream.model.definitions.model import Definitions
from scorestream.model.definitions.table import Table
from scorestream.model.expressions.tree import Type
from scorestream.progress import OnProgress
from scorestream.suggest import did_you_mean

logger = logging.getLogger(__name__)


def read_file(
    path: str | Path,
    table: Table,
    columns: Mapping[str, Type],
    *,
    input_id: int,
    loaded_at: int,
    on_progress: OnProgress | None = None,
    used: Collection[str] | None = None,
    partition_input: Callable[[str, int], int] | None = None,
    name: str | None = None,
    first_load: bool = True,
) -> Iterator[Messages | Rows]:
    """The file's records in order, whole, in batches that are never empty. `-` is standard input.

    `used` are the fields that the definitions read, by default all of `columns`. `on_progress` gets the bytes read and
    the file's size. A `kcat -J` dump holds several inputs: `partition_input` is asked once for the number of each
    partition, and without it they all count as `input_id`. `name` is the table's, for a file that mixes tables.
    A `first_load` is refused if its header has only a near match for a used field. Later, that is a renamed column.
    """
    wanted = replace(_wanted(table, columns, columns if used is None else used), near_matches_refused=first_load)

    def offsets(numbers: pl.Series) -> pl.DataFrame:
        return numbers.to_frame(OFFSET).select(
            pl.lit(input_id, pl.Int32).alias(INPUT),
            pl.col(OFFSET).cast(pl.Int64),
            pl.lit(loaded_at, pl.Int64).alias(TIME),
        )

    def batches(file: OpenFile) -> Iterator[Messages | Rows]:
        if file.format not in ("json", "lines"):
            marks = cache(DecimalMarks)
            for number, frame in enumerate(_frames(file, table, wanted, name)):
                lacking = [field for field in wanted.used if {field, *parents_of(field)}.isdisjoint(frame.columns)]
                if lacking and number == 0 and table.key[0] in frame:
                    logger.warning(
                        "%s has no column for %s: unknown where a record had it, and else empty%s",
                        name_of(path),
                        ", ".join(lacking),
                        did_you_mean(lacking[0], [name for name in frame.columns if name not in columns]),
                    )
                separator, given = wanted.found.separator, frame.drop(OFFSET).rename(wanted.found.names, strict=False)
                if separator and not table.decimal_mark:
                    frame = marks(separator).with_points(frame, columns)
                frame = with_serials_as_dates(frame, table, columns)
                yield Rows(offsets(frame[OFFSET]), frame.drop(OFFSET), given, separator)
            return
        input_of, topics = cache(partition_input or (lambda topic, partition: input_id)), _topics(file, table, name)
        for numbers, values in read_json(file.stream, _pages(table, columns), lines=file.format == "lines"):
            if topics:
                yield kcat.dumped_messages(numbers, values.to_list(), topics, input_of, loaded_at)
                continue
            if table.envelope == "debezium":
                # How a console consumer prints the tombstone after each deletion. Without its key it adds nothing.
                kept = values != pl.Series([b"null"])
                numbers, values = numbers.filter(kept), values.filter(kept)
            yield Messages(offsets(numbers), values, loaded=True)

    with open_file(path) as file:
        if not file.progress()[1]:
            logger.warning("%s is empty", name_of(path))
            return
        for batch in batches(file):
            if batch.offsets.height:
                yield batch
            if on_progress:
                on_progress(*file.progress())


def rows_as_read(given: Rows, table: Table, columns: Mapping[str, Type], marks: DecimalMarks | None) -> Rows:
    """Rows as a file had them, as `read_file` would give them under these definitions. No column is required."""
    wanted, cells = replace(_wanted(table, columns, ()), used=()), given.cells.drop(RAGGED, strict=False)
    frame = named(given.offsets.select(OFFSET).hstack(cells), cells.columns, wanted)
    if marks and not table.decimal_mark:
        frame = marks.with_points(frame, columns)
    frame = with_serials_as_dates(frame, table, columns)
    return Rows(given.offsets, frame.with_columns(given.cells.select(pl.col(f"^{RAGGED}$"))).drop(OFFSET))


def _pages(table: Table, columns: Mapping[str, Type]) -> Pages:
    def names(field: str) -> list[str]:
        return upstream_names(table.renamed, field)

    keys = product(*map(names, table.key))
    return Pages([name for field in columns for name in names(field)], [*keys, *zip(envelope_of(table).members[:1])])


def _topics(file: OpenFile, table: Table, name: str | None) -> set[str]:
    """Those of a dump to read. One topic is read whatever its name; of several, only the table's are."""
    if len(dumped := kcat.topics_in(file)) < 2:
        return dumped
    if own := kcat.topics_of(table, name or "", dumped):
        return own
    advice = f"none is among the `topics` of table {name!r}" if name else "dump one topic at a time"
    raise FileError(f"it holds the topics {', '.join(map(repr, sorted(dumped)[:12]))}; {advice}")


def _wanted(table: Table, columns: Mapping[str, Type], used: Collection[str]) -> WantedFields:
    if table.envelope == "sys_audit":  # its rows name the fields in their cells
        return WantedFields(columns)
    renamed = {name: own for own in columns for name in upstream_names(table.renamed, own)[:-1]}
    used, needed = table.key if table.partial_updates else used, (*table.key, table.updated_at or "")
    return WantedFields(columns, used, needed, renamed, list_separator=table.list_separator)


def _frames(file: OpenFile, table: Table, wanted: WantedFields, name: str | None) -> Iterator[pl.DataFrame]:
    if file.format == "parquet":
        return read_parquet(file.stream, wanted, table.decimal_mark or ".")
    if file.format == "workbook":
        return read_workbook(file.stream, wanted, table.decimal_mark)
    if file.format == "xml":
        return read_unload(file.stream, wanted, table.upstream_table or name)
    return read_delimited(file.stream, table.encoding, wanted)


def pick_tables(definitions: Definitions, given: str | None, path: str | Path) -> list[str]:
    """As `pick_table`, but without `--table` a dump of several topics is for each table that reads one of them."""
    if given is None and len(definitions.tables) > 1 and Path(path).is_file():
        with open_file(path) as file:
            dumped = topics_in(file)
        if len(dumped) > 1 and (own := [n for n, table in definitions.tables.items() if topics_of(table, n, dumped)]):
            return own
    return [pick_table(definitions, given, path)]


def pick_table(definitions: Definitions, given: str | None, path: str | Path) -> str:
    """The table that `--table` gives; else the only one, or the one that the file is named after."""
    tables = definitions.tables
    if given is not None:
        if given not in tables:
            raise UsageError(f"there is no table {given!r}{did_you_mean(given, tables) or _choice(definitions)}")
        return given
    fitting = list(tables) if len(tables) == 1 else named_after(path, tables)
    if len(fitting) != 1:
        raise UsageError(f"say with --table which table {name_of(path)} is for{_choice(definitions)}")
    return fitting[0]


def named_after(path: str | Path, tables: Collection[str]) -> list[str]:
    """The tables that have the file's name: in any case, or else apart from punctuation, or else from digits too."""
    stem = Path(path).name.partition(".")[0]
    folds = (str.casefold, folded, lambda name: re.sub(r"\d", "", folded(name)))
    return next(filter(None, ([name for name in tables if fold(name) == fold(stem)] for fold in folds)), [])


def _choice(definitions: Definitions) -> str:
    return f"; the definitions have {', '.join(definitions.tables) or 'none'}"
