"""Rules on a user's database."""

import json
import uuid

import pytest

from scorestream.errors import ScorestreamError
from scorestream.model.definitions.load import loads

sqlite_only = pytest.mark.parametrize("shop", ["sqlite"], indirect=True)
postgres_only = pytest.mark.parametrize("shop", ["postgresql"], indirect=True)


def test_rows_older_than_the_age_go_in_chunks_and_a_dry_run_counts_them(shop):
    shop.orders(600)
    shop.sql("INSERT INTO orders (id) VALUES (-1)")
    shop.rule(chunk_size=100)
    assert shop.count() == 589
    assert len(shop.ids()) == 601

    run = shop.clean()
    assert (run.state, run.deleted, run.chunks_done) == ("complete", 589, run.chunks)
    assert run.chunks > 2
    assert shop.ids() == list(range(-1, 11))
    assert (shop.clean().state, shop.clean().chunks) == ("complete", 0)


def test_conditions_are_in_our_dialect(shop):
    shop.orders(30)
    shop.rule(where="total > 20 AND days_between(made, as_of) < 21", query="state=CLOSED")
    assert shop.count() == shop.clean().deleted == 4
    assert set(range(30)) - set(shop.ids()) == {14, 16, 18, 20}


def test_odd_names_and_texts_stay_names_and_texts(shop):
    table, text = 'a"; DROP TABLE b; --%s', "x'); DELETE FROM b; --"
    quoted = '"' + table.replace('"', '""') + '"'
    shop.sql(
        "CREATE TABLE b (id integer)",
        "INSERT INTO b VALUES (1)",
        f'CREATE TABLE {quoted} (id integer PRIMARY KEY, "made on" date, "it\'s" text)',
        f"INSERT INTO {quoted} VALUES (1, '2020-01-01', 'x''); DELETE FROM b; --'), (2, '2020-01-01', 'y')",
    )
    shop.rule(table=table, match="made on", where="\"it's\" = '" + text.replace("'", "''") + "'")
    assert shop.clean().message is None
    assert (shop.ids(quoted), shop.ids("b")) == ([2], [1])


@pytest.mark.parametrize(
    ("rule", "words"),
    [
        ({"table": "order"}, "has no table 'order'; did you mean 'orders'"),
        ({"match": "made; --"}, "has no field 'made; --'"),
        ({"match": "total"}, "give the rule an 'epoch_unit'"),
        ({"where": "stat IS NULL"}, "has no field 'stat'"),
    ],
)
@sqlite_only
def test_a_wrong_name_deletes_nothing(shop, rule, words):
    shop.orders(20)
    shop.rule(**rule)
    run = shop.clean()
    assert run.state == "error"
    assert words in run.message
    assert len(shop.ids()) == 20


def test_dates_numbers_and_local_times_are_old_only_when_wholly_past_the_age(shop):
    cutoff = shop.desk.now // 10**6 - 10 * 86400
    shop.sql(
        "CREATE TABLE t (id integer PRIMARY KEY, day date, epoch bigint, here timestamp)",
        f"INSERT INTO t VALUES (1, '2024-05-21', {cutoff - 1}, '2024-05-22 01:59:59'),"
        f" (2, '2024-05-22', {cutoff}, '2024-05-22 02:00:00')",
    )
    for rule in ({"match": "day"}, {"match": "epoch", "epoch_unit": "s"}, {"match": "here"}):
        shop.rule(table="t", timezone="Europe/Berlin", **rule)
        assert shop.count() == 1


@sqlite_only
def test_what_sqlite_holds_in_place_of_a_time_is_never_old(shop):
    shop.orders(1)
    values = ("17", "'12:30'", "'soon'", "''", "'2024-05-21T23:00:00-02:00'", "'2024-05-22T01:00:00+02:00'")
    shop.sql(*(f"INSERT INTO orders (id, made) VALUES ({n}, {value})" for n, value in enumerate(values, 1)))
    shop.rule()
    shop.clean()
    assert shop.ids() == [0, 1, 2, 3, 4, 5]


@sqlite_only
def test_keys_go_back_to_sqlite_as_they_came(shop):
    rows = ", ".join(f"(x'{n:02}', '2024-05-{n:02}T12:00', {n})" for n in range(1, 31))
    shop.sql(
        "CREATE TABLE t (b blob, made datetime, id integer, PRIMARY KEY (made, b))", f"INSERT INTO t VALUES {rows}"
    )
    shop.rule(table="t", chunk_size=4, where="id > 1")
    assert (shop.clean().chunks, shop.ids("t")) == (6, [1, *range(22, 31)])


@postgres_only
def test_a_partitioned_table_is_cut_by_its_key_whatever_the_types(shop):
    rows = ", ".join(f"('{uuid.UUID(int=n)}', '2024-05-{n:02} 12:00+02', {n})" for n in range(1, 31))
    shop.sql(
        "CREATE TABLE t (u uuid, made timestamptz, id integer, PRIMARY KEY (u, made)) PARTITION BY HASH (u)",
        *(f"CREATE TABLE t{n} PARTITION OF t FOR VALUES WITH (MODULUS 2, REMAINDER {n})" for n in (0, 1)),
        f"INSERT INTO t VALUES {rows}",
    )
    shop.rule(table="t", chunk_size=4, where="made >= TIMESTAMP '2024-05-02 10:00:00'")
    assert (shop.clean().chunks, shop.ids("t")) == (6, [1, *range(22, 31)])


def test_cascade_follows_foreign_keys_and_named_fields(shop):
    shop.orders(13)
    shop.sql(
        "ALTER TABLE orders ADD COLUMN parent integer REFERENCES orders",
        "UPDATE orders SET parent = CASE id WHEN 3 THEN 12 WHEN 11 THEN 3 END",
        "CREATE TABLE lines (id integer PRIMARY KEY, o integer REFERENCES orders)",
        "CREATE TABLE parts (id integer PRIMARY KEY, o integer REFERENCES orders, line integer REFERENCES lines)",
        "CREATE TABLE visits (id integer PRIMARY KEY, o integer REFERENCES orders ON DELETE SET NULL)",
        "CREATE TABLE journal (id integer, element integer)",
        *(f"INSERT INTO {table} VALUES (1, 1), (2, 12)" for table in ("lines", "visits", "journal")),
        "INSERT INTO parts VALUES (1, 1, 1), (2, 12, 2), (3, 1, 2)",
    )
    shop.rule()
    assert "foreign key" in shop.clean().message.lower()
    assert len(shop.ids()) == 13

    shop.rule(cascade=["journal.element"])
    assert shop.count() == shop.clean().deleted == 7
    assert shop.ids() == [0, 1, 2, *range(4, 11)]
    assert [shop.ids(table) for table in ("lines", "parts", "journal", "visits")] == [[1], [1], [1], [1, 2]]


@sqlite_only
@pytest.mark.parametrize("url", ["postgresql://me:s3cret@{}/db", "postgresql://me:x@s3cret@{}/db", "s3cret"])
def test_a_url_is_never_shown_or_stored(shop, cli, closed_address, url):
    shop.rule()
    result = cli("clean", env=shop.desk.env | {"SHOP_URL": url.format(closed_address)})
    assert result.code == 1
    assert "rule 'old'" in result.stderr
    stored = b"".join(path.read_bytes() for path in shop.desk.folder.glob("scorestream.db*"))
    assert "s3cret" not in result.stdout + result.stderr
    assert b"s3cret" not in stored


@sqlite_only
def test_the_command_counts_cleans_lists_and_switches(shop, cli):
    def clean(*arguments):
        return json.loads(cli("clean", *arguments, "--format", "json", env=shop.desk.env).stdout or "null")

    shop.orders(5)
    shop.rule()
    assert clean("--dry-run") == [{"rule": "old", "table": "orders", "would_delete": 5}]
    clean("--off", "old")
    assert clean() == []
    assert cli("clean", "old", env=shop.desk.env).code == 2
    clean("--on", "old")
    assert [(run["state"], run["deleted"]) for run in clean()] == [("complete", 5)]
    assert [run["run"] for run in clean("--runs")] == [1]
    assert [chunk["deleted"] for chunk in clean("--chunks", "1")] == [5]
    assert [(rule["deleted"], rule["last_state"]) for rule in clean("--rules")] == [(5, "complete")]
    assert cli("clean", "--off", "--dry-run", env=shop.desk.env).code == 2


@pytest.mark.parametrize(
    ("cleaner", "words"),
    [
        ("rules: {r: {table: scores}}", "needs an 'age' or a 'preset'"),
        ("rules: {r: {table: score, age: 1 day}}", "did you mean 'scores'"),
        ("rules: {r: {table: scores, age: 1 day, where: a = 1}}", "does not apply"),
        ("rules: {r: {table: scores, age: 1 day, only: nothing}}", "nothing"),
        ("rules: {r: {table: job_logs, age: 0 days}}", "age"),
        ("rules: {r: {table: job_logs, age: a while}}", "such as '30 days'"),
        ("rules: {r: {table: job_logs, age: 1 day, where: 'a; DROP TABLE b'}}", "has no place here"),
        ("rules: {r: {table: t, database: x, age: 1 day}}", "unknown database"),
        ("databases: {x: {url: 'postgresql://me:s3cret@host/db'}}", "url"),
        ("databases: {x: {url_env: 'postgresql://me:s3cret@host/db'}}", "url_env"),
    ],
)
def test_wrong_rules_are_refused(cleaner, words):
    with pytest.raises(ScorestreamError, match=words) as refusal:
        loads(f"tables: {{t: {{key: id}}}}\ncleaner: {{{cleaner}}}")
    assert "s3cret" not in str(refusal.value)
