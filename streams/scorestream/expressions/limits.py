"""How large an expression or encoded query may be."""

from itertools import islice

from scorestream.expressions.scope import ExpressionError
from scorestream.expressions.tree import Node, walk

MAX_LENGTH = 20_000
MAX_BRACKETS = 16
MAX_DEPTH = 50
MAX_BRANCHES = 200
MAX_TERMS = 20_000


def check_length(text: str) -> None:
    if len(text) > MAX_LENGTH:
        raise ExpressionError(f"it has {len(text):,} characters, and the limit is {MAX_LENGTH:,}")


def too_deep() -> ExpressionError:
    return ExpressionError(
        f"it is nested too deeply: the limits are {MAX_BRACKETS} brackets or CASEs, and {MAX_DEPTH} operations"
    )


def check_size(node: Node) -> Node:
    """BETWEEN, NULLIF and the like repeat their argument, so a short text can stand for a vast tree."""
    if next(islice(walk(node), MAX_TERMS, None), None) is not None:
        raise ExpressionError(f"written out in full it has more than {MAX_TERMS:,} terms")
    return node


def shorten(term: str, most: int = 100) -> str:
    """A term as a message shows it: on one line, and without control characters."""
    shown = "".join(character if character.isprintable() else " " for character in term[:most])
    return shown + "..." if len(term) > most else shown


def in_term(term: str, error: ExpressionError) -> str:
    return f"in `{shorten(term)}`: {shorten(str(error), 400)}"
