"""SQL text to sqlglot's syntax tree, with few reserved words and every function left as it was written."""

from typing import ClassVar

from sqlglot import TokenType, exp, parser, tokens
from sqlglot.errors import ParseError, TokenError
from sqlglot.tokenizer_core import Token

from scorestream.expressions import limits
from scorestream.expressions.scope import ExpressionError

_WORDS = {
    *("AND", "OR", "NOT", "IS", "IN", "BETWEEN", "LIKE", "ILIKE", "RLIKE", "REGEXP", "ESCAPE", "DISTINCT", "FROM"),
    *("CASE", "WHEN", "THEN", "ELSE", "END", "NULL", "TRUE", "FALSE", "AS", "FOR", "ANY", "INTERVAL", "SELECT"),
    *("DATE", "TIMESTAMP", "TIMESTAMPTZ", "DATETIME", "TEXT", "VARCHAR", "STRING", "CHAR", "BOOLEAN", "BOOL"),
    *("INT", "INTEGER", "BIGINT", "SMALLINT", "DECIMAL", "NUMERIC", "FLOAT", "REAL", "DOUBLE", "DOUBLE PRECISION"),
}
_SIGNS = {"==", "::", ">=", "<=", "<>", "!=", "||"}
_OPENING = {TokenType.L_PAREN, TokenType.L_BRACKET, TokenType.L_BRACE}
_CLOSING = {TokenType.R_PAREN, TokenType.R_BRACKET, TokenType.R_BRACE}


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


def read(text: str) -> exp.Expr:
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
        if depth + cases > limits.MAX_BRACKETS:
            raise limits.too_deep()
    if depth:
        raise ExpressionError("its brackets do not match")


def _explain(error: ParseError) -> str:
    place = error.errors[0] if error.errors else {}
    near = limits.shorten(f"{place.get('highlight') or ''}{place.get('end_context') or ''}")
    return f"it cannot be read as SQL at '{near}' (a name with spaces or signs goes in double quotes)"
