"""One short run of a real connector on PostgreSQL, which the tests look at from several sides."""

import json
from contextlib import ExitStack

import pytest
import yaml

from tests.debezium.comparison import groups, scores
from tests.debezium.upstream import Postgres
from tests.support.connect import Connect
from tests.support.postgres import PostgresServer
from tests.support.servers import Unavailable, skip_or_fail

TICKETS = 3_000

# For each column: its type, a value made of the row's number n, and SQL for its elements as Debezium writes them.
TOASTED = {
    "a_text": ("text", "md5(n::text)", "a_text"),
    "a_varchar": ("varchar", "md5(n::text)", "a_varchar"),
    "a_json": ("json", "to_json(md5(n::text))", "a_json::text"),
    "a_jsonb": ("jsonb", "to_jsonb(md5(n::text))", "a_jsonb::text"),
    "a_xml": ("xml", "xmlelement(name a, md5(n::text))", "a_xml::text"),
    "a_bytea": ("bytea", "md5(n::text)::bytea", "encode(a_bytea, 'base64')"),
    "a_hstore": ("hstore", "hstore('k', md5(n::text))", "replace(a_hstore::json::text, ' ', '')"),
    "texts": ("text[]", "ARRAY['a', md5(n::text)]", "unnest(texts)"),
    "varchars": ("varchar[]", "ARRAY['a', md5(n::text)]", "unnest(varchars)"),
    "jsons": ("json[]", "ARRAY[to_json(n), to_json(n + 1)]", "unnest(jsons)::text"),
    "jsonbs": ("jsonb[]", "ARRAY[to_jsonb(n), to_jsonb(n + 1)]", "unnest(jsonbs)::text"),
    "byteas": ("bytea[]", "ARRAY[md5(n::text)::bytea]", "encode(unnest(byteas), 'base64')"),
    "integers": ("integer[]", "ARRAY[n, n + 1, n + 2]", "unnest(integers)"),
    "bigints": ("bigint[]", "ARRAY[n, n + 1, n + 2]", "unnest(bigints)"),
    "dates": ("date[]", "ARRAY['2024-03-01'::date + n, '2024-01-01']", "unnest(dates)::text"),
    "uuids": ("uuid[]", "ARRAY[md5(n::text)::uuid]", "unnest(uuids)"),
}
TIMES = {"due_at": "timestamp", "due_at_zoned": "timestamptz", "due_on": "date"}


def side_of(name):
    return f"CASE WHEN {name} > '9000-01-01' THEN 'last' WHEN {name} < '1000-01-01' THEN 'first' ELSE 'between' END"


BEFORE = [
    "CREATE EXTENSION hstore",
    "CREATE TABLE ticket (id integer PRIMARY KEY, state text NOT NULL, team text DEFAULT 'desk', cost numeric(9, 2))",
    f"INSERT INTO ticket SELECT n, 'new', 'team ' || n % 3, n / 4.0 FROM generate_series(1, {TICKETS}) n",
    # Once `filler` makes a row too long, the low target moves every value out of it.
    f"""CREATE TABLE document (
        id integer PRIMARY KEY, state text, filler text, {", ".join(f"{n} {t}" for n, (t, _, _) in TOASTED.items())}
    ) WITH (toast_tuple_target = 128)""",
    *(f"ALTER TABLE document ALTER {name} SET STORAGE EXTERNAL" for name in ("filler", *TOASTED)),
    f"""INSERT INTO document SELECT n, 'new', repeat('x', 3000), {", ".join(value for _, value, _ in TOASTED.values())}
        FROM generate_series(1, 3) n""",
    f"CREATE TABLE task (id integer PRIMARY KEY, state text, {', '.join(map(' '.join, TIMES.items()))})",
    "INSERT INTO task VALUES (1, 'new', 'infinity', 'infinity', 'infinity')",
    "INSERT INTO task VALUES (2, 'new', '-infinity', '-infinity', '-infinity')",
    "CREATE TABLE cart (id integer PRIMARY KEY, state text DEFAULT 'new')",
    "INSERT INTO cart VALUES (1, 'old'), (2, 'old'), (3, 'old')",
]
AFTER = [
    "UPDATE ticket SET state = 'closed', cost = cost + 0.25 WHERE id <= 20",
    "UPDATE ticket SET team = NULL WHERE id = 2",
    "DELETE FROM ticket WHERE id = 3",
    "UPDATE ticket SET id = -id, state = 'moved' WHERE id = 4",
    "UPDATE document SET state = 'edited' WHERE id < 3",
    "INSERT INTO task SELECT n, 'new', t, t, t FROM generate_series(3, 7) n, CAST('2024-03-01' AS date) t",
    f"UPDATE task SET state = 'put off', ({', '.join(TIMES)}) = ('infinity', 'infinity', 'infinity') WHERE id = 3",
    f"UPDATE task SET state = 'overdue', ({', '.join(TIMES)}) = ('-infinity', '-infinity', '-infinity') WHERE id = 4",
    "INSERT INTO cart VALUES (4, 'old')",
    "BEGIN; TRUNCATE cart; INSERT INTO cart VALUES (2, 'new'), (5, 'new'); COMMIT",
]


def definitions(upstream):
    fields = {
        "ticket": {"cost": "decimal"},
        "document": {name: "list" for name, (type, _, _) in TOASTED.items() if type.endswith("[]")},
        "task": {name: "date" if type == "date" else "datetime" for name, type in TIMES.items()},
        "cart": {},
    }
    breakdowns = {"ticket": ["team"], "document": TOASTED, "task": TIMES, "cart": []}
    return {
        "tables": {
            name: {"topics": [upstream.topic(name)], "envelope": "debezium", "key": "id", "fields": fields[name]}
            for name in fields
        },
        "sources": {name: {"table": name} for name in fields},
        "breakdowns": {name: {"value": name} for name in ("state", "team", *TOASTED)}
        | {name: {"value": side_of(name)} for name in TIMES},
        "indicators": {name: {"source": name, "breakdowns": ["state", *breakdowns[name]]} for name in fields}
        | {"cost": {"source": "ticket", "aggregate": "sum", "value": "cost", "breakdowns": ["state"]}},
    }


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("debezium")


@pytest.fixture(scope="module")
def upstream(folder, brokers):
    with ExitStack() as stack:
        try:
            connect = stack.enter_context(Connect("postgres", brokers, folder))
            upstream = Postgres(stack.enter_context(PostgresServer(logical=True)), connect, brokers)
        except Unavailable as error:
            skip_or_fail(str(error))
        upstream.sql(*BEFORE)
        connect.await_ready()
        # No later update must hide a lost one, so there are more rows than the writer gets through.
        updates = (f"UPDATE ticket SET state = 'open' WHERE id = {id}" for id in range(TICKETS, 0, -1))
        with upstream.writing(updates, pause=0.01):
            upstream.capture({"snapshot.delay.ms": "200"})  # between taking its place in the log and reading the clock
            upstream.await_read()
        upstream.sql(*AFTER)
        upstream.await_read()
        connect.stop()
        yield upstream


@pytest.fixture(scope="module")
def env(folder, upstream):
    (folder / "scorestream.yaml").write_text(yaml.safe_dump(definitions(upstream)))
    return {
        "SCORESTREAM_CONFIG": folder / "scorestream.yaml",
        "SCORESTREAM_STORE": f"sqlite:///{folder}/store.db",
        "SCORESTREAM_BROKERS": upstream.settings.brokers,
        "SCORESTREAM_NAME": upstream.settings.name,
        "SCORESTREAM_HTTP": "127.0.0.1:0",
    }


@pytest.fixture(scope="module")
def scored(cli, env):
    """Runs a command on a store that has read the whole feed."""

    def command(*arguments):
        result = cli(*arguments, env=env)
        assert result.code == 0, result.stderr
        return result.stdout

    command("run", "--until-caught-up")
    return command


def test_a_snapshot_under_a_writer_and_the_changes_after_it_end_as_the_table_is(upstream, scored):
    events = upstream.events("ticket")
    read_at = {event["after"]["id"]: event["source"]["ts_ms"] for event in events if event["op"] == "r"}
    updates = [event for event in events if event["op"] == "u"]
    assert any(event["source"]["ts_ms"] < read_at[event["after"]["id"]] for event in updates), "there was no race"

    counts = upstream.sql("SELECT state, team, count(*) FROM ticket GROUP BY 1, 2")
    assert scores(scored, "ticket", "state", "team") == groups(counts)
    assert scores(scored, "cost", "state") == groups(upstream.sql("SELECT state, sum(cost) FROM ticket GROUP BY 1"))


@pytest.mark.parametrize("column", TOASTED)
def test_an_update_keeps_a_toasted_value_that_it_does_not_send(upstream, scored, column):
    sent = [event["after"][column] for event in upstream.events("document") if event["after"]["id"] == 1]
    assert sent[0] != sent[1], "the update sent the value"

    counts = upstream.sql(f"SELECT state, {TOASTED[column][2]}, count(*) FROM document GROUP BY 1, 2")
    assert scores(scored, "document", "state", column) == groups(counts)


@pytest.mark.parametrize("column", TIMES)
def test_the_infinities_are_the_last_and_first_times(upstream, scored, column):
    counts = upstream.sql(f"SELECT state, {side_of(column)}, count(*) FROM task GROUP BY 1, 2")
    assert scores(scored, "task", "state", column) == groups(counts)


def test_a_truncate_leaves_only_the_rows_after_it(upstream, scored):
    assert scores(scored, "cart", "state") == groups(upstream.sql("SELECT state, count(*) FROM cart GROUP BY 1"))


def test_nothing_is_rejected(scored):
    assert json.loads(scored("dead-letters", "list", "--format", "json")) == []


def test_init_and_check_warn_of_a_default_unless_a_null_shows_that_it_replaces_none(cli, env, upstream, tmp_path):
    """The connector has the setting, which no schema shows. A ticket's team is null, and no cart's state."""
    checked = cli("check", "--connect", env=env)
    warnings = [line for line in checked.stderr.splitlines() if "replace.null.with.default=false" in line]
    assert checked.code == 0
    assert [line.split(": ")[1] for line in warnings] == [f"topic {upstream.topic('cart')}"]

    def init(table):
        return cli("init", "--topic", upstream.topic(table), "--config", tmp_path / table, env=env).stderr

    assert warnings[0] in init("cart")
    assert "Wrote" in (said := init("ticket")) and "replace.null.with.default" not in said
