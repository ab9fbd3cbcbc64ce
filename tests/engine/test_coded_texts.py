"""Scoring holds texts as codes, until a table is truncated. Each use of a text must work in both forms."""

from scorestream.pipeline.compact import compact_deltas

TABLE = {
    "domain": "org",
    "partial_updates": True,
    "fields": {"tags": "list"},
    "references": {"parent": {"table": "ticket", "field": "up"}, "team": {"table": "team", "field": ["org", "grp"]}},
}
COUNTED = {
    "grp = 'desk'": 2,
    "grp <> 'never seen'": 3,
    "'desk' = grp": 2,
    "grp IS NULL": 1,
    "grp < 'e'": 2,  # not in the order of their codes
    "grp = org": 1,
    "grp IN ('net', 'never seen')": 1,
    "grp IN tags": 1,
    "upper(grp) LIKE 'D%'": 2,
    "coalesce(grp, org) = 'net'": 2,
    "parent.grp = grp": 1,
    "team.lead = 'Ada'": 2,
    "script('shout') = 'DESK'": 2,
}


def test_every_use_of_a_text_gives_the_same_before_and_after_a_truncate(tickets, tmp_path):
    (tmp_path / "rules.py").write_text("def shout(record): return (record['grp'] or '').upper()")
    indicators = {f"n{number}": {"where": where} for number, where in enumerate(COUNTED)}
    feed = tickets(
        TABLE,
        indicator={"aggregate": "count_distinct", "value": "org"},
        indicators=indicators,
        tables={"team": {"key": ["org", "name"], "updated_at": "at"}},
        scripts={"shout": {"function": "rules.py:shout", "fields": ["grp"], "returns": "text"}},
    )
    feed.send_value({"org": "acme", "name": "desk", "lead": "Ada", "at": "2024-01-01"}, 2**51, table="team")
    for day in (1, 3):
        feed.send("c", day, 1, grp="net", org="net", tags=["net", "wan"])
        feed.send("c", day, 2, grp="net", org="acme")
        feed.score()
        feed.send("u", day, 2, grp="desk", lsn=1)
        feed.send("c", day, 3, grp="desk", org="acme", up=2)
        feed.send("c", day, 4, org="net", up=1)

        assert {where: feed.days(day, name)[-1] for where, name in zip(COUNTED, indicators, strict=True)} == COUNTED
        assert feed.groups(day) == {"desk": 1, "net": 1, None: 1}
        assert feed.days(day, "n1", domain=("acme",))[-1] == 2
        feed.send("t", day + 1)

    feed.score()
    compact_deltas(feed.desk.store, wholly=True)
    assert feed.days(4) == [2, 0, 2, 0]
