"""Formulas over indicators, parsed to a small tree. Nothing in a formula is ever run as code.

| Operation | Arguments | Gives |
|---|---|---|
| `+`, `-`, `*`, `/`, `%`, `power` | two numbers (a minus sign is `0 - x`) | a number |
| `abs`, `floor`, `ceil`, `sqrt`, `ln` | a number | a number |
| `round` | a number and the places to keep | a number |
| `min`, `max`, `coalesce` | two or more numbers | a number |
| `if` | a condition and two numbers | a number |
| `=`, `<>`, `<`, `<=`, `>`, `>=` | two numbers | a condition |
| `is_null` | a number | a condition |
| `and`, `or`; `not` | two conditions; one | a condition |

`previous(x, n)` leaves no node: it adds n to `periods_back` of each component in x.
"""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import lru_cache

from scorestream.errors import ScorestreamError
from scorestream.expressions.series import Series, parse_series
from scorestream.expressions.tree import COMPARISONS
from scorestream.suggest import did_you_mean

MAX_LENGTH = 20_000
MAX_TOKENS = 400
MAX_NESTING = 50
MAX_PERIODS_BACK = 10_000


class FormulaError(ScorestreamError):
    """A formula that cannot be read. The text names the part and the reason."""


@dataclass(frozen=True)
class Number:
    value: float | None  # None for `null`


@dataclass(frozen=True)
class Component:
    """Another indicator's score. `[[x]]` follows the elements that the reader has chosen; `{{x}}` does not."""

    indicator: str
    follows_breakdown: bool = True
    pinned: tuple[tuple[str, str], ...] = ()  # breakdown and element
    series: Series | None = None
    periods_back: int = 0  # in periods of the formula's frequency


@dataclass(frozen=True)
class Operation:
    op: str
    args: tuple["Formula", ...]


Formula = Number | Component | Operation

_TOKEN = re.compile(
    r"\[\[.*?\]\](?!\])|\{\{.*?\}\}|(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?|[A-Za-z_][\w.]*"
    r"|[=!]==?|<>|[<>]=|&&|\|\||\[\[.*|\{\{.*|\S",
    re.DOTALL,
)
_SYNONYMS = {"==": "=", "===": "=", "!=": "<>", "!==": "<>", "&&": "and", "||": "or", "!": "not", "pow": "power"}
_BINDING = {"or": 1, "and": 2, **dict.fromkeys(COMPARISONS, 4), "+": 5, "-": 5, "*": 6, "/": 6, "%": 6}
_NOT_BINDING, _SIGN_BINDING = 3, 7
_CONDITIONS = COMPARISONS | {"and", "or", "not", "is_null"}
_ARGUMENTS = {
    **dict.fromkeys(("abs", "floor", "ceil", "sqrt", "ln", "is_null"), (1, 1)),
    **dict.fromkeys(("min", "max", "coalesce"), (2, MAX_TOKENS)),
    **dict.fromkeys(("round", "previous"), (1, 2)),
    "power": (2, 2),
    "if": (3, 3),
}
_LIKE_A_SERIES = re.compile(
    r"\b(sum|avg)\s*\+?$|[0-9] ?\w running|(week|month|quarter|year) to date|^by (day|week|month|quarter|year|fiscal)",
    re.I,
)


@lru_cache(maxsize=4096)
def parse_formula(text: str) -> Formula:
    """Raises a `ScorestreamError` that says what is wrong. Names are not looked up here."""
    if len(text) > MAX_LENGTH or len(tokens := _TOKEN.findall(text)) > MAX_TOKENS:
        raise FormulaError(f"a formula has at most {MAX_TOKENS} terms and {MAX_LENGTH:,} characters; split it in two")
    parser = _Parser(tokens)
    formula = parser.expression()
    parser.expect("")
    if _is_condition(formula):
        raise FormulaError("this is a condition, but a score is a number; write if(condition, 1, 0)")
    return formula


def components(formula: Formula) -> Iterator[Component]:
    """From left to right."""
    if isinstance(formula, Component):
        yield formula
    elif isinstance(formula, Operation):
        for arg in formula.args:
            yield from components(arg)


class _Parser:
    def __init__(self, tokens: list[str]) -> None:
        self._rest = ["", *map(_normal, reversed(tokens))]
        self._depth = 0

    def expression(self, binding: int = 0) -> Formula:
        """Reads on for as long as operators bind more tightly than `binding`."""
        self._depth += 1
        if self._depth > MAX_NESTING:
            raise FormulaError(f"it is nested more than {MAX_NESTING} levels deep")
        left = self._operand()
        while _BINDING.get(op := self._rest[-1], 0) > binding:
            left = _operation(op, left, self.expression(_BINDING[self._rest.pop()]))
        if binding == 0 and self._takes("?"):
            then = self.expression()
            self.expect(":")
            left = _operation("if", left, then, self.expression())
        self._depth -= 1
        return left

    def expect(self, token: str) -> None:
        if not self._takes(token):
            raise FormulaError(
                f"expected {repr(token) if token else 'an operator'}, but found {_shown(self._rest[-1])}"
            )

    def _takes(self, token: str) -> bool:
        if found := self._rest[-1] == token:
            self._rest.pop()
        return found

    def _operand(self) -> Formula:
        token = self._rest.pop()
        if token.startswith(("[[", "{{")):
            return _component(token)
        if re.match(r"\.?[0-9]", token) and math.isfinite(float(token)):
            return Number(float(token))
        if token == "null":
            return Number(None)
        if token in ("-", "+"):
            return _operation(token, Number(0), self.expression(_SIGN_BINDING))
        if token == "not":
            return _operation("not", self.expression(_NOT_BINDING))
        if token == "(":
            inner = self.expression()
            self.expect(")")
            return inner
        if not token[:1].isalpha():
            raise FormulaError(f"expected a number or an [[indicator]], but found {_shown(token)}")
        if not self._takes("("):
            raise FormulaError(f"unknown word {token!r}; an indicator is written as [[{token}]]")
        return self._call(token)

    def _call(self, name: str) -> Formula:
        if name not in _ARGUMENTS:
            hint = did_you_mean(name, _ARGUMENTS) or f"; there are {', '.join(sorted(_ARGUMENTS))}"
            raise FormulaError(f"unknown function {name!r}{hint}")
        args = [self.expression()]
        while self._takes(","):
            args.append(self.expression())
        self.expect(")")
        least, most = _ARGUMENTS[name]
        if not least <= len(args) <= most:
            count = least if least == most else f"{least} or {'more' if most == MAX_TOKENS else most}"
            raise FormulaError(f"{name}() takes {count} argument{'s' * (most > 1)}, not {len(args)}")
        if name == "previous":
            return _earlier(args[0], _whole(name, args[1], 1, MAX_PERIODS_BACK) if args[1:] else 1)
        if name == "round":
            args[1:] = [Number(_whole(name, args[1], 0, 10) if args[1:] else 0)]
        return _operation(name, *args)


def _normal(token: str) -> str:
    if token[0].isalpha():
        token = token.lower().removeprefix("math.") or token
    return _SYNONYMS.get(token, token)


def _shown(token: str) -> str:
    return repr(token[:60]) if token else "the end"


def _is_condition(formula: Formula) -> bool:
    return isinstance(formula, Operation) and formula.op in _CONDITIONS


def _operation(op: str, *args: Formula) -> Formula:
    for index, arg in enumerate(args):
        needs_condition = op in ("and", "or", "not") or (op, index) == ("if", 0)
        if needs_condition and not _is_condition(arg):
            hint = "; for a fallback, write coalesce([[a]], 0)" if op == "or" else ""
            raise FormulaError(f"'{op}' needs a condition such as [[a]] > 0, not a number{hint}")
        if _is_condition(arg) and not needs_condition:
            raise FormulaError(f"'{op}' needs a number, not a condition")
    if op in ("=", "<>") and Number(None) in args:
        test = Operation("is_null", (args[args[0] == Number(None)],))
        return test if op == "=" else Operation("not", (test,))
    return Operation(op, args)


def _whole(function: str, arg: Formula, least: int, most: int) -> int:
    if isinstance(arg, Number) and arg.value is not None and arg.value % 1 == 0 and least <= arg.value <= most:
        return int(arg.value)
    raise FormulaError(f"the second argument of {function}() is a whole number from {least} to {most:,}")


def _earlier(formula: Formula, periods: int) -> Formula:
    if isinstance(formula, Operation):
        return Operation(formula.op, tuple(_earlier(arg, periods) for arg in formula.args))
    return replace(formula, periods_back=formula.periods_back + periods) if isinstance(formula, Component) else formula


def _component(token: str) -> Component:
    """Names and elements may hold `/` and `>` themselves, as in `Inquiry / Help`, so only what fits is split off."""
    follows = token.startswith("[[")
    if not token.endswith("]]" if follows else "}}"):
        raise FormulaError(f"{_shown(token)} is not closed")
    text, series = token[2:-2], None
    head, slash, tail = text.rpartition("/")
    if slash and _LIKE_A_SERIES.search(tail.strip()):
        text, series = head, parse_series(tail.strip())
    name, *pins = (part.strip() for part in re.split(r">([^>=]+)=", text))
    pinned = tuple(zip(pins[::2], pins[1::2], strict=True))
    if not name:
        raise FormulaError(f"{_shown(token)} names no indicator")
    if len(dict(pinned)) < len(pinned):
        raise FormulaError(f"{_shown(token)} pins one breakdown twice")
    return Component(name, follows, pinned, series)
