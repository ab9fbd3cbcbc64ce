"""The tables that imported definitions read, with the types of their fields.

An export of indicators has no types. They come from its dictionary records if it has any, else from ServiceNow's
standard fields, else from how a field is used.
"""

import re
from collections import defaultdict

from scorestream.engine.projection import milestones_of
from scorestream.features.servicenow_import.draft import Definition, ImportDraft, LeftOut
from scorestream.features.servicenow_import.export import XmlRecord
from scorestream.features.servicenow_import.shipped import script_value
from scorestream.features.starter.quoting import sql_name
from scorestream.model.definitions.model import Definitions
from scorestream.model.definitions.resolve import used_columns
from scorestream.model.expressions.encoded import terms_of
from scorestream.model.expressions.terms import ON_TIMES, TEXT_TESTS

_STANDARD_FIELDS = {
    "datetime": "sys_created_on sys_updated_on opened_at resolved_at closed_at due_date sla_due activity_due "
    "expected_start follow_up work_start work_end reopened_time approval_set",
    "integer": "sys_mod_count reassignment_count reopen_count child_incidents business_stc calendar_stc",
    "boolean": "active made_sla knowledge has_breached",
    "duration": "business_duration calendar_duration time_worked",
    "list": "watch_list work_notes_list group_list additional_assignee_list",
    "reference": "assignment_group assigned_to caller_id opened_by resolved_by closed_by reopened_by cmdb_ci company "
    "location business_service service_offering parent parent_incident problem_id rfc requested_for manager",
    "text": "sys_id number short_description description category subcategory close_code close_notes contact_type",
}
_STANDARD = {name: type_ for type_, names in _STANDARD_FIELDS.items() for name in names.split()}
_EVENTS = ("resolved_at", "closed_at")
_CODES = ("priority", "state", "incident_state", "impact", "urgency", "severity")  # text, until they are put in order
_INTERNAL_TYPES = {
    **dict.fromkeys(("glide_date_time", "due_date"), "datetime"),
    **dict.fromkeys(("integer", "longint"), "integer"),
    **dict.fromkeys(("decimal", "float", "percent_complete"), "decimal"),
    **dict.fromkeys(("glide_duration", "timer"), "duration"),
    **{"glide_date": "date", "boolean": "boolean", "glide_list": "list", "reference": "reference"},
    "string": "text",
}
_FIELD = re.compile(r"\w+(\.\w+)*", re.ASCII)
_TIME = re.compile(r"javascript:\s*gs\.(beginningOf|endOf|\w+Ago|now|dateGenerate)|\d{4}-\d\d-\d\d( [\d:]{8})?(@|$)")
_NUMBERS = re.compile(r"-?\d+(\.\d+)?(@-?\d+(\.\d+)?)?")


class Tables:
    def __init__(self, draft: ImportDraft) -> None:
        self._draft = draft
        self._uses: defaultdict[str, dict[str, str | None]] = defaultdict(dict)  # by table and field, the type implied
        self._dictionary = {
            (record["name"], record["element"]): _INTERNAL_TYPES.get(record["internal_type"])
            for record in draft.export.all("sys_dictionary")
        }

    def known_type(self, table: str, field: str) -> str | None:
        """A field type or `reference`."""
        return self._dictionary.get((table, field)) or _STANDARD.get(field.rpartition(".")[2])

    def query(self, table: str, record: XmlRecord) -> str:
        """The record's conditions, as an encoded query that means the same here."""
        query = re.sub(r"((?:^|\^)\s*[\w.]+)\.sys_id(?=[=!A-Z])", r"\1", record["conditions"])
        for field, operator, value in terms_of(query):
            known = self.known_type(table, field)
            if operator in TEXT_TESTS and known == "reference":
                query = re.sub(rf"(^|\^|\^OR|\^NQ)(\s*{re.escape(field)})(?={operator})", r"\1\2.display_value", query)
                field += ".display_value"
            elif operator in TEXT_TESTS and known is None:
                advice = f"if {field} is a reference, write {field}.display_value, since ServiceNow searches the name"
                self._draft.note(record, advice)
            implied = _implied_type(operator, value)
            self._use(table, field, implied)
            if operator.endswith(("SAMEAS", "_FIELD", "THAN")):
                other = value.partition("@")[0]
                implied = implied or known or self.known_type(table, other)
                self._use(table, field, implied)
                self._use(table, other, implied)
        return query.removesuffix("^EQ")

    def value(self, table: str, record: XmlRecord, *, is_number: bool) -> str:
        """The expression for the field or script of an indicator or a breakdown mapping."""
        if record["scripted"] == "true":
            script = record.label("script")
            if self._draft.export.get("pa_scripts", record["script"]) or not (value := script_value(script)):
                raise LeftOut(f"it needs script {script!r}, which is JavaScript")
            self._use(table, "opened_at", "datetime")
            self._draft.note(f"script {script!r}", f"it is taken to be as ServiceNow ships it, and written as {value}")
            return value
        if not _FIELD.fullmatch(field := record["field"].removesuffix(".sys_id")):
            raise LeftOut(f"{field!r} is not the name of a field")
        self._use(table, field, "decimal" if is_number else None)
        if is_number and self.known_type(table, field) == "duration":
            self._draft.note(record, f"{field} is a duration, which counts in seconds here")
        return ".".join(map(sql_name, field.split(".")))

    def named_by(self, record: XmlRecord) -> str:
        if not re.fullmatch(r"\w{1,200}", table := record["facts_table"], re.ASCII):
            raise LeftOut(f"{table!r} is not the name of a table")
        return table

    def definition(self, table: str) -> Definition:
        """Call it last, when all uses are known."""
        uses, fields, guessed = self._uses[table], {}, []
        for field, implied in sorted(uses.items()):
            known = self.known_type(table, field)
            if implied == "decimal" and field.rpartition(".")[2] in _CODES:
                known = known or "integer"
            if (type_ := known or implied) not in (None, "text", "reference"):
                fields[field] = type_
                guessed += [] if known else [f"{field} as {type_}"]
        if guessed:
            self._draft.note(f"table {table!r}", f"types are guessed from their use: {', '.join(guessed)}")
        if walked := [field for field in sorted(uses) if "." in field]:
            advice = f"its records must carry {', '.join(walked)}, or it needs `references` that lead there"
            self._draft.note(f"table {table!r}", advice)
        return {
            "topics": [f"servicenow.{table}"],
            "key": "sys_id",
            "updated_at": "sys_updated_on",
            "created_at": "opened_at" if "opened_at" in uses else "sys_created_on",
            **({"fields": fields} if fields else {}),
        }

    def _use(self, table: str, field: str, implied: str | None) -> None:
        if _FIELD.fullmatch(field):
            self._uses[table][field] = self._uses[table].get(field) or implied


def milestones(d: Definitions, table: str) -> list[str]:
    """The default ones, and the standard times of events that are read in any way; empty if that adds none.

    By default, a backlog alone would not make `resolved_at` one, since it bounds that on one side only.
    """
    used, default = used_columns(d, table), set(milestones_of(d, table))
    events = {name for name in _EVENTS if used.get(name) in ("datetime", "date")}
    return sorted(default | events) if events - default else []


def _implied_type(operator: str, value: str) -> str | None:
    if operator in TEXT_TESTS:
        return None
    if "gs.getDurationDate" in value:
        return "duration"
    if operator in ON_TIMES or _TIME.match(value) or (operator.endswith("SAMEAS") and "@" in value):
        return "datetime"
    if operator in ("=", "!=") and value in ("true", "false"):
        return "boolean"
    # Equality with a number is left to text, as most such fields are choices.
    is_ordered = operator in ("<", "<=", ">", ">=", "BETWEEN") or (operator in ("=", "!=") and "." in value)
    return "decimal" if is_ordered and _NUMBERS.fullmatch(value) else None
