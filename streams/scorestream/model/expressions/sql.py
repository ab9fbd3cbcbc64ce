"""Parses an SQL expression to the typed tree. Import this only where it is needed, since sqlglot is slow to load."""

import re
from decimal import Decimal
from typing import ClassVar

from sqlglot import TokenType, exp, parser, tokens
from sqlglot.errors import ErrorLevel, ParseError, TokenError
from sqlglot.tokenizer_core import Token

from scorestream.model.expressions import build, functions, literals, past, times
from scorestream.model.expressions.build import NULL, constant
from scorestream.model.expressions.literals import Interval
from scorestream.model.expressions.scope import (
    MAX_BRACKETS,
    MAX_BRANCHES,
    MAX_DEPTH,
    ExpressionError,
    Scope,
    check_length,
    check_size,
    in_term,
    shorten,
    too_deep,
)
from scorestream.model.expressions.tree import CHANGED_AT, PREVIOUS_CHANGED_AT, Bound, Call, Constant, Field, Node, Type

_WORDS = {
    *("AND", "OR", "NOT", "IS", "IN", "BETWEEN", "LIKE", "ILIKE", "RLIKE", "REGEXP", "ESCAPE", "DISTINCT", "FROM"),
    *("CASE", "WHEN", "THEN", "ELSE", "END", "NULL", "TRUE", "FALSE", "AS", "FOR", "ANY", "INTERVAL", "SELECT"),
    *("DATE", "TIMESTAMP", "TIMESTAMPTZ", "DATETIME", "TEXT", "VARCHAR", "STRING", "CHAR", "BOOLEAN", "BOOL"),
    *("INT", "INTEGER", "BIGINT", "SMALLINT", "DECIMAL", "NUMERIC", "FLOAT", "REAL", "DOUBLE", "DOUBLE PRECISION"),
}
_SIGNS = {"==", "::", ">=", "<=", "<>", "!=", "||"}
_OPENING = {TokenType.L_PAREN, TokenType.L_BRACKET, TokenType.L_BRACE}
_CLOSING = {TokenType.R_PAREN, TokenType.R_BRACKET, TokenType.R_BRACE}

_COMPARISONS = {exp.EQ: "=", exp.NEQ: "<>", exp.LT: "<", exp.LTE: "<=", exp.GT: ">", exp.GTE: ">="}
_ARITHMETIC = {exp.Add: "+", exp.Sub: "-", exp.Mul: "*", exp.Div: "/", exp.Mod: "%"}
_BOUNDS = {bound.name: bound for bound in (Bound("period_start"), Bound("period_end"), Bound("as_of"))}
_CHANGE_TIMES = {"changed_at": CHANGED_AT, "previous_changed_at": PREVIOUS_CHANGED_AT}
# Columns of our own, and what Polars would take for a choice of columns.
_RESERVED = re.compile(r"|::.*|\*|\^.*\$")
_TYPES: dict[Type, tuple[str, ...]] = {
    "text": ("TEXT", "VARCHAR", "CHAR"),
    "integer": ("INT", "BIGINT", "SMALLINT"),
    "decimal": ("DECIMAL",),
    "float": ("FLOAT", "DOUBLE"),
    "boolean": ("BOOLEAN",),
    "date": ("DATE",),
    "datetime": ("TIMESTAMP", "TIMESTAMPTZ", "DATETIME"),
    "duration": ("INTERVAL",),
}


def parse_sql(text: str, scope: Scope) -> Node:
    """Raises `ExpressionError`. The result has any type: `build.coerce(node, "boolean")` insists on a condition."""
    try:
        return _Translator(scope).node(read_syntax(text))
    except RecursionError:
        raise too_deep() from None


class _Tokenizer(tokens.Tokenizer):
    IDENTIFIERS: ClassVar = ['"', "`"]
    KEYWORDS: ClassVar = {word: kind for word, kind in tokens.Tokenizer.KEYWORDS.items() if word in _WORDS | _SIGNS}
    SINGLE_TOKENS: ClassVar = {**tokens.Tokenizer.SINGLE_TOKENS, "~": TokenType.RLIKE}


class _Parser(parser.Parser):
    IS_PREDICATE_PRECEDENCE = parser.IsPredicatePrecedence.LOW
    FUNCTIONS: ClassVar = {}
    NO_PAREN_FUNCTIONS: ClassVar = {}
    FUNCTION_PARSERS: ClassVar = {
        name: parser.Parser.FUNCTION_PARSERS[name] for name in ("CAST", "TRY_CAST", "EXTRACT", "SUBSTRING", "TRIM")
    }
    NO_PAREN_FUNCTION_PARSERS: ClassVar = {
        name: parser.Parser.NO_PAREN_FUNCTION_PARSERS[name] for name in ("CASE", "ANY")
    }


def read_syntax(text: str) -> exp.Expr:
    """sqlglot's tree, with few reserved words and every function left as it was written."""
    check_length(text)
    try:
        words = _Tokenizer().tokenize(text)
        _check(words)
        found = _Parser().parse_into(exp.Condition, words, text)[0]
    except TokenError:
        raise ExpressionError("a quote or a comment is not closed") from None
    except ParseError as error:
        raise ExpressionError(_explain(error)) from None
    if not isinstance(found, exp.Expr):
        raise ExpressionError("it is not a complete SQL expression")
    return found


def _check(words: list[Token]) -> None:
    if not words:
        raise ExpressionError("the expression is empty")
    depth = cases = 0
    for word in words:
        if word.token_type in (TokenType.SEMICOLON, TokenType.SELECT):
            raise ExpressionError(f"'{word.text}' has no place here: write one expression over one record")
        if word.token_type == TokenType.CARET:
            raise ExpressionError("'^' is not SQL: an encoded query goes under `query`, and a power is power(a, b)")
        depth += (word.token_type in _OPENING) - (word.token_type in _CLOSING)
        cases = max(cases + (word.token_type == TokenType.CASE) - (word.token_type == TokenType.END), 0)
        if depth + cases > MAX_BRACKETS:
            raise too_deep()
    if depth:
        raise ExpressionError("its brackets do not match")


def _explain(error: ParseError) -> str:
    place = error.errors[0] if error.errors else {}
    near = shorten(f"{place.get('highlight') or ''}{place.get('end_context') or ''}")
    return f"it cannot be read as SQL at '{near}' (a name with spaces or signs goes in double quotes)"


class _TermError(ExpressionError):
    """Already names its term."""


class _Translator:
    """Turns sqlglot's tree into ours. Syntax that is not listed here is refused."""

    def __init__(self, scope: Scope) -> None:
        self._scope = scope
        self._depth = 0

    def node(self, term: exp.Expr) -> Node:
        self._depth += 1
        if self._depth > MAX_DEPTH:
            raise _TermError(too_deep())
        try:
            node = self._translate(term)
            return check_size(build.negate(node) if term.args.get("negate") else node)
        except _TermError:
            raise
        except ExpressionError as error:
            if isinstance(term, exp.Column | exp.Dot):
                raise _TermError(error) from None
            raise _TermError(in_term(_written(term), error)) from None
        finally:
            self._depth -= 1

    def _all(self, *terms: exp.Expr | None) -> list[Node]:
        return [self.node(term) for term in terms if term is not None]

    def _translate(self, term: exp.Expr) -> Node:
        scope = self._scope
        if (interval := _interval(term)) is not None:
            return interval.elapsed()
        match term:
            case exp.Paren():
                return self.node(term.this)
            case exp.Null():
                return NULL
            case exp.Boolean():
                return constant(bool(term.this))
            case exp.Literal():
                return constant(term.name) if term.is_string else literals.read_number(term.name)
            case exp.Column() | exp.Dot():
                return self._name(term)
            case exp.And():
                return build.all_of(*self._all(*term.flatten()))
            case exp.Or():
                return build.any_of(*self._all(*term.flatten()))
            case exp.Not():
                return build.negate(self.node(term.this))
            case exp.Neg():
                return self._minus(term.this)
            case exp.Add() | exp.Sub() | exp.Mul() | exp.Div() | exp.Mod():
                return self._arithmetic(_ARITHMETIC[type(term)], term.this, term.expression)
            case exp.DPipe():
                parts = self._all(term.this, term.expression)
                return Call("concat", tuple(functions.text(part, scope) for part in parts), "text")
            case exp.Interval() if repeated := _repeated_interval(term):
                return build.arithmetic("*", repeated[0].elapsed(), self.node(repeated[1]))
            case exp.Case():
                return self._case(term)
            case exp.Cast():
                return self._cast(term)
            case exp.Extract():
                return times.extract(term.name, self.node(term.expression), scope)
            case exp.Substring():
                start = term.args.get("start") or exp.Literal.number(1)
                return functions.call("substring", self._all(term.this, start, term.args.get("length")), scope)
            case exp.Trim() if not term.args.get("collation"):
                name = {"LEADING": "ltrim", "TRAILING": "rtrim"}.get(str(term.args.get("position")), "trim")
                return functions.call(name, self._all(term.this, term.expression), scope)
            case exp.Anonymous() if term.name.lower() in past.FORMS:
                first = "".join(map(_written, term.expressions[:1]))
                return past.call(term.name.lower(), self._all(*term.expressions), first, scope)
            case exp.Anonymous():
                return functions.call(term.name, self._all(*term.expressions), scope)
        return self._predicate(term)

    def _predicate(self, term: exp.Expr) -> Node:
        scope = self._scope
        match term:
            case exp.EQ() if isinstance(term.expression, exp.Any):
                return functions.member(scope, self.node(term.expression.this), self.node(term.this))
            case exp.EQ() | exp.NEQ() | exp.LT() | exp.LTE() | exp.GT() | exp.GTE():
                left, right = self._all(term.this, term.expression)
                return build.compare(_COMPARISONS[type(term)], left, right, scope)
            case exp.NullSafeEQ() | exp.NullSafeNEQ():
                left, right = self._all(term.this, term.expression)
                same = build.is_same(left, right, scope)
                return same if isinstance(term, exp.NullSafeEQ) else build.negate(same)
            case exp.Is() if isinstance(term.expression, exp.Null):
                return build.is_null(self.node(term.this))
            case exp.Is() if isinstance(term.expression, exp.Boolean):
                value = self.node(term.this)
                return build.is_true(value if term.expression.this else build.negate(value))
            case exp.Between() if not term.args.get("symmetric"):
                value, low, high = self._all(term.this, term.args["low"], term.args["high"])
                return build.between(value, low, high, scope)
            case exp.In() if term.args.get("field"):
                return functions.member(scope, self.node(term.args["field"]), self.node(term.this))
            case exp.In() if term.expressions:
                value, *options = self._all(term.this, *term.expressions)
                if len(options) == 1 and options[0].type == "list":
                    return functions.member(scope, options[0], value)
                return build.one_of(value, options, scope)
            case exp.Like() | exp.ILike():
                return self._like(term, "")
            case exp.Escape() if isinstance(term.this, exp.Like | exp.ILike) and len(term.expression.name) == 1:
                test = self._like(term.this, term.expression.name)
                return build.negate(test) if term.this.args.get("negate") else test
            case exp.RegexpLike():
                return functions.call("regexp_like", self._all(term.this, term.expression), scope)
        raise ExpressionError("this is not supported in an expression")

    def _like(self, term: exp.Expr, escape: str) -> Node:
        value, pattern = self._all(term.this, term.expression)
        return functions.like(self._scope, value, pattern, escape, ignore_case=isinstance(term, exp.ILike))

    def _name(self, term: exp.Expr) -> Node:
        parts = _parts(term)
        word = parts[0].name.lower() if len(parts) == 1 and not parts[0].quoted else ""
        if word in _BOUNDS:
            return _BOUNDS[word]
        if word in _CHANGE_TIMES and (self._scope.changes_of or word != "changed_at"):
            self._scope.need_changes(word)
            return Field(_CHANGE_TIMES[word], "datetime")
        if word in ("current_date", "current_timestamp", "current_time", "localtimestamp", "sysdate"):
            raise ExpressionError(f"{word} {functions.CLOCK_ADVICE}")
        return self._scope.resolve(tuple(part.name for part in parts))

    def _minus(self, term: exp.Expr) -> Node:
        if isinstance(term, exp.Literal) and not term.is_string:
            return literals.read_number(f"-{term.name}")
        value = self.node(term)
        return build.arithmetic("-", Constant(0, "duration" if value.type == "duration" else "integer"), value)

    def _arithmetic(self, op: str, left: exp.Expr, right: exp.Expr) -> Node:
        if op == "+" and _interval(left) is not None:
            left, right = right, left
        value = self.node(left)
        if op in "+-" and value.type != "duration":
            sign = 1 if op == "+" else -1
            if interval := _interval(right):
                return times.shift(value, interval * sign, self._scope)
            if (repeated := _repeated_interval(right)) and (count := self.node(repeated[1])).type == "integer":
                return times.shift(value, repeated[0] * sign, self._scope, count)
        return build.arithmetic(op, value, self.node(right), self._scope)

    def _case(self, term: exp.Case) -> Node:
        if len(term.args["ifs"]) > MAX_BRANCHES:
            raise ExpressionError(f"a CASE can have {MAX_BRANCHES} branches at most")
        subject = self._all(term.this)
        branches = []
        for branch in term.args["ifs"]:
            if not (branch.this and branch.args.get("true")):
                raise ExpressionError("each WHEN needs a condition, and a value after THEN")
            test, value = self._all(branch.this, branch.args["true"])
            branches.append((build.compare("=", subject[0], test, self._scope) if subject else test, value))
        return build.case(branches, self.node(term.args.get("default") or exp.Null()), self._scope)

    def _cast(self, term: exp.Cast) -> Node:
        named = term.to.sql().partition("(")[0]
        target = next((type for type, names in _TYPES.items() if named in names), None)
        if target is None or term.args.get("format") or term.args.get("default"):
            raise ExpressionError(
                "CAST takes TEXT, INTEGER, DECIMAL, DOUBLE, BOOLEAN, DATE or TIMESTAMP, and no format"
            )
        value = functions.cast(self.node(term.this), target, self._scope)
        if target == "decimal" and (sizes := term.to.expressions):
            places = literals.read_number(sizes[1].name) if len(sizes) > 1 else constant(0)
            return functions.call("round", (value, places), self._scope)
        return value


def _written(term: exp.Expr) -> str:
    return term.sql(normalize_functions=False, unsupported_level=ErrorLevel.IGNORE)


def _parts(term: exp.Expr) -> list[exp.Identifier]:
    if isinstance(term, exp.Identifier) and not _RESERVED.fullmatch(term.name):
        return [term]
    if isinstance(term, exp.Column):
        return [name for part in term.parts for name in _parts(part)]
    if isinstance(term, exp.Dot):
        return _parts(term.this) + _parts(term.expression)
    raise ExpressionError(f"`{shorten(term.sql())}` is not the name of a field")


def _repeated_interval(term: exp.Expr) -> tuple[Interval, exp.Expr] | None:
    """The interval and how often it is taken, in `INTERVAL n DAY` and `n * INTERVAL '1 day'`."""
    term = term.unnest()
    if isinstance(term, exp.Interval) and term.this and term.text("unit"):
        return literals.interval_of(1, literals.unit_named(term.text("unit"))), term.this
    if isinstance(term, exp.Mul):
        for count, other in ((term.this, term.expression), (term.expression, term.this)):
            if interval := _interval(other):
                return interval, count
    return None


def _interval(term: exp.Expr) -> Interval | None:
    """The term's value, if it is a constant interval."""
    match term:
        case exp.Paren():
            return _interval(term.this)
        case exp.Interval() if term.this and (term.this.is_string or term.this.is_number):
            amount = term.this.name if term.this.is_string else str(Decimal(term.this.to_py()))
            if isinstance(term.args.get("unit"), exp.IntervalSpan):
                raise ExpressionError("write an interval with its units, as in INTERVAL '1 day 2 hours'")
            return literals.read_interval(f"{amount} {term.text('unit')}".strip())
        case exp.Neg() if (inner := _interval(term.this)) is not None:
            return inner * -1
        case exp.Add() | exp.Sub() if (last := _interval(term.expression)) and (first := _interval(term.this)):
            return first + last * (1 if isinstance(term, exp.Add) else -1)
    return None
