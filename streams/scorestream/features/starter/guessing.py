"""From samples to the files that `init` and `open` write, and the remarks that go with them."""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from scorestream.connectors.files.reader import named_after
from scorestream.features.definition_tests.cases import cases_beside
from scorestream.features.starter.defaults import defaults_warning
from scorestream.features.starter.draft import Draft, draft_table
from scorestream.features.starter.names import identifier, unused
from scorestream.features.starter.references import add_references
from scorestream.features.starter.sample import Sample
from scorestream.features.starter.saving import write_new
from scorestream.features.starter.writing import doubts


def guess(samples: list[Sample], now: int, date_order: str | None) -> list[Draft]:
    drafts: list[Draft] = []
    for sample in samples:
        name = unused(identifier(sample.name, "record"), [draft.name for draft in drafts])
        drafts.append(draft_table(name, sample, now, date_order))
    add_references(drafts)
    return drafts


def save(config: Path, definitions: str, cases: str) -> str:
    """Says what it wrote. Tests that exist already stay as they are."""
    write_new(config, definitions)
    if (tests := cases_beside(config)).exists():
        return f"Wrote {config}, and left {tests} as it was."
    write_new(tests, cases)
    return f"Wrote {config} and {tests}."


def collections(drafts: list[Draft]) -> dict[str | None, list[str]]:
    """The sampled files, by the `--table` that `collect` needs for them."""
    tables, found = [draft.name for draft in drafts], defaultdict[str | None, list[str]](list)
    for draft in drafts:
        for path in draft.sample.paths:
            is_plain = len(drafts) == 1 or draft.sample.topic or named_after(path, tables) == [draft.name]
            found[None if is_plain else draft.name].append(path)
    return {table: list(dict.fromkeys(paths)) for table, paths in found.items()}


def remarks(drafts: list[Draft]) -> Iterator[str]:
    for sample in (draft.sample for draft in drafts):
        if sample.defaulted:
            yield f"warning: {defaults_warning(sample.origin, sample.defaulted)}"
        if len(sample.paths) > 1:
            yield f"note: {sample.origin} have the same columns, and are read as one table"
    yield from (f"check: {doubt}" for doubt in doubts(drafts))
