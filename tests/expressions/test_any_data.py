"""Generated expressions over awkward values: none raises, and a record's value does not depend on its batch."""

import math
import random
import re
from datetime import date, datetime, time, timedelta
from decimal import Decimal

import pytest

from scorestream.model.expressions.calendars import Calendar
from scorestream.model.expressions.sql import parse_sql
from tests.support.expressions import evaluate, scope

MOMENTS = [datetime.min, datetime.max, datetime(2026, 3, 29, 1), datetime(2026, 10, 25, 0, 30), datetime(1969, 1, 31)]
VALUES = {
    "i": [0, -1, 49, 2**63 - 1, -(2**63), 100_000],
    "x": [Decimal(n) for n in ("0", "-2.5", "49", "1e-10", "9" * 28 + ".9999999999", "-" + "9" * 28, "1e14", "9e27")],
    "b": [True, False],
    "t": MOMENTS,
    "period_end": MOMENTS,
    "d": [date.min, date.max, date(2026, 3, 29), date(2024, 2, 29)],
    "length": [timedelta(0), timedelta(microseconds=2**63 - 1), timedelta(microseconds=-(2**63)), timedelta(hours=49)],
    "s": [
        "NaN",
        "-inf",
        "1e999",
        " 12 ",
        "ß😀",
        "2026-02-30",
        "2026-03-29 02:30",
        "9999-12-31T23:59:59-12:00",
        "9" * 50,
        "1e28",
        "9" * 28 + ".99999999999",
    ],
    "tags": [[], ["a", "12"]],
}
FORMS = {
    "I": "i|49|-1|(I + I)|(I - I)|(I * I)|(I % I)|abs(I)|round(I, -2)|CAST(N AS INT)|CAST(S AS INT)|length(S)|(D - D)"
    "|year(T)|week(D)|extract(dow FROM T)|length(tags)|CAST(B AS INT)",
    "N": "x|I|0.1|(N + N)|(N - N)|(N * N)|(N / N)|(N % N)|abs(N)|round(N, 2)|floor(N)|ceil(N)|power(N, N)|least(N, N)"
    "|CAST(S AS DOUBLE)|CAST(S AS DECIMAL)|CAST(N AS DECIMAL)|hours(L)|(L / L)|days_between(T, T)|if(B, N, N)"
    "|business_hours_between(T, T, 'desk')|extract(epoch FROM T)|coalesce(N, N)",
    "B": "b|(N < N)|(T >= D)|(L = L)|(B AND B)|(NOT B)|(N IS NULL)|(S LIKE '%1_')|(S IN tags)|(N IN (0, 49))"
    "|CAST(S AS BOOLEAN)|CAST(N AS BOOLEAN)|contains(S, S)|starts_with(S, S)|(D IN ('2026-03-29', '2024-02-29'))"
    "|(L IN ('49 hours', '1 day'))|(B IN (true, false))",
    "T": "t|period_end|TIMESTAMP '2026-01-31 12:00'|(T + L)|(T - L)|(D + L)|(T + INTERVAL '1 month 1 day')"
    "|(T - INTERVAL (I) MONTH)|(T + I * INTERVAL '1 day')|date_trunc('hour', T)|date_trunc('week', T)"
    "|date_trunc('fiscal_year', T)|CAST(S AS TIMESTAMP)|greatest(T, D)",
    "D": "d|DATE '2026-01-31'|(D + I)|(D - I)|date(T)|CAST(S AS DATE)|date_trunc('quarter', D)"
    "|(D - INTERVAL '9000 years')",
    "L": "length|(T - T)|(L + L)|(L * N)|(L / N)|abs(L)|(-L)|least(L, L)",
    "S": "s|lower('1')|concat(N, B, T, D)|upper(S)|substring(S, I, I)|split_part(S, '-', -1)|trim(S)"
    "|right(S, 2)|nullif(S, S)",
}


def generate(kind, depth, chance):
    forms = FORMS[kind].split("|")
    if not depth:
        return forms[0] if chance.random() < 0.8 or re.search(r"\b[A-Z]\b", forms[1]) else forms[1]
    return re.sub(r"\b[INBTDLS]\b", lambda hole: generate(hole[0], depth - 1, chance), chance.choice(forms))


def check(seed, count):
    chance = random.Random(seed)
    zone = chance.choice(["UTC", "Europe/Berlin", "Pacific/Apia"])
    calendars = {"desk": Calendar(zone, hours=((480, 1020),))}
    settings = scope(timezone=zone, day_starts_at=time(2, 30), fiscal_year_starts_in=4, calendars=calendars)
    rows = [{name: chance.choice([*values, None]) for name, values in VALUES.items()} for _ in range(60)]
    for _ in range(count):
        text = generate(chance.choice(list(FORMS)), chance.randint(1, 4), chance)
        print(text)
        node = parse_sql(text, settings)
        together = evaluate(node, rows).to_physical().to_list()
        assert all(math.isfinite(value) for value in together if isinstance(value, float))
        one = chance.randrange(len(rows))
        assert evaluate(node, [rows[one]]).to_physical().to_list() == [together[one]]
        assert evaluate(node, []).is_empty()


@pytest.mark.parametrize("seed", range(4))
def test_no_data_makes_an_expression_fail(seed):
    check(seed, 60)


@pytest.mark.parametrize(
    "text",
    [
        "hours_between(t, period_end)",
        "days_between(t, t + length)",
        "business_hours_between(t, period_end, 'desk')",
        "i / 49",
        "i / 0",
        "CAST(i AS DOUBLE) / 1e-320",
    ],
)
def test_is_null_agrees_with_the_value_that_it_does_not_compute(text):
    settings = scope(calendars={"desk": Calendar("UTC", hours=((480, 1020),))})
    chance = random.Random(0)
    rows = [{name: chance.choice([*values, None]) for name, values in VALUES.items()} for _ in range(200)]
    values, nulls = (evaluate(parse_sql(one, settings), rows) for one in (text, f"({text}) IS NULL"))
    assert nulls.to_list() == values.is_null().to_list()
    assert nulls.any()
