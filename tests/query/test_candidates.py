"""A reader that is kept gives live scores from few records, and they are those of the whole table."""

from scorestream.clock import HOUR
from scorestream.query.delta_sources import candidates
from scorestream.query.scores import periods_of

DEFINITIONS = """
tables:
  ticket: {key: id, updated_at: at, fields: {due: datetime}, references: {owner: {table: user, field: user}}}
  user: {key: id, updated_at: at}
sources:
  overdue: {table: ticket, where: state = 'open' AND due < as_of AND owner.team = 'a'}
  either: {table: ticket, where: state = 'open' OR due < as_of}
indicators: {overdue: {source: overdue}, either: {source: either}}
"""
TICKETS = """
id,at,state,due,user
1,2024-05-30 10:00,open,2024-05-31 10:00,ann
2,2024-05-30 10:00,open,2024-06-01 13:00,ann
3,2024-05-30 10:00,closed,2024-05-31 10:00,ann
4,2024-05-30 10:00,open,2024-05-31 10:00,bob
"""


def desk_at_noon(desk_of):
    desk = desk_of(DEFINITIONS, TICKETS, now="2024-06-01T12:00")
    desk.collect("id,at,team\nann,2024-01-01,a\nbob,2024-01-01,b\n", "user")
    return desk


def keys(snapshot, source):
    today = periods_of(snapshot.definitions, source).holding(snapshot.now)
    found = candidates(snapshot, source, range(today, today + 1))
    return None if found is None else sorted(found)


def test_they_follow_the_clock_the_records_and_their_references(desk_of):
    desk = desk_at_noon(desk_of)
    seen = desk.values("overdue", "2024-06-01")
    with desk.reader.snapshot() as snapshot:
        assert (keys(snapshot, "overdue"), keys(snapshot, "either")) == (["1", "2"], None)
    desk.now += 2 * HOUR
    seen += desk.values("overdue", "2024-06-01")
    for table, records in (
        ("ticket", "id,at,state,due,user\n3,2024-06-01 13:30,open,2024-05-31 10:00,ann\n"),
        ("user", "id,at,team\nbob,2024-06-01 13:30,a\n"),
        ("ticket", "id,at,state,due,user\n1,2024-06-01 13:30,closed,2024-05-31 10:00,ann\n"),
    ):
        desk.collect(records, table)
        seen += desk.values("overdue", "2024-06-01")
    assert seen == [1, 2, 3, 4, 3]


def test_an_earlier_snapshot_does_not_take_those_of_a_later_one(desk_of):
    desk = desk_at_noon(desk_of)
    with desk.reader.snapshot() as earlier:
        desk.collect("id,at,state,due,user\n1,2024-06-01 11:00,closed,2024-05-31 10:00,ann\n")
        with desk.reader.snapshot() as later:
            assert keys(later, "overdue") == ["2"]
        assert keys(earlier, "overdue") == ["1", "2"]
