import polars as pl
import pytest

from scorestream.errors import ScorestreamError
from scorestream.model.definitions.load import loads
from scorestream.model.definitions.resolve import breakdowns_of, frequency_of
from scorestream.model.expressions.evaluate import compute
from scorestream.model.expressions.formula import Component, parse_formula
from scorestream.model.expressions.series import Series, parse_series
from scorestream.model.expressions.tree import Call, Constant
from tests.support.definitions import problem_in, with_tickets


def shown(node, components):
    if isinstance(node, Call):
        return f"({node.op} {' '.join(shown(arg, components) for arg in node.args)})"
    if isinstance(node, Constant):
        return "null" if node.value is None else f"{node.value:g}"
    component = components[int(node.name)]
    return component.indicator + "'" * component.periods_back


@pytest.mark.parametrize(
    ("text", "tree"),
    [
        ("[[a]] / [[b]] / 24", "(/ (/ a b) 24)"),
        ("1 - [[a]] * -2 - .5", "(- (- 1 (* a (- 0 2))) 0.5)"),
        ("([[a]] + 1) * 1e2", "(* (+ a 1) 100)"),
        ("[[a]] > 1 ? 1 : [[b]] == null ? null : 3", "(if (> a 1) 1 (if (is_null b) null 3))"),
        ("IF(NOT [[a]] < 1 OR 1 = 2 && 3 != 4, 1, 0)", "(if (or (not (< a 1)) (and (= 1 2) (<> 3 4))) 1 0)"),
        ("Math.round(max([[a]], 1, 2))", "(round (max a 1 2) 0)"),
        ("previous([[a]] - previous([[b]], 2))", "(- a' b''')"),
    ],
)
def test_trees(text, tree):
    formula = parse_formula(text)
    assert shown(formula.tree, formula.components) == tree


@pytest.mark.parametrize(
    ("text", "component"),
    [
        ("{{ Open Incidents }}", Component("Open Incidents", follows_breakdown=False)),
        ("[[x > priority = 1 - Critical]]", Component("x", pinned=(("priority", "1 - Critical"),))),
        ("[[x > c = Inquiry / Help > age = > 90]]", Component("x", pinned=(("c", "Inquiry / Help"), ("age", "> 90")))),
        ("[[in/out / 7d running SUM]]", Component("in/out", series=Series("running", "daily", "sum", 7))),
        (
            "[[x > a = [b] / By week AVG +]]",
            Component("x", pinned=(("a", "[b]"),), series=Series("by", "weekly", "average", partial=True)),
        ),
    ],
)
def test_components(text, component):
    assert parse_formula(text).components == (component,)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("", "found the end"),
        ("[[a]] [[b]]", "expected an operator"),
        ("([[a]]", "expected ')'"),
        ("[[a] + 1", "is not closed"),
        ("[[ ]]", "names no indicator"),
        ("open / 2", "written as [[open]]"),
        ("__import__('os')", "expected a number"),
        ("rond([[a]])", "did you mean 'round'?"),
        ("abs(1, 2)", "takes 1 argument, not 2"),
        ("[[a]] > 1", "a score is a number"),
        ("[[a]] || 0", "coalesce"),
        ("1 < 2 < 3", "needs a number"),
        ("previous([[a]], -1)", "a whole number from 1"),
        ("1e999", "expected a number"),
        ("[[a > b = c / 7 days running SUM]]", "unknown series"),
        ("[[a > b = 1 > b = 2]]", "twice"),
        pytest.param("(" * 99 + "1" + ")" * 99, "nested", id="nesting"),
        pytest.param("1+" * 500 + "1", "at most 400 terms", id="length"),
    ],
)
def test_refusals(text, expected):
    with pytest.raises(ScorestreamError) as refusal:
        parse_formula(text)
    assert expected in str(refusal.value)


@pytest.mark.parametrize(
    "name", ["28d running AVG", "4q running SUM", "By fiscal quarter SUM +", "By year AVG", "Fiscal year to date SUM"]
)
def test_series_names_read_back(name):
    assert str(parse_series(name)) == name
    assert parse_series(name.lower().replace(" ", "-")) == parse_series(name)


@pytest.mark.parametrize("name", ["7d running", "0d running SUM", "Month to date SUM +", "By decade SUM"])
def test_unknown_series(name):
    with pytest.raises(ScorestreamError, match="series"):
        parse_series(name)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        pytest.param("+".join(["[[a]]"] * 200), [400, None], id="longest"),
        pytest.param("if(" * 39 + "[[a]]" + " > 0, 1, 2)" * 39, [1, None], id="nested conditions"),
        pytest.param("min(" * 48 + "[[a]]" + ", 1)" * 48, [1, None], id="nested minimums"),
    ],
)
def test_the_largest_formulas_are_computed(text, expected):
    formula = parse_formula(text)
    frame = pl.DataFrame({str(index): [2.0, None] for index in range(len(formula.components))})
    assert compute(formula.tree, frame).to_list() == expected


def with_formulas(*lines):
    return with_tickets(
        """
breakdowns:
  team: {value: team}
  size: {value: n, buckets: {small: [0, 5], large: [5, null]}}
indicators:
  day: {source: all, breakdowns: [team, size]}
  other: {source: all, breakdowns: [size]}
  month: {source: monthly}
  staff: {manual: true, frequency: monthly}
"""
        + "".join(f"  {line}\n" for line in lines)
    )


def test_frequencies_and_breakdowns_pass_through_nested_formulas():
    d = loads(
        with_formulas(
            "outer: {formula: '[[inner / By month SUM]] / {{staff}} + {{month / 3m running AVG}}'}",
            "inner: {formula: '[[day / Week to date SUM]] / [[other > size = small]]'}",
        )
    )
    assert [frequency_of(d, name) for name in ("inner", "outer", "staff")] == ["daily", "monthly", "monthly"]
    assert breakdowns_of(d, "outer") == ("size",)


@pytest.mark.parametrize(
    ("lines", "expected"),
    [
        (["f: {formula: '[[dya]]'}", "g: {formula: '[[f]] + [[month]]'}"], "did you mean 'day'?"),
        (["f: {formula: '[[day]] / [[staff]]'}"], "'day' is daily, 'staff' is monthly"),
        (["f: {formula: '[[month / 7d running SUM]]'}", "g: {formula: '[[f]]'}"], "does not apply to monthly"),
        (["f: {formula: '[[g]]'}", "g: {formula: 'previous([[f]])'}", "h: {formula: '[[g]]'}"], "f -> g -> f"),
        (["f: {formula: '1 + 1'}"], "names no indicator"),
        (["f: {formula: '[[day > taem = a]]'}"], "did you mean 'team'?"),
        (["f: {formula: '[[day > size = smal]]'}"], "did you mean 'small'?"),
        (["f: {formula: '[[day]] / [[other]]', breakdowns: [team]}"], "or write {{other}}"),
        (["f0: {formula: '[[day]]'}", *(f"f{n + 1}: {{formula: '[[f{n}]]'}}" for n in range(2000))], "20 deep"),
    ],
)
def test_formulas_that_do_not_fit(lines, expected):
    assert expected in problem_in(with_formulas(*lines))
