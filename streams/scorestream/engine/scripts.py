"""Lets expressions call scripts, while the engine stays pure: their results come in as columns."""

from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache

import polars as pl

from scorestream.engine.history import lacks
from scorestream.engine.versions import AT, INPUT, KEY, OFFSET
from scorestream.model.expressions.evaluate import to_polars
from scorestream.model.expressions.tree import Call, Constant, Field, Node, fields, walk

RESULT = "::result"
FAILED = "::failed"

# Takes a script's name, a frame of its arguments in order, and one that says whose they are (KEY, AT, INPUT, OFFSET).
# Gives RESULT and FAILED, row for row.
# The same arguments must give the same result for ever, or a retraction would not take back what was added.
RunScript = Callable[[str, pl.DataFrame, pl.DataFrame], pl.DataFrame]


def script_calls(*nodes: Node) -> set[Call]:
    return {part for node in nodes for part in walk(node) if isinstance(part, Call) and part.op == "script"}


def script_names(*nodes: Node) -> set[str]:
    return set(map(_name, script_calls(*nodes)))


@lru_cache(maxsize=4096)
def compiled(node: Node) -> pl.Expr:
    """The expression, reading each script's result from the column that `with_results` adds. Texts may be coded."""
    return to_polars(_substituted(node))


def with_results(frame: pl.DataFrame, calls: set[Call], run: RunScript) -> pl.DataFrame:
    """Adds the results that the frame lacks. A record for which a script failed is skipped.

    A version for which one of its fields was not kept has no result, and stays so that its periods are withheld.
    """
    for call in sorted(calls, key=_name):
        if (column := _result(call).column) not in frame.columns:
            unsure = frame.select(lacks(field.name for field in fields(call))).to_series()
            known = frame.filter(~unsure)
            arguments = known.select([compiled(argument) for argument in call.args[1:]] or pl.repeat(0, pl.len()))
            outcome = run(_name(call), arguments, known.select(pl.col(KEY).cast(pl.String), AT, INPUT, OFFSET))
            known = known.with_columns(outcome[RESULT].alias(column)).filter(~outcome[FAILED])
            frame = pl.concat([known, frame.filter(unsure)], how="diagonal")
    return frame


def _name(call: Call) -> str:
    name = call.args[0]
    return str(name.value) if isinstance(name, Constant) else ""


def _result(call: Call) -> Field:
    return Field(f"::script::{_name(call)}", call.type)


def _substituted(node: Node) -> Node:
    if isinstance(node, Field) and node.type == "text":
        return Call("widen", (node,), "text")
    if not isinstance(node, Call) or _reads_codes(node):
        return node
    return _result(node) if node.op == "script" else replace(node, args=tuple(map(_substituted, node.args)))


def _reads_codes(call: Call) -> bool:
    """Whether it works on a coded field as it is, which is much quicker than on its texts."""
    shape = (call.op, *map(type, call.args))
    return shape in (("=", Field, Constant), ("<>", Field, Constant), ("is_null", Field))
