import subprocess
import sys
from datetime import date, datetime, time, timedelta
from decimal import Decimal

import pytest

from scorestream.clock import DAY, HOUR
from scorestream.model.expressions.scope import ExpressionError, ScriptSignature
from scorestream.model.expressions.sql import parse_sql
from scorestream.model.expressions.tree import CHANGED_AT, Bound, Call, Constant, Field
from tests.support.expressions import at, evaluate, scope

T, END = Field("t", "datetime"), Bound("period_end")


def value(text, settings=None, **row):
    return evaluate(parse_sql(text, scope(**settings or {})), [row]).item()


@pytest.mark.parametrize(
    ("text", "row", "expected"),
    [
        ("7 / 2", {}, 3.5),
        ("i / j", {"i": 1, "j": 0}, None),
        ("x % y", {"x": Decimal(1), "y": Decimal(0)}, None),
        ("i + 1", {"i": 2**63 - 1}, None),
        ("x * x", {"x": Decimal("1e14")}, None),
        ("x + 0.2", {"x": Decimal("12345678901234567.1000000001")}, Decimal("12345678901234567.3000000001")),
        ("x * 3", {"x": Decimal("12345678901234567.1000000001")}, Decimal("37037036703703701.3000000003")),
        ("CAST(s AS DOUBLE)", {"s": "NaN"}, None),
        ("CAST(CAST(s AS DOUBLE) AS DECIMAL)", {"s": "1.2e28"}, None),
        ("CAST(s AS INTEGER)", {"s": "twelve"}, None),
        ("CAST(s AS INTEGER)", {"s": " 12 "}, 12),
        ("CAST(s AS TIMESTAMP)", {"s": "2026-03-01T10:00+02:00"}, datetime(2026, 3, 1, 8)),
        ("CAST(s AS DATE)", {"s": "2026-02-30"}, None),
        ("CAST(ceil(i / 4) AS TEXT)", {"i": -1}, "0"),
        ("t + INTERVAL '5000 years'", {"t": datetime.max}, None),
        ("t + INTERVAL '1 hour' > u", {"t": datetime.max, "u": datetime(2026, 1, 1)}, True),
        ("t + INTERVAL 90 MINUTE", {"t": datetime(2026, 1, 1)}, datetime(2026, 1, 1, 1, 30)),
        ("t - INTERVAL '1' DAY '2' HOUR", {"t": datetime(2026, 1, 3)}, datetime(2026, 1, 1, 22)),
        ("d + INTERVAL i MONTH", {"d": date(2026, 1, 31), "i": 1}, date(2026, 2, 28)),
        ("t + INTERVAL x HOUR", {"t": datetime(2026, 1, 1), "x": Decimal("1.5")}, datetime(2026, 1, 1, 1, 30)),
        ("minutes(length)", {"length": timedelta(seconds=90)}, 1.5),
        ("hours_between(t, u)", {"t": datetime(2026, 1, 1, 2), "u": datetime(2026, 1, 1, 0, 30)}, -1.5),
        ("if(b, 'yes', 'no')", {}, "no"),
        ("s = 1", {"s": "1"}, True),
        ("s IN (1, 2)", {"s": "02"}, False),
        ("CAST(s AS TEXT) < '9'", {"s": "10"}, True),
        ("'a' IN tags AND length(tags) = 2", {"tags": ["b", "a"]}, True),
        ("regexp_extract(s, 'INC0*(\\d+)', 1)", {"s": "see INC0042"}, "42"),
        ("s = 'it''s C:\\'", {"s": "it's C:\\"}, True),
        (
            '"Open Time" || Priority || order || end',
            {"Open Time": "a", "Priority": "b", "order": "c", "end": "d"},
            "abcd",
        ),
    ],
)
def test_values(text, row, expected):
    assert value(text, **row) == expected


def test_a_whole_quotient_is_exact():
    numbers = range(1, 400)
    assert evaluate(parse_sql("i / 49", scope()), [{"i": 49 * n} for n in numbers]).to_list() == list(numbers)
    rows = [{"t": datetime(2026, 1, 1), "u": datetime(2026, 1, 1) + timedelta(days=n)} for n in numbers]
    assert evaluate(parse_sql("days_between(t, u)", scope()), rows).to_list() == list(numbers)


@pytest.mark.parametrize("zone", ["UTC", "Pacific/Kiritimati", "America/Los_Angeles", "Europe/Berlin"])
@pytest.mark.parametrize("start", ["00:00", "02:30", "19:00"])
@pytest.mark.parametrize("today", [date(2026, 3, 8), date(2026, 3, 29), date(2026, 10, 26)])
def test_a_date_falls_in_the_period_that_it_names(zone, start, today):
    settings = scope(timezone=zone, day_starts_at=time.fromisoformat(start))
    period = {"period_start": at(f"{today} {start}", zone), "period_end": at(f"{today + timedelta(1)} {start}", zone)}
    rows = [{"d": today + timedelta(n), **period} for n in (-1, 0, 1)]
    for text in (
        "d >= period_start AND d < period_end",
        "d = date(period_start)",
        "d = date_trunc('day', period_start)",
    ):
        assert evaluate(parse_sql(text, settings), rows).to_list() == [False, True, False]


def test_days_keep_the_wall_clock_and_hours_do_not():
    berlin = {"timezone": "Europe/Berlin"}
    row = {"d": date(2026, 10, 25), "period_start": at("2026-10-26 00:00", "Europe/Berlin")}
    assert value("d >= period_start - INTERVAL '1 day'", berlin, **row) is True
    assert value("d >= period_start - INTERVAL '24 hours'", berlin, **row) is False
    assert value("days_between(d, DATE '2026-10-26')", berlin, **row) == 1


def test_a_day_whose_start_is_skipped_or_repeated():
    settings = {"timezone": "Europe/Berlin", "day_starts_at": time(2, 30)}
    assert value("date(t)", settings, t=at("2026-03-29 03:10", "Europe/Berlin")) == date(2026, 3, 28)
    assert value("date(t)", settings, t=datetime(2026, 10, 25, 1, 10)) == date(2026, 10, 25)


def test_weeks_and_fiscal_years_start_where_the_definitions_say():
    settings = {"week_starts_on": 6, "fiscal_year_starts_in": 2}
    assert value("date_trunc('week', d)", settings, d=date(2026, 1, 14)) == date(2026, 1, 11)
    assert value("date_trunc('fiscal_year', d)", settings, d=date(2026, 1, 14)) == date(2025, 2, 1)
    assert value("date_trunc('fiscal_quarter', d)", settings, d=date(2026, 1, 14)) == date(2025, 11, 1)


def test_times_reduce_to_the_operations_that_give_spans():
    difference = Call("-", (Call("micros", (END,), "integer"), Call("micros", (T,), "integer")), "integer")
    hours = Call("/", (Call("widen", (difference,), "float"), Constant(float(HOUR), "float")), "float")
    assert parse_sql("hours_between(t, period_end)", scope()) == hours
    earlier = Call("-", (END, Constant(5 * DAY, "duration")), "datetime")
    both = Call("and", (Call(">=", (T, earlier), "boolean"), Call("<=", (T, END), "boolean")), "boolean")
    assert parse_sql("t BETWEEN period_end - INTERVAL '5 days' AND PERIOD_END", scope()) == both


def test_names():
    changes = scope(changes_of="state")
    assert parse_sql("a.b.c.d.e.Name", changes) == Field("Name", "text", via=tuple("abcde"))
    assert parse_sql('"a.b"', changes) == Field("a.b", "text")
    assert parse_sql('"period_end"', changes) == Field("period_end", "text")
    assert parse_sql("previous(i)", changes) == Field("i", "integer", previous=True)
    assert parse_sql("changed_at", changes) == Field(CHANGED_AT, "datetime")
    assert parse_sql("changed_at", scope()) == Field("changed_at", "text")


def test_a_script_lists_what_it_reads():
    settings = scope(scripts={"age": ScriptSignature(("t",), "decimal", reads_period=True)})
    reads = (Constant("age", "text"), T, Bound("period_start"), END)
    assert parse_sql("script('age')", settings) == Call("script", reads, "decimal")
    with pytest.raises(ExpressionError, match="did you mean 'age'"):
        parse_sql("script('aeg')", settings)


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("s > 3", "declare `s: integer`"),
        ("s < period_end", "declare `s: datetime`"),
        ("s + 1", "declare `s: decimal`"),
        ("s = true", "declare `s: boolean`"),
        ("hours_between(s, t)", "declare `s: datetime`"),
        ("t < period_ned", "did you mean 'period_end'"),
        ("hour_between(t, u)", "did you mean 'hours_between'"),
        ("hours_between(t)", r"hours_between\(start, end\)"),
        ("t < now()", "use as_of"),
        ("d < current_date", "use as_of"),
        ("t + 1", "INTERVAL"),
        ("t > '31/12/2026'", "not a date"),
        ("t + INTERVAL '5 dayz'", "did you mean 'day'"),
        ("t - u > INTERVAL '1 month'", "no fixed length"),
        ("previous(s) = 'a'", "changes_of"),
        ("previous_changed_at", "changes_of"),
        ("sum(i)", "aggregate"),
        ("i IN (SELECT 1)", "one expression"),
        ("b; c", "one expression"),
        ("s=1^z=2", "under `query`"),
        ("tags[1]", r"`tags\[1\]`: this is not supported"),
        ("tags = 'a'", "IN tags"),
        ("Open Time > 3", "double quotes"),
        ('"*" IS NULL', "not the name of a field"),
        ("s ~ '('", "unclosed group"),
        ("s = 'open", "not closed"),
        ("(b", "brackets"),
        (" ", "empty"),
        ("'\x1b[2J' + 1", r"^[ -~]*is not a number$"),
    ],
)
def test_refusals_give_the_reason(text, reason):
    with pytest.raises(ExpressionError, match=reason):
        parse_sql(text, scope())


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("b OR " * 4000 + "b", "20,000"),
        ("(" * 17 + "b" + ")" * 17, "nested too deeply"),
        ("x + " * 60 + "x", "nested too deeply"),
        ("nullif(" * 15 + "i" + ", 1)" * 15, "20,000 terms"),
    ],
    ids=["length", "brackets", "depth", "terms"],
)
def test_limits(text, reason):
    with pytest.raises(ExpressionError, match=reason):
        parse_sql(text, scope())


def test_long_expressions_within_the_limits():
    assert value(" + ".join(["x"] * 45), x=Decimal("0.1")) == Decimal("4.5")
    assert value(" OR ".join(f"i = {n}" for n in range(1000)), i=999) is True


def test_a_float_leaves_no_remainder_by_itself():
    column = evaluate(parse_sql("CAST(i AS DOUBLE) % 49", scope()), [{"i": 49}, {"i": 98}, {"i": -50}])
    assert column.to_list() == [0, 0, -1]


def test_the_parsers_are_loaded_only_to_parse():
    program = (
        "import sys, scorestream.engine.plan;"
        "import scorestream.model.definitions.load, scorestream.model.expressions.encoded;"
        "sys.exit(bool({'sqlglot', 'lark'} & set(sys.modules)))"
    )
    assert subprocess.run([sys.executable, "-c", program]).returncode == 0
