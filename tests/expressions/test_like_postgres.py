"""SQL that PostgreSQL also knows gives the same values as there."""

import random
from datetime import date
from decimal import Decimal

import psycopg
import pytest

from scorestream.model.expressions.sql import parse_sql
from tests.support.expressions import at, evaluate, scope

ZONE = "Europe/Berlin"
MOMENTS = ["2026-03-28 02:30", "2026-03-29 12:00", "2026-01-31 00:30", "2026-10-25 23:30", "2027-01-01 00:00"]
KINDS = {
    ("i", "j"): ("bigint", [0, 1, 2, -7, 15]),
    ("x", "y"): ("numeric", [Decimal(n) for n in ("0", "0.1", "2.5", "-2.5", "1234567.891")]),
    ("b", "c"): ("boolean", [True, False]),
    ("t", "u"): ("timestamptz", [at(moment, ZONE) for moment in MOMENTS]),
    ("d", "e"): ("date", [date(2026, 3, 29), date(2026, 1, 31), date(2027, 1, 1)]),
    ("s", "z"): ("text", ["Network", "network", " a.b ", "50%_off", "a-b-c", "two\nlines", "a,b"]),
    ("tags",): ("text[]", [["Network", "a-b-c"], ["network"]]),
}
EXPRESSIONS = r"""
b AND c; b OR c; NOT b; b OR c AND NOT b; b IS TRUE; b IS NOT FALSE; NOT i = j; s IS NOT NULL
i < j; x >= i; s = z; s <> 'network'; s < 'b'; i IS DISTINCT FROM j; s IS NOT DISTINCT FROM z; i = '2'
i BETWEEN 1 AND j; x NOT BETWEEN -2.5 AND 0.1; i IN (1, 2); i NOT IN (1, NULL); x IN (0.1, i)
s NOT IN ('Network', 'a'); b = c IS NULL; i < j IS NOT NULL; i = 1 IS TRUE; i > j IS NOT TRUE
s LIKE 'N%'; s ILIKE '%WORK'; s NOT LIKE '_a.b_'; s LIKE '%!%!_%' ESCAPE '!'; s LIKE 'two%s'
s ~ '^[a-z]+$'; s NOT LIKE '%!%%' ESCAPE '!'; s = ANY(tags); cardinality(tags)
CASE WHEN b THEN i WHEN c THEN x END; CASE i WHEN 1 THEN 'one' WHEN j THEN 'same' ELSE s END
coalesce(i, x, 0); nullif(i, j); least(i, j, 3); greatest(x, y); greatest(t, d)
i + j * 2 - 1; -i; x + y; x * y; x - i; i % nullif(j, 0); x % nullif(y, 0); x / nullif(y, 0); power(i, 2)
abs(x); round(x); round(x, 2); round(x, -2); floor(x); ceil(x); CAST(x AS INTEGER); CAST(x AS DECIMAL(12, 1))
CAST(i AS TEXT); CAST(x AS TEXT); CAST(b AS INTEGER); CAST(t AS DATE); CAST(d AS TEXT); i::DECIMAL / 4
lower(s); upper(s); trim(s); ltrim(s); trim(TRAILING 'k' FROM s); length(s); left(s, 3); right(s, 2)
starts_with(s, z); substring(s FROM 2 FOR 3); substring(s, 0, 2); substr(s, CAST(i AS INT)); s || '-' || i
concat(s, z, i)
replace(s, '.', '$1'); split_part(s, '-', 2); split_part(s, '-', -1); split_part(s, '-', 9)
t < u; t >= '2026-03-29'; t = TIMESTAMP '2026-03-29 12:00'; t > '2026-03-29 10:00:00+00:00'; d < t
d = DATE '2026-01-31'
t + INTERVAL '1 day'; t - INTERVAL '24 hours'; t + INTERVAL '1 month'; t - INTERVAL '1 year 2 months 3 days 04:05:06'
t + INTERVAL '2' DAY; t + INTERVAL '1.5 days'; t + i * INTERVAL '1 week'; t - 2 * INTERVAL '1 month'
INTERVAL '1 day' + t
t - u; t - u > INTERVAL '1 day'; (t - u) / 2; d - e; d + 1; d + INTERVAL '1 month' = DATE '2026-02-28'
date_trunc('hour', t); date_trunc('day', t); date_trunc('week', t); date_trunc('quarter', t); date_trunc('year', t)
extract(year FROM t); extract(isoyear FROM t); extract(week FROM d); extract(dow FROM t); extract(isodow FROM t)
extract(doy FROM t); extract(hour FROM t); date_part('month', t); extract(epoch FROM t); extract(epoch FROM t - u)
"""


def comparable(value, like):
    if isinstance(like, float) and value is not None:
        return pytest.approx(float(value), rel=1e-12)
    return at(value.isoformat()[:19], ZONE) if getattr(value, "tzinfo", None) else value


def test_values_agree(postgres_url):
    chance = random.Random(1)
    columns = {name: kind for names, kind in KINDS.items() for name in names}
    rows = [{name: chance.choice([*values, None]) for name, (_, values) in columns.items()} for _ in range(120)]
    with psycopg.connect(postgres_url) as database:
        declared = ", ".join(f"{name} {kind}" for name, (kind, _) in columns.items()).replace(
            "text,", 'text COLLATE "C",'
        )
        database.execute(f"SET timezone = 'UTC'; CREATE TABLE record (position int, {declared})")
        insert = f"INSERT INTO record VALUES (%s{', %s' * len(columns)})"
        database.cursor().executemany(insert, [(position, *row.values()) for position, row in enumerate(rows)])
        database.execute(f"SET timezone = '{ZONE}'")
        differing = []
        for text in EXPRESSIONS.strip().replace("\n", "; ").split("; "):
            ours = evaluate(parse_sql(text, scope(timezone=ZONE)), rows).to_list()
            theirs = database.execute(f"SELECT {text} FROM record ORDER BY position").fetchall()
            differing += [(text, a, b) for a, (b,) in zip(ours, theirs, strict=True) if a != comparable(b, a)][:1]
    assert differing == []
