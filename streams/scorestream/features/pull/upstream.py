"""One table as the instance has it: the fields to ask for, its rows, their history and its deletions."""

import logging
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import cache

from scorestream.connectors.formats.field_names import upstream_names
from scorestream.connectors.servicenow.access import InstanceError
from scorestream.connectors.servicenow.audit import AUDIT_FIELDS, UPDATES, earlier_versions, updates_of
from scorestream.connectors.servicenow.client import Client, Forbidden, Row
from scorestream.connectors.servicenow.paging import FITS_A_QUERY, ID, Cursor, Pager, instant_of, literal
from scorestream.model.definitions.model import Definitions
from scorestream.model.definitions.resolve import kept_columns

log = logging.getLogger(__name__)

CLASS = "sys_class_name"

_CREATED, _RECORD, _LABEL = "sys_created_on", "documentkey", ".display_value"


class Upstream:
    """It serves one poll. Making it checks that the instance can be polled."""

    def __init__(self, client: Client, d: Definitions, name: str) -> None:
        table = d.tables[name]
        assert table.pull and table.updated_at
        self._pull, self.time = table.pull, table.updated_at
        self._own, self._audit, self._deleted = (
            Pager(client, one, table.pull.page_size, table.pull.all_domains)
            for one in (table.pull.table, "sys_audit", "sys_audit_delete")
        )
        sample = self._own.sample(self.time) or {}
        kept = [one for field in kept_columns(d, name) for one in upstream_names(table.renamed, field)]
        every = sample if table.archive or table.keep == "all" else {_CREATED, UPDATES, CLASS} & {*sample}
        excluded = {one.lower() for field in table.exclude for one in upstream_names(table.renamed, field)}
        self.kept = sorted(filter(FITS_A_QUERY.fullmatch, kept))
        self.fields = sorted({*every, *self.kept} - excluded)
        self._asked = sorted({field.removesuffix(_LABEL) for field in self.fields})
        self._labels = any(field.endswith(_LABEL) for field in self.fields)
        self.no_history: str | None = None  # why the audit cannot be read, once that is known
        self.unaudited = 0  # records whose missed updates the audit has nothing of
        self._derived = cache(self._derived_from)

    def all_rows(self, after: str) -> Iterator[list[Row]]:
        """In the order of their ids."""
        return map(self._chosen, self._own.pages(self._asked, after=Cursor(id=after), labels=self._labels))

    def changed_rows(self, since: int) -> Iterator[list[Row]]:
        """In the order of their times. There is no upper bound, or a row that changes meanwhile would slip past it."""
        pages = self._own.pages(self._asked, by=self.time, after=Cursor(literal(since)), labels=self._labels)
        return map(self._chosen, pages)

    def rows_of(self, keys: Sequence[str]) -> list[Row]:
        return self._chosen(list(self._own.rows(self._asked, ID, keys, self._labels)))

    def deletions(self, since: int, classes: Collection[str]) -> Iterator[dict[str, int]]:
        """Pages of keys with their times, in that order. A record is logged under the table of its own class."""
        among = {"tablename": sorted({self._pull.table, *filter(FITS_A_QUERY.fullmatch, classes)})}
        try:
            self._deleted.sample(_CREATED, among)
            for page in self._deleted.pages([_RECORD], by=_CREATED, after=Cursor(literal(since)), among=among):
                if not all(_RECORD in row for row in page):
                    raise Forbidden(f"the account may not read '{_RECORD}' of 'sys_audit_delete'")
                yield {row[_RECORD]: instant_of(row[_CREATED]) or since for row in page}
        except Forbidden as error:
            way_on = "allow it, or set 'deletions: false' to find deletions only by the full comparison"
            raise InstanceError(f"{error}; {way_on}") from None

    def histories(self, rows: Sequence[Row], known: Mapping[str, int | None]) -> dict[str, list[Row]]:
        """By key, the versions between each row and the update of it that is `known`."""
        last = {row[ID]: known.get(row[ID]) for row in rows}
        gaps = {
            row[ID]: row
            for row in rows
            if (updates_of(row) or 0) > (0 if (seen := last[row[ID]]) is None else seen + 1)
            and instant_of(row.get("sys_updated_on"))
        }
        if not (gaps and self._pull.history and self.time != _CREATED) or self.no_history:
            return {}
        audit = defaultdict(list)
        try:
            for entry in self._audit.rows(AUDIT_FIELDS, _RECORD, list(gaps)):
                if lacking := [name for name in AUDIT_FIELDS if name not in entry]:
                    raise Forbidden(f"the account may not read '{lacking[0]}' of 'sys_audit'")
                audit[entry[_RECORD]].append(entry)
        except Forbidden as error:
            self.no_history = str(error)
            return {}
        self.unaudited += len(gaps.keys() - audit.keys())
        return {key: earlier_versions(row, audit[key], last[key], self._derived) for key, row in gaps.items()}

    def _derived_from(self, field: str, value: str) -> Row:
        """The audit has only stored values. What follows from one is taken from a row that has it now, if any does."""
        names = [name for name in self.fields if name.startswith(f"{field}.")]
        if not names or not value:
            return dict.fromkeys(names, "")
        asked = [name.removesuffix(_LABEL) for name in names]
        row = self._own.first(asked, {field: [value]}, self._labels) if FITS_A_QUERY.fullmatch(value) else None
        return {name: row[name] for name in names if row and name in row}

    def _chosen(self, rows: list[Row]) -> list[Row]:
        return [{name: row[name] for name in self.fields if name in row} for row in rows]
