"""Breakdowns. ServiceNow maps one to a field in each table; here each different field makes a breakdown of its own."""

from decimal import Decimal, InvalidOperation

from scorestream.features.servicenow_import.draft import Definition, ImportDraft, LeftOut, subject
from scorestream.features.servicenow_import.export import XmlRecord
from scorestream.features.servicenow_import.shipped import SYS_ID, choice_labels
from scorestream.features.servicenow_import.tables import Tables
from scorestream.features.starter.names import identifier
from scorestream.model.expressions.encoded import terms_of

_WHOLE_CHOICE_LIST = {"name", "element", "language", "inactive"}


class Breakdowns:
    """They are added to the draft when an indicator first uses them."""

    def __init__(self, draft: ImportDraft, tables: Tables) -> None:
        self._draft, self._tables = draft, tables
        self._names: dict[XmlRecord, dict[str, str]] = {}  # by the value's expression

    def on_table(self, breakdown: XmlRecord, table: str | None) -> str:
        """Its name for the indicators of a table, or for manual ones, which have none."""
        draft = self._draft
        draft.accounted.add(breakdown)
        draft.admit(breakdown)
        if breakdown["type"] not in ("", "1"):
            raise LeftOut("its elements are entered by hand or come from another database")
        mappings = draft.export.pointing("pa_breakdown_mappings", "breakdown", breakdown.id)
        mappings = [mapping for mapping in mappings if table in (None, mapping["facts_table"])]
        if not mappings:
            raise LeftOut(f"the export maps it to no field of {table or 'any table'}")
        mapping = min(mappings, key=lambda mapping: mapping.is_shipped)
        draft.accounted.add(mapping)
        table = mapping["facts_table"]
        elements = self._elements(breakdown, mapping)
        definition = {"title": breakdown.name, "description": breakdown["description"], "value": "", **elements}
        try:
            definition["value"] = self._tables.value(table, mapping, is_number="buckets" in definition)
        except LeftOut:
            stub = {key: value for key, value in definition.items() if value} | {"value": "EXPRESSION"}
            draft.unfinished[identifier(breakdown.name, "breakdown")] = stub
            raise
        names = self._names.setdefault(breakdown, {})
        if definition["value"] not in names:
            name = draft.add("breakdowns", breakdown, definition, f"{breakdown.name} {table}" if names else None)
            if names:
                draft.note(breakdown, f"it reads another field on {table}, so there it is the breakdown {name}")
            if breakdown["default_filter"]:
                draft.leave_out_part("default element filter", breakdown, "all elements are shown")
            names[definition["value"]] = name
        return names[definition["value"]]

    def among(self, names: list[str], id: str, label: str = "") -> str:
        """Which of these names stands for the breakdown with this sys_id."""
        breakdown = self._draft.needed("pa_breakdowns", id, label)
        for name in self._names.get(breakdown, {}).values():
            if name in names:
                return name
        raise LeftOut(f"it needs {subject(breakdown)}, which its indicator does not have here")

    def element(self, name: str, id: str, label: str = "") -> str | None:
        """The element that ServiceNow's id for it stands for; None is Unmatched."""
        export, definition = self._draft.export, self._draft.sections["breakdowns"][name]
        if id == "unmatched":
            return None
        if bucket := export.get("pa_buckets", id):
            return bucket.name
        if choice := export.get("sys_choice", id):
            return choice["value"]
        for value, shown in definition.get("labels", {}).items():
            if shown in (id, label):
                return str(value)
        source = export.get("pa_dimensions", self._draft.origins["breakdowns", name]["dimension"])
        if source:
            is_record = source["facts_table"] not in ("sys_choice", "pa_buckets") and source["field"] == "sys_id"
        else:
            is_record = self._tables.known_type("", definition["value"]) == "reference"
        if is_record and SYS_ID.fullmatch(id):
            return id
        raise LeftOut(f"the export does not say which stored value the element {label or id!r} stands for")

    def _elements(self, breakdown: XmlRecord, mapping: XmlRecord) -> Definition:
        """The settings that say which values are elements."""
        draft = self._draft
        id, label = breakdown["dimension"], breakdown.label("dimension")
        field = mapping["field"].removesuffix(".sys_id")
        is_plain = self._tables.known_type(mapping["facts_table"], field) in ("reference", "text")
        labels = choice_labels(breakdown.id)
        if breakdown.is_shipped:
            return {"labels": labels}
        if not draft.export.get("pa_dimensions", id) and (is_plain or labels):  # so it cannot be one of buckets
            draft.note(breakdown, f"its source {label!r} is not in the export, so every value is an element")
            return {"labels": labels}
        source = draft.needed("pa_dimensions", id, label)
        draft.accounted.add(source)
        definition: Definition = {"unmatched_label": source["empty_value"]}
        if source["facts_table"] == "pa_buckets":
            return definition | {"buckets": self._buckets(source)}
        if source["facts_table"] == "sys_choice":
            if any(field not in _WHOLE_CHOICE_LIST for field, _, _ in terms_of(source["conditions"])):
                raise LeftOut(f"its source {source.name!r} takes only some choices; list those under `elements`")
            draft.note(breakdown, "every stored value is an element, retired choices too; `elements` narrows them")
            return definition | {"labels": labels}
        if not terms_of(source["conditions"]):
            return definition
        if source["field"] != "sys_id":
            raise LeftOut(f"its source {source.name!r} has conditions, and identifies elements by {source['field']!r}")
        table = self._tables.named_by(source)
        draft.note(breakdown, f"its elements are records of {table}; until those arrive, all is Unmatched")
        return definition | {"elements_from": {"table": table, "query": self._tables.query(table, source)}}

    def _buckets(self, source: XmlRecord) -> dict[str, list[Decimal | None]]:
        export = self._draft.export
        match terms_of(source["conditions"]):
            case [("bucket_group", "=", group)] if buckets := export.pointing("pa_buckets", "bucket_group", group):
                self._draft.accounted.update(buckets, filter(None, [export.get("pa_bucket_groups", group)]))
            case _:
                raise LeftOut(f"the buckets of its source {source.name!r} are not one group that is in the export")
        try:
            ranges = {b.name: [Decimal(b[edge]) if b[edge] else None for edge in ("start", "end")] for b in buckets}
            ordered = dict(sorted(ranges.items(), key=lambda item: (item[1][0] is not None, item[1][0] or 0)))
        except InvalidOperation:
            raise LeftOut("the start or end of one of its buckets is not a number") from None
        if len(ordered) < len(buckets):
            raise LeftOut("two of its buckets have one name")
        return ordered
