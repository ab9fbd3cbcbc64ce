"""Random expressions over the generated tables, each as text and as a Python function."""

import operator
from dataclasses import replace
from fractions import Fraction

from tests.support.oracle_model import Term
from tests.support.oracle_time import DAY, HOUR, MINUTE, wall

_COMPARISONS = {
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "=": operator.eq,
    "<>": operator.ne,
}
_TODAY = "Today@javascript:gs.beginningOfToday()@javascript:gs.endOfToday()"


def name(text):
    return Term(text, lambda seen: seen[text], "name")


def constant(value):
    return Term(f"'{value}'" if isinstance(value, str) else str(value), lambda _: value)


def lenient(pattern, function, *terms, sign=""):
    text = pattern.format(*(term.text for term in terms))
    return Term(text, lambda seen: function(*(term.of(seen) for term in terms)), sign, terms)


def strict(pattern, function, *terms, sign=""):
    """NULL if any operand is."""
    return lenient(pattern, lambda *values: None if None in values else function(*values), *terms, sign=sign)


def compare(sign, left, right):
    return strict(f"({{}} {sign} {{}})", _COMPARISONS[sign], left, right, sign=sign)


def both(*terms):
    return lenient("({} AND {})", lambda *v: False if False in v else None if None in v else True, *terms, sign="AND")


def either(*terms):
    return lenient("({} OR {})", lambda *v: True if True in v else None if None in v else False, *terms, sign="OR")


def negated(term):
    return strict("(NOT {})", operator.not_, term, sign="NOT")


def within_the_period(term):
    return both(compare(">=", term, name("period_start")), compare("<", term, name("period_end")))


def written(text, term):
    return replace(term, text=text)


def is_null(term):
    return lenient("({} IS NULL)", lambda value: value is None, term)


def case(condition, then, otherwise):
    return lenient("CASE WHEN {} THEN {} ELSE {} END", lambda c, a, b: a if c else b, condition, then, otherwise)


def choose(function, *terms):
    pick = {"COALESCE": operator.itemgetter(0), "LEAST": min, "GREATEST": max}[function]

    def chosen(*values):
        present = [value for value in values if value is not None]
        return pick(present) if present else None

    return lenient(function + "({}, {})", chosen, *terms, sign=function)


def bucketed(term, buckets):
    def label(value):
        inside = (k for k, (lo, hi) in buckets.items() if (lo is None or lo <= value) and (hi is None or value < hi))
        return next(inside, None)

    return strict("{}", label, term)


class Terms:
    """`scale` is about a period's length in hours. `as_of` and `events` say which names may be used."""

    def __init__(self, random, almanac, offices, scale, *, as_of, events):
        self.random, self.almanac, self.offices, self.scale = random, almanac, offices, scale
        self.as_of, self.events = as_of, events

    def one_of(self, *makers):
        return self.random.choice(makers)()

    def named(self, *names):
        return name(self.random.choice(names))

    def previous(self, field):
        return name(f"previous({field})")

    def due(self):
        """The date as a time."""
        return Term("due", lambda seen: seen["due"] and self.almanac.dawn(seen["due"]), "name")

    def text(self):
        if self.events and self.random.random() < 0.4:
            return self.previous(self.random.choice(["state", "team"]))
        return self.named("state", "state", "team", "user.team", "user.boss.team", "parent.state", "user.site.team")

    def own_time(self):
        if self.events and self.random.random() < 0.5:
            return self.named("changed_at", "previous_changed_at")
        return self.named("opened", "opened", "closed", "closed", "user.opened", "parent.closed")

    def bound(self):
        return self.named("period_end", "period_end", "period_start", *["as_of"] * (3 * self.as_of))

    def moved(self, term):
        n, almanac = self.random.choice([1, 2, 7]), self.almanac
        return self.one_of(
            lambda: term,
            lambda: term,
            lambda: term,
            lambda: strict(f"({{}} + INTERVAL '{n * 12} hours')", lambda t: t + n * 12 * HOUR, term),
            lambda: strict(
                f"({{}} - INTERVAL '{n} days')", lambda t: almanac.shifted(t, days=-n), term, sign="earlier"
            ),
            lambda: strict("({} - INTERVAL '1 month')", lambda t: almanac.shifted(t, months=-1), term, sign="earlier"),
            lambda: strict("date_trunc('week', {})", lambda t: almanac.start_of("weekly", t), term, sign="earlier"),
        )

    def end(self):
        """A time that moves with the period, for some records or for some while."""
        own, bound = self.own_time(), self.moved(self.bound())
        return self.one_of(
            lambda: bound,
            lambda: bound,
            lambda: choose(self.random.choice(["COALESCE", "LEAST", "GREATEST"]), own, bound),
            lambda: case(compare("<", own, self.bound()), own, bound),
            lambda: case(self.plain_condition(), bound, own),
        )

    def age(self):
        ends = [self.one_of(self.own_time, self.own_time, self.own_time, self.end), self.end()]
        if self.random.random() < 0.15:
            ends.reverse()
        office = self.one_of(
            lambda: constant("desk"),
            lambda: constant("night"),
            lambda: case(self.plain_condition(), constant("desk"), constant("night")),
        )
        business = strict(
            "business_hours_between({}, {}, {})", lambda a, b, c: self.offices[c].hours_between(a, b), *ends, office
        )
        hours = strict("hours_between({}, {})", lambda a, b: Fraction(b - a, HOUR), *ends)
        return self.random.choice([hours, hours, business if self.scale < 1000 else hours])

    def plain_number(self):
        return self.one_of(
            lambda: self.named("points", "cost", "user.points"),
            lambda: strict("({} * {})", operator.mul, name("points"), name("cost")),
            lambda: strict("({} / {})", lambda a, b: Fraction(a, b) if b else None, name("cost"), name("points")),
            lambda: strict("days_between({}, {})", lambda a, b: Fraction(b - a, DAY), self.own_time(), self.own_time()),
        )

    def number(self):
        age, zone = self.age(), self.almanac.zone
        return self.one_of(
            self.plain_number,
            self.plain_number,
            lambda: age,
            lambda: age,
            lambda: age,
            lambda: strict("({} / 24)", lambda a: a / 24, age),
            lambda: strict("(10 - 2 * {})", lambda a: 10 - 2 * a, age),
            lambda: choose(self.random.choice(["COALESCE", "LEAST", "GREATEST"]), age, constant(self.scale)),
            lambda: case(self.condition(0), age, self.plain_number()),
            lambda: case(self.condition(0), constant(1), constant(0)),
            lambda: strict("({} - {})", operator.sub, age, self.age()),
            lambda: strict("({} * {})", operator.mul, age, name("points")),
            lambda: strict("abs({})", abs, age),
            lambda: strict("floor({})", lambda a: a // 1, age),
            lambda: strict(
                "(extract(day FROM {}) + {})", lambda t, n: wall(t, zone).day + n, self.bound(), name("points")
            ),
        )

    def distinct(self):
        """Nothing whose equality would hang on rounding."""
        return self.one_of(self.text, self.own_time, self.age, self.end, lambda: self.named("points", "cost"))

    def plain_condition(self):
        return self.one_of(
            lambda: compare(self.random.choice(["=", "<>"]), self.text(), constant(self.random.choice("ab"))),
            lambda: compare(self.random.choice(list(_COMPARISONS)), self.named("points", "cost"), constant(2)),
            lambda: is_null(self.one_of(self.text, self.own_time)),
            lambda: strict("('x' IN {})", lambda tags: "x" in tags, name("tags")),
        )

    def where(self):
        """Often one that makes a milestone, or that times decide."""
        closed = self.named("closed", "closed", "user.closed")
        times = [closed, closed, self.own_time(), self.due(), choose("COALESCE", closed, name("opened"))]
        dated = within_the_period(self.random.choice(times))
        return self.random.choice([self.condition(), self.condition(), dated, dated, both(dated, self.condition(0))])

    def condition(self, depth=2):
        if depth and self.random.random() < 0.5:
            left, right = self.condition(depth - 1), self.condition(depth - 1)
            return self.random.choice([both(left, right), either(left, right), either(left, right), negated(left)])
        sign, zone, end = self.random.choice([*_COMPARISONS, "<", ">="]), self.almanac.zone, name("period_end")
        still_open = either(is_null(name("closed")), compare(">=", name("closed"), end))
        day = strict("date({})", self.almanac.day_of, self.own_time())
        weekday = [
            strict("extract(dow FROM {})", lambda t: wall(t, zone).isoweekday() % 7, t) for t in (self.own_time(), end)
        ]
        return self.one_of(
            self.plain_condition,
            lambda: both(compare("<", name("opened"), end), still_open),
            lambda: compare(sign, self.moved(self.own_time()), self.end()),
            lambda: compare(sign, self.moved(self.bound()), self.own_time()),
            lambda: compare(sign, self.age(), constant(self.random.choice([0, 1, 2, 3]) * self.scale)),
            lambda: compare(sign, self.age(), self.one_of(lambda: name("points"), self.age)),
            lambda: compare(sign, self.due(), self.bound()),
            lambda: compare(sign, day, strict("date({})", self.almanac.day_of, self.bound())),
            lambda: compare(sign, *weekday),
        )

    def query(self):
        """An encoded query."""
        opened, closed, start, end = map(name, ("opened", "closed", "period_start", "period_end"))
        terms = [
            written(f"openedON{_TODAY}", within_the_period(opened)),
            written(f"closedNOTON{_TODAY}", negated(within_the_period(closed))),
            written("opened<=javascript:gs.endOfToday()", compare("<", opened, end)),
            written("closed>javascript:gs.endOfToday()", compare(">=", closed, end)),
            written("opened<javascript:gs.beginningOfToday()", compare("<", opened, start)),
            lenient("closedISEMPTY", lambda t: t is None, closed),
            strict("state!=A", lambda state: state.lower() != "a", name("state")),
            strict("user.teamINa,B", lambda team: team.lower() in "ab", name("user.team")),
        ]
        if self.as_of:
            lately = strict("{}", lambda now: now - 90 * MINUTE, name("as_of"), sign="earlier")
            terms.append(written("openedRELATIVELT@minute@ago@90", compare("<", opened, lately)))
        if self.events:
            old, new = self.previous("state"), name("state")
            terms += [lenient("stateCHANGESFROMa", lambda a, b: a == "a" != b, old, new)] * 2
            terms += [lenient("stateCHANGESTOb", lambda a, b: a != "b" == b, old, new)] * 2
        a, b, c = self.random.sample(terms, 3)
        return self.one_of(
            lambda: a,
            lambda: written(f"{a.text}^{b.text}^OR{c.text}", both(a, either(b, c))),
            lambda: written(f"{a.text}^{b.text}^NQ{c.text}", either(both(a, b), c)),
        )

    def breakdown(self):
        """Its definition, and the term that gives its element."""
        step = self.scale
        buckets = {"early": [None, 0], "new": [0, step], "old": [2 * step, 4 * step], "older": [4 * step, None]}
        if self.random.random() < 0.3:
            value = self.one_of(self.age, self.age, lambda: name("cost"))
            return {"value": value.text, "buckets": buckets}, bucketed(value, buckets)
        value = self.one_of(
            self.text,
            self.text,
            lambda: self.named("tags", "tags", "user.tags", "points"),
            lambda: case(self.condition(0), self.text(), constant("other")),
            lambda: self.condition(0),
        )
        return {"value": value.text}, value
