"""What a sample shows about a feed's settings."""

from collections.abc import Collection, Iterator, Sequence

from scorestream.features.starter.sample import defaulted_fields, latest_messages
from scorestream.logs import printable
from scorestream.model.definitions.model import Definitions
from scorestream.model.definitions.resolve import used_columns
from scorestream.settings import Settings

_MOST_NAMED = 5


def defaults_warning(origin: str, fields: Sequence[str]) -> str:
    named = ", ".join(map(repr, fields[:_MOST_NAMED]))
    if len(fields) > _MOST_NAMED:
        named += f" and {len(fields) - _MOST_NAMED} more"
    return printable(
        f"{origin}: Kafka Connect sends the column's default in place of a null in {named}, unless the connector has "
        "value.converter.replace.null.with.default=false. The messages that were read do not show whether it has"
    )


def topic_warnings(settings: Settings, definitions: Definitions, readable: Collection[str]) -> Iterator[str]:
    """About the fields that the definitions use, from the latest messages of the `readable` topics."""
    used: dict[str, set[str]] = {}
    for name, table in definitions.tables.items():
        columns = used_columns(definitions, name)
        for topic in table.topics:
            if topic in readable:
                names = used.setdefault(topic, set())
                names.update(columns, (upstream for upstream, field in table.renamed.items() if field in columns))
    for topic, names in used.items():
        if fields := [name for name in defaulted_fields(latest_messages(settings, topic)) if name in names]:
            yield defaults_warning(f"topic {topic}", fields)
