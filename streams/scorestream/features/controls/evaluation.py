"""The results of a batch's indicators, which all have one template."""

import math
from collections.abc import Callable

import polars as pl

from scorestream.engine.plan import dimension
from scorestream.engine.totals import VALUE
from scorestream.engine.versions import KEY
from scorestream.errors import ScorestreamError
from scorestream.features.controls.context import Context, contained
from scorestream.features.controls.evidence import ENTITY, entity_of, matching, shown_fields, warnings
from scorestream.model.definitions.controls import Template
from scorestream.model.definitions.resolve import filter_condition
from scorestream.model.expressions.evaluate import to_polars
from scorestream.model.expressions.past import as_written
from scorestream.query.elements import catalogue
from scorestream.query.query import REASON, STATUS, Query
from scorestream.query.scores import periods_of, scores
from scorestream.query.scripts.process import ScriptResult
from scorestream.query.snapshot import Snapshot
from scorestream.suggest import known

FOUND = pl.Schema({"outcome": pl.String(), "value": pl.Float64(), "target": pl.Float64(), "detail": pl.String()})


def evaluate(context: Context, template: Template, subjects: pl.DataFrame) -> pl.DataFrame:
    """The subjects with the columns of FOUND. Whatever goes wrong is an error of the indicators concerned.

    A manual indicator that needs a task has no outcome.
    """
    problem = pl.col("problem")
    if template.entity or template.breakdown:
        problem = problem.fill_null(pl.when(pl.col("entity").is_null()).then(pl.lit("its record names no entity")))
    sound = subjects.filter(problem.is_null())
    parts = [subjects.head(0).with_columns(pl.lit(None, kind).alias(name) for name, kind in FOUND.items())]
    with contained() as reasons:
        if template.table is not None:
            context.records(template.table).check_current()
        if len(sound):
            parts.append(_with_warnings(context, template, _BY_TYPE[template.type](context, template, sound)))
    parts.append(subjects.filter(problem.is_not_null()).with_columns(outcome=pl.lit("error"), detail=problem))
    parts += [sound.with_columns(outcome=pl.lit("error"), detail=pl.lit(reason)) for reason in reasons]
    return pl.concat(parts, how="diagonal_relaxed").select(parts[0].columns).sort("item")


def judged(template: Template, frame: pl.DataFrame) -> pl.DataFrame:
    """Adds `outcome` and `target` to a frame with `value`."""
    target, value = 1.0 if template.target is None else template.target, pl.col("value").cast(pl.Float64)
    below = "fail" if template.at_target == "pass" else "pass"
    outcome = pl.when(value >= target).then(pl.lit(template.at_target)).when(value < target).then(pl.lit(below))
    return frame.with_columns(value, outcome=outcome.otherwise(pl.lit("empty")), target=pl.lit(target))


def _with_warnings(context: Context, template: Template, results: pl.DataFrame) -> pl.DataFrame:
    """A verdict that may rest on an unknown value stands, as an alert does, and its detail says so."""
    if template.type not in ("basic", "script") or not template.table:
        return results
    if not (found := warnings(context, template, results)):
        return results
    warning = entity_of(template).replace_strict(found, default=None)
    return results.with_columns(
        detail=pl.concat_str("detail", warning, separator="; ", ignore_nulls=True).replace("", None)
    )


def _basic(context: Context, template: Template, subjects: pl.DataFrame) -> pl.DataFrame:
    assert template.table is not None
    found, value = matching(context, template, subjects), pl.col("::count").fill_null(0)
    totals = [pl.len().alias("::count")]
    if template.percentage:
        also = to_polars(filter_condition(context.definitions, template.table, template.percentage))
        found = found.with_columns(also.alias("::also"))
        totals.append(pl.col("::also").sum().cast(pl.Int64))
        value = pl.col("::also") * 100 / pl.col("::count")
    counted = found.group_by(ENTITY).agg(totals).collect()
    joined = subjects.with_columns(entity_of(template)).join(counted, on=ENTITY, how="left")
    detail = pl.format("{} of {}", "::also", "::count") if template.percentage else pl.lit(None, pl.String)
    return judged(template, joined.with_columns(value=value, detail=detail))


def _scripted(context: Context, template: Template, subjects: pl.DataFrame) -> pl.DataFrame:
    assert template.script is not None
    items = subjects.drop("problem", "indicators").to_dicts()
    calls: list[tuple[object, ...]] = [(item,) for item in items]
    if template.table is not None:
        shown = [to_polars(as_written(field)).alias(name) for name, field in shown_fields(context, template).items()]
        found = matching(context, template, subjects).sort(KEY).select(ENTITY, *shown).collect()
        found = found.with_columns(pl.selectors.datetime().dt.replace_time_zone("UTC"))
        records = found.rows_by_key(ENTITY, named=True)
        calls = [(item, records.get(item["entity"] if template.entity else "", [])) for item in items]
    answers = context.call(template.script, calls)
    return subjects.hstack(pl.DataFrame(list(map(_read_answer, answers)), FOUND, orient="row"))


def _read_answer(called: ScriptResult) -> tuple[str, float | None, None, str | None]:
    answer, error = called
    if error:
        return "error", None, None, error
    passed, value = (answer.get("passed"), answer.get("value")) if isinstance(answer, dict) else (answer, None)
    try:
        number = None if value is None else float(value)
    except (TypeError, ValueError, OverflowError):
        number = math.nan
    if not isinstance(passed, bool) or not math.isfinite(number or 0):
        return "error", None, None, "the script must return True, False, or a dict with 'passed' and a number 'value'"
    return "pass" if passed else "fail", number, None, None


def _from_score(context: Context, template: Template, subjects: pl.DataFrame) -> pl.DataFrame:
    assert template.indicator is not None
    indicator, breakdown = template.indicator, template.breakdown
    with context.reader.snapshot() as snapshot:
        strangers = _strangers(snapshot, breakdown, subjects) if breakdown else []
        periods = periods_of(snapshot.definitions, indicator)
        period = periods.holding(context.run.at) - (template.period == "last")
        window = range(period, period + 1)

        def read(query: Query) -> pl.DataFrame:
            answer = scores(snapshot, query)
            for reason in answer.filter(pl.col(STATUS) == "withheld")[REASON]:
                raise ScorestreamError(f"the score of '{indicator}' is withheld: {reason}")
            return answer

        if breakdown is None:
            found = subjects.join(read(Query(indicator, window)), how="cross")
        else:
            cells = read(Query(indicator, window, (breakdown,))).rename({dimension(breakdown): "entity"})
            found, others = subjects.join(cells, on="entity"), subjects.join(cells, on="entity", how="anti")
            if len(others):  # elements without a record all have the same score
                nothing = read(Query(indicator, window, elements=((breakdown, others["entity"][0]),)))
                found = pl.concat([found, others.join(nothing, how="cross")], how="diagonal")
    found = subjects.join(found.select("item", VALUE, STATUS, REASON), on="item", how="left")
    detail = pl.concat_str(pl.lit(f"{indicator} for {periods.name(period)}, "), STATUS)
    detail = pl.concat_str(detail, REASON, separator=": ", ignore_nulls=True)
    strange = pl.col("entity").is_in(pl.Series(strangers, dtype=pl.String).implode()).fill_null(False)
    why = pl.concat_str(pl.lit("'"), "entity", pl.lit(f"' is not the value of an element of '{breakdown}'"))
    errors = subjects.filter(strange).with_columns(outcome=pl.lit("error"), detail=why)
    verdicts = judged(template, found.filter(~strange).with_columns(value=VALUE, detail=detail))
    return pl.concat([verdicts, errors], how="diagonal_relaxed")


def _strangers(snapshot: Snapshot, breakdown: str, subjects: pl.DataFrame) -> list[str]:
    """The entities that no record can count under, such as labels. Their score of nothing must not be a verdict."""
    elements = catalogue(snapshot, known("breakdown", breakdown, snapshot.definitions.breakdowns))
    return [entity for entity in subjects["entity"].unique() if elements.named(entity) != [entity]]


_BY_TYPE: dict[str, Callable[[Context, Template, pl.DataFrame], pl.DataFrame]] = {
    "basic": _basic,
    "script": _scripted,
    "score": _from_score,
    "manual": lambda context, template, subjects: subjects,
}
