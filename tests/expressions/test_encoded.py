from datetime import date, datetime, time, timedelta
from pathlib import Path

import pytest

from scorestream.model.expressions.encoded import parse_query
from scorestream.model.expressions.scope import ExpressionError
from scorestream.model.expressions.sql import parse_sql
from scorestream.model.expressions.tree import TRUE, Field, fields
from tests.support.expressions import at, evaluate, scope

ZONE = "Europe/Berlin"
SETTINGS = scope(timezone=ZONE, day_starts_at=time(7), changes_of="s")
TODAY = "ONToday@javascript:gs.beginningOfToday()@javascript:gs.endOfToday()"
TICK = timedelta(microseconds=1)
REAL_QUERIES = Path(__file__).parents[3] / "shared/data/encoded-queries.txt"


def period(start, end, now):
    return {"period_start": at(start, ZONE), "period_end": at(end, ZONE), "as_of": at(now, ZONE)}


# A Monday; the clocks changed on the day before.
DAY = period("2026-03-30 07:00", "2026-03-31 07:00", "2026-03-30 10:20:30")
MONTH = period("2026-03-01 07:00", "2026-04-01 07:00", "2026-04-01 07:00")


def selected(query, field, values, **others):
    found = evaluate(parse_query(query, SETTINGS), [{field: value, **DAY, **others} for value in values])
    return [value for value, match in zip(values, found, strict=True) if match]


@pytest.mark.parametrize(
    ("query", "matching", "others"),
    [
        ("s=New", ["new", "NEW"], ["newer", None]),
        ("s!=New", ["old"], ["new", None]),
        ("s=a^^b", ["a^b"], ["a"]),
        ("s=a=b, c@d", ["a=b, c@d"], ["a"]),
        ("sINa, B c", ["A", "b c"], ["b", None]),
        ("sNOT INa,b", ["c"], ["A", None]),
        ("sLIKEe.m", ["E.M", "be.mo"], ["exm", None]),
        ("sNOT LIKEem", ["x"], ["Email", None]),
        ("sSTARTSWITHem^sENDSWITHIL", ["Email"], ["emails", "a email"]),
        ("sBETWEENq@t", ["R", "t"], ["a", "u"]),
        ("sISEMPTY", [None], ["a"]),
        ("s=NULL", [None], ["null"]),
        ("s=", [None], ["a"]),
        ("s!=null", ["a"], [None]),
        ("sISNOTEMPTY", ["a"], [None]),
        ("sANYTHING", ["a", None], []),
        ("s=true", ["TRUE"], ["false"]),
        ("b!=true", [False, None], [True]),
        ("i>9", [10], [9, None]),
        ("iIN-5,2", [-5, 2], [5]),
        ("iBETWEEN1@3", [1, 3], [0, 4]),
        ("length>1970-01-02 04:00:00", [timedelta(hours=29)], [timedelta(hours=28)]),
        ("length>javascript:gs.getDurationDate('1 4:0:0')", [timedelta(hours=29)], [timedelta(hours=28)]),
        ("tags=Admin", [["x", "ADMIN"]], [["administrator"], [], None]),
        ("tagsNOT INa,b", [["c"]], [["c", "B"], [], None]),
        ("tagsLIKEadm", [["x", "Admin"]], [["x"], None]),
        ("tagsISEMPTY", [[], None], [["a"]]),
        (f"d{TODAY}", [date(2026, 3, 30)], [date(2026, 3, 29), date(2026, 3, 31)]),
        (f"dNOT{TODAY}", [date(2026, 3, 29)], [date(2026, 3, 30), None]),
        ("d<=javascript:gs.dateGenerate('2026-03-01','00:00:00')", [date(2026, 3, 1)], [date(2026, 3, 2)]),
        ("dRELATIVEEE@dayofweek@ahead@1", [date(2026, 3, 31)], [date(2026, 3, 30), date(2026, 4, 1)]),
        ("dDATEPARTMonday@javascript:gs.datePart('dayofweek','monday','LT')", [date(2026, 3, 29)], [date(2026, 3, 28)]),
        ("dDATEPARTNovember@javascript:gs.datePart('month','nov','EE')", [date(2026, 11, 1)], [date(2026, 10, 31)]),
        ("t>=2026-03-01 10:00:00", [datetime(2026, 3, 1, 10)], [datetime(2026, 3, 1, 9, 59)]),
        ("tRELATIVEGT@hour@ago@1", [at("2026-03-30 09:20:31", ZONE)], [at("2026-03-30 09:20:30", ZONE)]),
    ],
)
def test_operators(query, matching, others):
    field = next(name for name in ("length", "tags", *"sbidt") if query.startswith(name))
    assert selected(query, field, [*matching, *others]) == matching


@pytest.mark.parametrize(
    ("query", "days"),
    [
        ("tSAMEASu", [0]),
        ("tSAMEASu@week", [-2, -1, 0, 1, 2, 3]),
        ("tNSAMEASu@week", [-3]),
        ("tGT_FIELDu", [1, 2, 3]),
        ("tLT_OR_EQUALS_FIELDu", [-3, -2, -1, 0]),
        ("tMORETHANu@day@before@1", [-3, -2]),
        ("tLESSTHANu@day@before@3", [-2, -1, 0]),
        ("tMORETHANu@day@either@2", [-3, 3]),
    ],
)
def test_two_fields(query, days):
    wednesday = datetime(2026, 1, 14, 12)
    found = selected(query, "t", [None, *(wednesday + timedelta(n) for n in range(-3, 4))], u=wednesday)
    assert [(moment - wednesday).days for moment in found] == days


@pytest.mark.parametrize(
    ("first", "last", "scored", "start", "end"),
    [
        ("beginningOfToday()", "endOfToday()", DAY, "2026-03-30 07:00", "2026-03-31 07:00"),
        ("beginningOfToday()", "endOfToday()", MONTH, "2026-03-01 07:00", "2026-04-01 07:00"),
        ("daysAgoStart(0)", "daysAgoEnd(0)", MONTH, "2026-03-01 07:00", "2026-04-01 07:00"),
        ("beginningOfYesterday()", "endOfYesterday()", DAY, "2026-03-29 07:00", "2026-03-30 07:00"),
        ("beginningOfTomorrow()", "endOfTomorrow()", MONTH, "2026-04-01 07:00", "2026-04-02 07:00"),
        ("daysAgoStart(3)", "daysAgoEnd(2)", DAY, "2026-03-27 07:00", "2026-03-29 07:00"),
        ("daysAgoStart(-2)", "daysAgoEnd(-2)", DAY, "2026-04-01 07:00", "2026-04-02 07:00"),
        ("beginningOfLastWeek()", "endOfThisWeek()", DAY, "2026-03-23 07:00", "2026-04-06 07:00"),
        ("beginningOfThisMonth()", "endOfNextMonth()", MONTH, "2026-03-01 07:00", "2026-05-01 07:00"),
        ("quartersAgoStart(1)", "endOfLastYear()", DAY, "2025-10-01 07:00", "2026-01-01 07:00"),
        ("beginningOfLast7Days()", "endOfLast7Days()", DAY, "2026-03-23 07:00", "2026-03-31 07:00"),
        ("beginningOfLast6Months()", "endOfLast6Months()", DAY, "2025-09-01 07:00", "2026-04-01 07:00"),
        ("beginningOfLast15Minutes()", "endOfLast15Minutes()", DAY, "2026-03-30 10:05", "2026-03-30 10:21"),
        ("hoursAgoStart(0)", "hoursAgoEnd(0)", MONTH, "2026-04-01 06:00", "2026-04-01 07:00"),
        ("daysAgo(2)", "nowDateTime()", DAY, "2026-03-28 10:20:30", "2026-03-30 10:20:30.000001"),
        (
            "dateGenerate('2026-01-05','09:00:00')",
            "dateGenerate('2026-01-05','end')",
            DAY,
            "2026-01-05 09:00",
            "2026-01-06 07:00",
        ),
    ],
)
def test_helpers(first, last, scored, start, end):
    start, end = at(start, ZONE), at(end, ZONE)
    query = f"tONLabel@javascript:gs.{first}@javascript:gs.{last}"
    assert selected(query, "t", [start - TICK, start, end - TICK, end], **scored) == [start, end - TICK]


@pytest.mark.parametrize(
    ("query", "sql"),
    [
        ("i=1^j=2^ORj=3^NQb=true", "(i = 1 AND (j = 2 OR j = 3)) OR b = true"),
        ("\n  i=1^EQ^j=2^ORDERBYDESCt^ORDERBYu^GROUPBYs^EQ\n", "i = 1 AND j = 2"),
        (f"t{TODAY}", "t >= period_start AND t < period_end"),
        ("t>javascript:gs.daysAgoEnd(0)", "t >= period_end"),
        ("caller.company.s=Acme", "lower(caller.company.s) = 'acme'"),
        ("Priority=High^LOCATION=x", "lower(Priority) = 'high' AND lower(LOCATION) = 'x'"),
    ],
)
def test_a_query_is_the_same_tree_as_its_sql(query, sql):
    assert parse_query(query, SETTINGS) == parse_sql(sql, SETTINGS)


@pytest.mark.parametrize("query", ["", "^EQ", "ORDERBYs"])
def test_a_query_without_terms_is_true(query):
    assert parse_query(query, SETTINGS) == TRUE


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("sVALCHANGES", [True, True, True, False, False]),
        ("sCHANGESTOB", [True, True, None, False, False]),
        ("sCHANGESFROMa", [True, None, True, False, False]),
        ("sCHANGESTO", [False, False, True, False, False]),
    ],
)
def test_changes(query, expected):
    rows = [
        {"previous::s": old, "s": new} for old, new in [("a", "b"), (None, "b"), ("a", None), ("b", "b"), (None, None)]
    ]
    node = parse_query(query, SETTINGS)
    assert Field("s", "text", previous=True) in fields(node)
    assert evaluate(node, rows).to_list() == expected


@pytest.mark.parametrize(
    ("query", "reason"),
    [
        ("i=1^sDYNAMIC90d1", "`sDYNAMIC90d1`: a dynamic filter"),
        ("sINSTANCEOFtask", "class hierarchy"),
        ("sIN_HIERARCHYabc", "hierarchy"),
        ("123TEXTQUERY321=email", "text index"),
        ("sys_tags.6c36=6c36", "tags"),
        ("^RLQUERYincident.problem_id,>=1^ENDRLQUERY", "related-list"),
        ("s=javascript:gs.getUserID()", "its user"),
        ("sINjavascript:getMyGroups()", "JavaScript"),
        ("sLIKEjavascript:name()", "JavaScript"),
        ("t>javascript:gs.beginingOfToday()", "did you mean 'beginningOfToday'"),
        ("t>javascript:gs.daysAgoStart()", "arguments"),
        ("t>javascript:gs.yearsAgo(99999)", "10,000 years"),
        ("s>2", "declare `s: integer`"),
        ("s>=2026-01-01 00:00:00", "declare `s: datetime`"),
        (f"s{TODAY}", "declare `s: datetime`"),
        ("sGT_FIELDz", "both text"),
        ("i=high", "not a number"),
        ("sVALCHANGES", "changes_of"),
        ("sISEMPTYx", "takes no value"),
        ("sIN", "needs a value"),
        ("iBETWEEN1", "low@high"),
        ("sNOTINa,b", "a field, an operator and a value"),
        ("s = a", "no spaces"),
        ("i=1^OR", "a term on each side"),
        ("^NQi=1", "a term on each side"),
        ("i=1^ORDERBYs=2", "`ORDERBYs=2`"),
        pytest.param("i=1^" * 5001, "20,000", id="length"),
    ],
)
def test_a_term_is_refused_with_its_reason(query, reason):
    with pytest.raises(ExpressionError, match=reason):
        parse_query(query, scope())


@pytest.mark.skipif(not REAL_QUERIES.exists(), reason="the collection of real queries is not here")
def test_real_queries_parse_or_name_the_term():
    queries, refusals = REAL_QUERIES.read_text().splitlines(), []
    for query in queries:
        try:
            assert parse_query(query, SETTINGS).type == "boolean"
        except ExpressionError as error:
            refusals.append(str(error))
    assert all(refusal.startswith("in `") for refusal in refusals)
    assert sum("declare" not in refusal for refusal in refusals) < len(queries) / 20
