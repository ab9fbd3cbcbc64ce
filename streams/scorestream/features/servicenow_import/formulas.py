"""ServiceNow's formulas, which are JavaScript over sys_ids, as formulas of ours that give the same scores."""

import re

from scorestream.errors import ScorestreamError
from scorestream.features.servicenow_import.breakdowns import Breakdowns
from scorestream.features.servicenow_import.draft import ImportDraft, LeftOut
from scorestream.features.servicenow_import.export import XmlRecord
from scorestream.features.servicenow_import.shipped import SERIES
from scorestream.model.expressions.formula import parse_formula
from scorestream.model.expressions.scope import MAX_LENGTH
from scorestream.model.expressions.series import parse_series

_COMPONENT = re.compile(r"(\[\[[^\[\]]*\]\]|\{\{[^{}]*\}\})")
_WORD = re.compile(r"(?<![\w.])[A-Za-z_$][\w.$]*|//|/\*|;|\+\+|--")
_SHARED_WORDS = {
    "null",
    *(f"Math.{name}" for name in ["abs", "ceil", "floor", "log", "max", "min", "pow", "round", "sqrt"]),
}
_ALWAYS_SCORED = ("count", "sum", "count_distinct")


def translate(draft: ImportDraft, breakdowns: Breakdowns, record: XmlRecord) -> tuple[str, list[str]]:
    """The formula, and the breakdowns that its components share."""
    if len(record["formula"]) > MAX_LENGTH:
        raise LeftOut(f"its formula is longer than {MAX_LENGTH:,} characters")
    pieces = _COMPONENT.split(" ".join(record["formula"].split()).rstrip("; "))
    code = " ".join(pieces[::2])
    if foreign := [word for word in _WORD.findall(code) if word not in _SHARED_WORDS]:
        raise LeftOut(f"its formula is JavaScript beyond arithmetic and `? :`, at {foreign[0]!r}")
    allows_null = record["formula_allow_null"] == "true"
    if allows_null and re.search("[=!]=", code):
        raise LeftOut("its formula tests components that may be null; write it with coalesce() or is_null()")

    components, optional, followed = [], [], []
    for piece in pieces[1::2]:
        name, component = _component(draft, breakdowns, piece)
        definition = draft.sections["indicators"][name]
        followed += [definition.get("breakdowns", [])] if piece.startswith("[[") else []
        if definition.get("aggregate") not in _ALWAYS_SCORED or "/" in piece:
            optional.append(component)
            component = f"coalesce({component}, 0)" if allows_null else component  # JavaScript counts null as 0
        components.append(component)
    pieces[::2] = _with_our_functions(pieces[::2])
    pieces[1::2] = components
    formula = "".join(pieces)
    if "?" in code and optional and not allows_null:  # there, a null empties the result even from the branch not taken
        formula = f"if({' or '.join(f'is_null({part})' for part in dict.fromkeys(optional))}, null, {formula})"
    try:
        parse_formula(formula)
    except ScorestreamError as error:
        raise LeftOut(f"its formula cannot be read: {error}") from None
    if record["formula_aggregate_whole"] == "true":
        reason = "a series of a ratio is the ratio of its components' series"
        draft.leave_out_part("setting 'Apply time series to result'", record, reason)
    return formula, [name for name in (followed or [[]])[0] if all(name in others for others in followed)]


def series_of(draft: ImportDraft, indicator: str, id: str, label: str = "") -> str:
    """The name of the time series with this sys_id, if it means the same here for that indicator."""
    definition, origin = draft.sections["indicators"][indicator], draft.origins["indicators", indicator]
    if "formula" in definition and origin["formula_aggregate_whole"] == "true":
        raise LeftOut(f"it needs a series of {origin.name!r} with 'Apply time series to result'")
    if "formula" in definition or definition.get("aggregate") == "average":
        draft.note(origin, "a series of it is used, which may be worked out differently here")
    exported = draft.export.get("pa_aggregates", id)
    try:
        return str(parse_series(SERIES.get(id) or (exported.name if exported else label or id)))
    except ScorestreamError:
        raise LeftOut(f"its time series {label or id!r} is not a known one") from None


def _component(draft: ImportDraft, breakdowns: Breakdowns, stored: str) -> tuple[str, str]:
    """The indicator's name, and the component as we write it."""
    scores, _, series = (part.strip() for part in stored[2:-2].partition("/"))
    id, *pins = (part.strip() for part in scores.split(">"))
    text = name = draft.name_of("pa_indicators", id)
    for pin in pins:
        breakdown_id, _, element_id = (part.strip() for part in pin.partition("="))
        breakdown = breakdowns.among(draft.sections["indicators"][name].get("breakdowns", []), breakdown_id)
        element = breakdowns.element(breakdown, element_id) or ""
        if re.search(r"\]\]|\}\}|>.*=|/", element):
            raise LeftOut(f"the element {element!r} cannot be written in a formula")
        text += f" > {breakdown} = {element}"
    if series:
        text += f" / {series_of(draft, name, series)}"
    return name, stored[:2] + text + stored[-2:]


def _with_our_functions(pieces: list[str]) -> list[str]:
    """`Math.round` takes halves upwards, unlike our `round`, so it is written with `floor`."""
    closers: list[str] = []

    def bracket(found: re.Match[str]) -> str:
        if found[0] == ")":
            return closers.pop() if closers else ")"
        closers.append("))" if found[1] == "round" else ")")
        return {"round": "floor(0.5 + (", "log": "ln(", "pow": "power("}.get(found[1], f"{found[1] or ''}(")

    return [re.sub(r"(?:Math\.(\w+) ?)?\(|\)", bracket, piece) for piece in pieces]
