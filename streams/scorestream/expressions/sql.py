"""SQL expressions to the typed tree."""

from scorestream.expressions import limits
from scorestream.expressions.scope import Scope
from scorestream.expressions.tree import Node


def parse_sql(text: str, scope: Scope) -> Node:
    """Raises `ExpressionError`. The result has any type: `build.coerce(node, "boolean")` insists on a condition."""
    from scorestream.expressions import dialect, translate  # sqlglot is slow to import

    limits.check_length(text)
    try:
        return translate.Translator(scope).node(dialect.read(text))
    except RecursionError:
        raise limits.too_deep() from None
