import pytest

from scorestream.model.expressions.series import parse_series

DEFINITIONS = """
tables: {t: {key: id, updated_at: at, fields: {x: integer}}}
sources: {new: {table: t, where: at >= period_start}}
breakdowns: {g: {value: g, labels: {a: Ay}}}
indicators:
  n: {source: new, breakdowns: [g]}
  mean: {source: new, aggregate: average, value: x}
  staff: {manual: true, frequency: monthly, breakdowns: [g]}
  hourly: {manual: true, frequency: hourly}
  load: {formula: "[[n / By month SUM]] / {{staff}}"}
"""
RECORDS = "id,at,g,x\n1,2024-01-10,a,10\n2,2024-01-11,b,10"
MONTHS = ("2024-01-01", "2024-02-01")


def enter(desk, *arguments, stdin=b""):
    code, _, stderr = desk.cli("enter", *arguments, stdin=stdin)
    assert code == 0, stderr


@pytest.mark.parametrize("database", ["sqlite", "postgresql"])
def test_a_manual_score_is_entered_replaced_and_taken_away(desk_of, database, request):
    desk = desk_of(DEFINITIONS, RECORDS, url=database == "postgresql" and request.getfixturevalue("postgres_url"))
    for value, load in (("4", 0.5), ("0.5", 4), ("", None)):
        enter(desk, "staff", "--period", "2024-01", "--value", value)
        assert desk.values("staff", *MONTHS) == [float(value) if value else None, None]
        assert desk.values("load", *MONTHS) == [load, None]


def test_elements_and_domains_add_up_unless_their_total_is_entered(desk_of):
    desk = desk_of(DEFINITIONS)
    file = """
    period,g,domain,value
    2024-01,Ay,north,1
    2024-01,a,south,2
    2024-01,,south,4
    2024-02,a,,9
    2024-02,a,south,2
    """
    enter(desk, "staff", "--file", desk.file(file))
    assert desk.values("staff", *MONTHS, by=["g"]) == [4, 3, 9]
    assert desk.values("staff", *MONTHS, elements=(("g", "a"),), domain=("south",)) == [2, 2]
    assert desk.values("staff", *MONTHS) == [None, None]


def test_entered_scores_outlast_a_change_of_zone(desk_of):
    desk = desk_of(DEFINITIONS)
    enter(desk, "staff", "--period", "2024-01-15", "--value", "4")
    enter(desk, "hourly", "--period", "2024-01-15T03:30", "--value", "2")
    assert desk.csv("hourly")[-1] == "2024-01-15T03:00+00:00,2,final"
    desk.define("timezone: America/Lima" + DEFINITIONS)
    desk.collect()
    assert desk.rows("staff", "2024-01-01") == [("2024-01-01", 4, "final")]


def test_old_scores_fill_the_time_before_the_records(desk_of):
    desk = desk_of(DEFINITIONS, RECORDS)
    enter(desk, "n", "--file", desk.file("period,value,status\n2024-01-07,5,final\n\n2024-01-09,7,final"))
    enter(desk, "n", "--period", "2024-01-09", "--element", "g=Ay", "--value", "3")
    days = ("2024-01-07", "2024-01-10")
    assert [row[1:] for row in desk.rows("n", *days)] == [
        (5, "estimated"),
        (None, "estimated"),
        (7, "estimated"),
        (1, "final"),
    ]
    assert desk.values("n", *days, by=["g"]) == [3, 1]
    assert desk.values("n", *days, elements=(("g", "b"),)) == [None, None, 0, 0]
    enter(desk, "mean", "--file", desk.file("period,value,count\n2024-01-09,5,8"))
    assert desk.values("mean", "2024-01-01", series=parse_series("By month AVG")) == [6]


@pytest.fixture(scope="module")
def desk(shared_desk_of):
    return shared_desk_of(DEFINITIONS, RECORDS)


@pytest.mark.parametrize(
    ("indicator", "file", "message"),
    [
        ("staff", "period,value\n2024-01,1\n2024-02,many", "row 3: a score is a number"),
        ("staff", "period,value\n2024-01,-1e28", "below 1e+28"),
        ("staff", "period,value\n2024-01,nan", "a score is a number"),
        ("staff", "period,value\n2024-01,1\n2024-01-20,2", "row 3: an earlier row"),
        ("staff", "period,value\n2024,1", "more than one period"),
        ("staff", "period,value\n,1", "cannot read '' as a period"),
        ("staff", "period,gg,value\n2024-01,a,1", "no breakdown 'gg'; did you mean 'g'"),
        ("staff", "period,value,count\n2024-01,1,0", "a count is a whole number"),
        ("staff", "day;value\n2024-01;1", "needs the columns"),
        ("load", "period,value\n2024-01,1", "is a formula"),
        ("n", "period,value\n2024-01-09,1\n2024-01-10,1", "from its records from 2024-01-10 on"),
        ("n", "period,value,domain\n2024-01-09,1,north", "has no domains"),
    ],
)
def test_a_file_with_a_fault_is_refused_whole(desk, indicator, file, message):
    assert message in desk.refusal("enter", indicator, "--file", "-", stdin=file)
    with desk.reader.snapshot() as snapshot:
        assert snapshot.entered_revision == 0
