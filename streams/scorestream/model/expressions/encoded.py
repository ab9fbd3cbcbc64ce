"""Parses a ServiceNow encoded query to the typed tree."""

import re
from functools import cache
from typing import TYPE_CHECKING

from scorestream.model.expressions import build, terms
from scorestream.model.expressions.scope import ExpressionError, Scope, check_length, check_size, in_term, shorten
from scorestream.model.expressions.tree import Node

if TYPE_CHECKING:
    from lark import Lark, ParseTree

_OPERATOR = "|".join(map(re.escape, sorted(terms.OPERATORS, key=len, reverse=True)))

# Nothing separates a field from its operator, so a name ends where a sign follows, or an operator's capitals follow
# anything but a capital. Sorting, grouping and the end marker select no records. `^^` is a caret in a value.
_GRAMMAR = rf"""
    start: (_AND all (_NQ all)*)?
    all: any (_AND any)*
    any: term (_OR term)*
    term: FIELD OPERATOR VALUE? | UNREADABLE

    _NQ.2: /\^NQ\s*/
    _OR.2: /\^OR(?!DERBY)\s*/
    _AND: /\^(?!(?:OR|NQ)(?![A-Z]))\s*/
    FIELD.2: /(?!ORDERBY|GROUPBY)[\w.]+?(?=[=<>]|!=|(?<![A-Z])(?:{_OPERATOR}))/
    OPERATOR: /{_OPERATOR}/
    VALUE.4: /(?:[^^]|\^\^)+/
    UNREADABLE: /[^^]+/
    NO_EFFECT.3: /\^\s*(?:EQ|(?:ORDERBY|GROUPBY)[\w.]+)?\s*(?=\^|\Z)/
    %ignore NO_EFFECT
"""


@cache
def _parser() -> "Lark":
    from lark import Lark  # slow to import

    return Lark(_GRAMMAR, parser="lalr")


def parse_query(text: str, scope: Scope) -> Node:
    """The query as a condition; an empty one is true. Raises `ExpressionError` for a term that cannot be honoured."""
    return check_size(_condition(_tree(text), scope))


def terms_of(text: str) -> list[tuple[str, str, str]]:
    """The field, operator and value of each term, without their meaning. Raises `ExpressionError`."""
    return [_parts([str(token) for token in term.children]) for term in _tree(text).find_data("term")]


def _tree(text: str) -> "ParseTree":
    from lark import UnexpectedInput

    check_length(text)
    text = f"^{text.strip().removeprefix('^')}"
    if related := re.search(r"\^(?:OR|NQ)?(RLQUERY[^^]*)", text):
        raise ExpressionError(
            f"in `{shorten(related[1])}`: a related-list condition counts another table's records: "
            "give this table a rollup of them, and compare that in `where`"
        )
    try:
        return _parser().parse(text)
    except UnexpectedInput:
        raise ExpressionError("^OR and ^NQ need a term on each side") from None


def _condition(tree: "ParseTree", scope: Scope) -> Node:
    if tree.data == "term":
        return _term([str(token) for token in tree.children], scope)
    parts = [_condition(child, scope) for child in tree.children if not isinstance(child, str)]
    return build.all_of(*parts) if tree.data == "all" or not parts else build.any_of(*parts)


def _term(tokens: list[str], scope: Scope) -> Node:
    name, operator, value = _parts(tokens)
    try:
        return terms.condition(name, operator, value, scope)
    except ExpressionError as error:
        raise ExpressionError(in_term("".join(tokens), error)) from None


def _parts(tokens: list[str]) -> tuple[str, str, str]:
    if len(tokens) == 1:
        error = ExpressionError("a term is a field, an operator and a value, with no spaces between, as in state!=7")
        raise ExpressionError(in_term(tokens[0], error))
    name, operator, *value = tokens
    return name, operator, "".join(value).replace("^^", "^")
