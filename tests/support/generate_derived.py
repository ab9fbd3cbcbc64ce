"""Random history functions and rollups, and expressions that read them."""

from tests.support.generate_terms import Terms, both, compare, constant, either, is_null, name, negated
from tests.support.oracle_derived import HistoryFunction, Rollup


def add_rollups(random, tables, definitions):
    """Tickets roll up their own children, and users their tickets, whose rollups they may read in turn."""
    for parent, rollup, child, link, aggregates, values in (
        ("ticket", "tasks", "ticket", "up", ["count"], None),
        ("ticket", "effort", "ticket", "up", ["sum", "average", "min", "max"], ["points", "cost", "user.points"]),
        ("ticket", "latest", "user", "link", ["min", "max"], ["closed", "site.opened"]),
        ("user", "tickets", "ticket", "link", ["count"], None),
        ("user", "load", "ticket", "link", ["sum", "max"], ["cost", "tasks", _changes(random, tables["ticket"]).text]),
    ):
        value = values and name(random.choice(values))
        bound = compare(
            random.choice(["<", "<=", ">", ">=", "="]),
            name("closed"),
            name(f"period_{random.choice(['start', 'end'])}"),
        )
        condition = random.choice([None, _own_condition(random), bound, either(is_null(name("closed")), bound)])
        spec = {"table": child, "field": link, "aggregate": random.choice(aggregates)}
        found = Rollup(rollup, child, link, spec["aggregate"], (condition,) if condition else (), value)
        tables[parent].derived[rollup] = found
        spec |= {"value": value and value.text, "where": condition and condition.text}
        definitions[parent].setdefault("rollups", {})[rollup] = spec


class DerivedTerms(Terms):
    """About half of its ages, times, numbers and plain conditions rest on a history function or a rollup."""

    def __init__(self, table, *others, **more):
        super().__init__(*others, **more)
        self._table = table

    def age(self):
        office = self.random.choice([None, None, "desk", "night"]) if self.scale < 1000 else None
        return self.one_of(super().age, lambda: self._history("hours_while", office))

    def own_time(self):
        function = self.random.choice(["first_time", "last_time"])
        return self.one_of(super().own_time, super().own_time, lambda: self._history(function), lambda: name("latest"))

    def plain_number(self):
        return self.one_of(super().plain_number, self._count, lambda: self.named("effort", "user.load"))

    def plain_condition(self):
        sign = self.random.choice(["=", ">=", "<"])
        return self.one_of(super().plain_condition, lambda: compare(sign, self._count(), constant(1)))

    def _count(self):
        return self.one_of(
            lambda: _changes(self.random, self._table), lambda: self.named("tasks", "user.tickets", "parent.tasks")
        )

    def _history(self, function, office=None):
        condition = _own_condition(self.random)
        if self.random.random() < 0.2:
            condition = both(condition, compare(">=", _changes(self.random, self._table), constant(1)))
        text = f"{function}({condition.text}, '{office}')" if office else f"{function}({condition.text})"
        self._table.derived[text] = HistoryFunction(function, condition, self.offices.get(office))
        return name(text)


def _changes(random, table):
    subject = name(random.choice(["state", "state", "points", "tags", "closed"]))
    table.derived[text := f"times_changed({subject.text})"] = HistoryFunction("times_changed", subject)
    return name(text)


def _own_condition(random):
    state = compare(random.choice(["=", "<>"]), name("state"), constant(random.choice("ab")))
    other = random.choice([compare(">", name("points"), constant(1)), is_null(name("closed"))])
    return random.choice([state, state, other, both(state, other), negated(either(state, other))])
