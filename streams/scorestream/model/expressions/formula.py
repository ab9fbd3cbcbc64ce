"""Parses a formula over indicators to the typed tree, in which each component is a field of type float.

The dialect has a parser of its own because it is not SQL: it has `[[x]]` and `a ? b : c`, and `||` means or.
"""

import math
import re
from dataclasses import dataclass, replace
from functools import lru_cache

from scorestream.model.expressions import build
from scorestream.model.expressions.scope import MAX_DEPTH, MAX_LENGTH, ExpressionError
from scorestream.model.expressions.series import Series, parse_series
from scorestream.model.expressions.tree import COMPARISONS, Call, Constant, Field, Node
from scorestream.suggest import did_you_mean

MAX_TOKENS = 400
MAX_PERIODS_BACK = 10_000


@dataclass(frozen=True)
class Component:
    """Another indicator's score. `[[x]]` follows the elements that the reader has chosen; `{{x}}` does not."""

    indicator: str
    follows_breakdown: bool = True
    pinned: tuple[tuple[str, str], ...] = ()  # breakdown and element
    series: Series | None = None
    periods_back: int = 0  # in periods of the formula's frequency


@dataclass(frozen=True)
class Formula:
    tree: Node
    components: tuple[Component, ...]  # from left to right; the field named "0" stands for the first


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
        raise ExpressionError(
            f"a formula has at most {MAX_TOKENS} terms and {MAX_LENGTH:,} characters; split it in two"
        )
    parser = _Parser(tokens)
    tree = parser.expression()
    parser.expect("")
    if tree.type == "boolean":
        raise ExpressionError("this is a condition, but a score is a number; write if(condition, 1, 0)")
    return Formula(tree, tuple(parser.components))


class _Parser:
    def __init__(self, tokens: list[str]) -> None:
        self._rest = ["", *map(_normal, reversed(tokens))]
        self._depth = 0
        self.components: list[Component] = []

    def expression(self, binding: int = 0) -> Node:
        """Reads on for as long as operators bind more tightly than `binding`."""
        self._depth += 1
        if self._depth > MAX_DEPTH:
            raise ExpressionError(f"it is nested more than {MAX_DEPTH} levels deep")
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
            raise ExpressionError(
                f"expected {repr(token) if token else 'an operator'}, but found {_shown(self._rest[-1])}"
            )

    def _takes(self, token: str) -> bool:
        if found := self._rest[-1] == token:
            self._rest.pop()
        return found

    def _operand(self) -> Node:
        token = self._rest.pop()
        if token.startswith(("[[", "{{")):
            self.components.append(_component(token))
            return Field(str(len(self.components) - 1), "float")
        if re.match(r"\.?[0-9]", token) and math.isfinite(float(token)):
            return Constant(float(token), "float")
        if token == "null":
            return Constant(None, "float")
        if token in ("-", "+"):
            return _operation(token, Constant(0.0, "float"), self.expression(_SIGN_BINDING))
        if token == "not":
            return _operation("not", self.expression(_NOT_BINDING))
        if token == "(":
            inner = self.expression()
            self.expect(")")
            return inner
        if not token[:1].isalpha():
            raise ExpressionError(f"expected a number or an [[indicator]], but found {_shown(token)}")
        if not self._takes("("):
            raise ExpressionError(f"unknown word {token!r}; an indicator is written as [[{token}]]")
        return self._call(token)

    def _call(self, name: str) -> Node:
        if name not in _ARGUMENTS:
            hint = did_you_mean(name, _ARGUMENTS) or f"; there are {', '.join(sorted(_ARGUMENTS))}"
            raise ExpressionError(f"unknown function {name!r}{hint}")
        first = len(self.components)
        args = [self.expression()]
        while self._takes(","):
            args.append(self.expression())
        self.expect(")")
        least, most = _ARGUMENTS[name]
        if not least <= len(args) <= most:
            count = least if least == most else f"{least} or {'more' if most == MAX_TOKENS else most}"
            raise ExpressionError(f"{name}() takes {count} argument{'s' * (most > 1)}, not {len(args)}")
        if name == "previous":
            back = _whole(name, args[1], 1, MAX_PERIODS_BACK) if args[1:] else 1
            self.components[first:] = [replace(c, periods_back=c.periods_back + back) for c in self.components[first:]]
            return args[0]
        if name == "round":
            args[1:] = [build.constant(_whole(name, args[1], 0, 10) if args[1:] else 0)]
        return _operation(name, *args)


def _normal(token: str) -> str:
    if token[0].isalpha():
        token = token.lower().removeprefix("math.") or token
    return _SYNONYMS.get(token, token)


def _shown(token: str) -> str:
    return repr(token[:60]) if token else "the end"


def _operation(op: str, *args: Node) -> Node:
    for index, arg in enumerate(args):
        needs_condition = op in ("and", "or", "not") or (op, index) == ("if", 0)
        if needs_condition and arg.type != "boolean":
            hint = "; for a fallback, write coalesce([[a]], 0)" if op == "or" else ""
            raise ExpressionError(f"'{op}' needs a condition such as [[a]] > 0, not a number{hint}")
        if arg.type == "boolean" and not needs_condition:
            raise ExpressionError(f"'{op}' needs a number, not a condition")
    if op in ("=", "<>") and any(map(build.is_null_constant, args)):
        test = build.is_null(args[build.is_null_constant(args[0])])
        return test if op == "=" else build.negate(test)
    return Call(op, args, "boolean" if op in _CONDITIONS else "float")


def _whole(function: str, arg: Node, least: int, most: int) -> int:
    value = arg.value if isinstance(arg, Constant) else None
    if isinstance(value, float) and value.is_integer() and least <= value <= most:
        return int(value)
    raise ExpressionError(f"the second argument of {function}() is a whole number from {least} to {most:,}")


def _component(token: str) -> Component:
    """Names and elements may hold `/` and `>` themselves, as in `Inquiry / Help`, so only what fits is split off."""
    follows = token.startswith("[[")
    if not token.endswith("]]" if follows else "}}"):
        raise ExpressionError(f"{_shown(token)} is not closed")
    text, series = token[2:-2], None
    head, slash, tail = text.rpartition("/")
    if slash and _LIKE_A_SERIES.search(tail.strip()):
        text, series = head, parse_series(tail.strip())
    name, *pins = (part.strip() for part in re.split(r">([^>=]+)=", text))
    pinned = tuple(zip(pins[::2], pins[1::2], strict=True))
    if not name:
        raise ExpressionError(f"{_shown(token)} names no indicator")
    if len(dict(pinned)) < len(pinned):
        raise ExpressionError(f"{_shown(token)} pins one breakdown twice")
    return Component(name, follows, pinned, series)
