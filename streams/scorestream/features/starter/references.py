"""Guessing which fields hold the keys of another table's records, by their names and their values."""

import re
from collections.abc import Iterator

import polars as pl

from scorestream.features.starter.draft import Draft
from scorestream.features.starter.names import has_word, identifier, listed, named, singular, squeezed, unused
from scorestream.features.starter.quoting import sql_name
from scorestream.features.starter.sources import Source, within_period

_ID = "(id|uuid|key|number|no|nr|code|ref)"
_LABELS = ("name|title|label", ".*name")


def add_references(drafts: list[Draft]) -> None:
    """Also gives each table a breakdown by the records that it refers to."""
    own = {draft.name: list(draft.breakdowns) for draft in drafts}
    for child in drafts:
        found = [(*link, parent) for parent in drafts if parent is not child for link in _links(child, parent)]
        for _, fields, share, parent in sorted(found, key=lambda link: link[0], reverse=True):
            if all(fields != taken for _, taken in child.references.values()):
                _add(child, fields, parent, own[parent.name])
                if share < 0.9 and _is_complete(parent):
                    child.doubts.append(f"only {share:.0%} of the values of {listed(fields)} are keys of {parent.name}")
    referred = {table for draft in drafts for table, _ in draft.references.values()}
    for draft in drafts:
        # It only describes the records of another, and a count of its own would say little.
        if draft.name in referred and len(draft.sources) == 1 and not draft.references:
            draft.sources, draft.breakdowns = [], []
            draft.doubts = [doubt for doubt in draft.doubts if not doubt.startswith("no time says")]


def _links(child: Draft, parent: Draft) -> Iterator[tuple[tuple[bool, float], tuple[str, ...], float]]:
    """The merit of each, its fields, and the share of their values that are the parent's keys."""
    key, cells = parent.key.fields, child.typing.cells
    if len(key) > 1:
        fields = tuple(name for part in key for name in named([re.escape(squeezed(part))], child.typing.own)[:1])
        if len(fields) == len(key) and fields != child.key.fields and (share := _share(cells, fields, parent)) >= 0.5:
            yield (True, share), fields, share
        return
    nouns = {
        re.sub(r"\d", "", singular(name).replace("_", "")) for name in (parent.name, parent.name.rpartition("_")[2])
    }
    noun, theirs = "|".join(filter(None, nouns)) or parent.name, squeezed(key[0])
    for name in cells.columns:
        if name.startswith(("::", "__")) or child.fields.get(name, "text") not in ("text", "integer", "decimal"):
            continue
        whole = identifier(name, "").replace("_", "")
        is_named = bool(re.fullmatch(rf".*({noun})s?{_ID}?|{_ID}({noun})", whole))
        if (name,) == child.key.fields and not is_named:
            continue
        is_named |= whole == theirs and not re.fullmatch(f"(sys)?{_ID}", theirs)
        # Small numbers are among any table's keys by chance.
        if not is_named and not cells[name].str.contains(r"^\S*(\d\S*[A-Za-z]|[A-Za-z]\S*\d)|^\d{7}").all():
            continue
        share = _share(cells, (name,), parent)
        if share >= (0.9 if not is_named else 0.5 if _is_complete(parent) else 0.01):
            yield (is_named, share), (name,), share


def _is_complete(parent: Draft) -> bool:
    """Whether the sample has all of its keys. A topic may have lost its oldest."""
    return parent.sample.is_whole and bool(parent.sample.paths)


def _share(cells: pl.DataFrame, fields: tuple[str, ...], parent: Draft) -> float:
    ours, theirs = (
        _keys(*side).drop_nulls().unique() for side in ((cells, fields), (parent.typing.cells, parent.key.fields))
    )
    return int(ours.is_in(theirs.implode()).sum()) / max(len(ours), 1)


def _keys(cells: pl.DataFrame, fields: tuple[str, ...]) -> pl.Series:
    """A data frame writes 7 as 7.0 in a column that has gaps."""
    parts = (pl.col(name).str.replace(r"^(\d+)\.0$", "$1") for name in fields)
    return cells.select(pl.concat_str(parts, separator="\x1f")).to_series()


def _add(child: Draft, fields: tuple[str, ...], parent: Draft, breakdowns: list[str]) -> None:
    stem = re.sub(rf"_{_ID}$|^{_ID}_", "", identifier(re.sub(r"(?<=[a-z])(?=[A-Z])", "_", fields[0]), ""))
    name = stem if len(fields) == 1 and stem else singular(parent.name)
    taken = {*child.references, *(column.partition(".")[0].lower() for column in child.typing.cells.columns)}
    name = unused(f"{name}_record" if name in taken else name, taken)
    child.references[name] = (parent.name, fields)
    for ours, theirs in zip(fields, parent.key.fields, strict=True):
        if (
            child.typing.cells[ours].str.contains(r"^\d+\.0$").any()
            and parent.typing.cells[theirs].str.contains(r"^\d{1,18}$").all()
        ):
            parent.fields[theirs] = "integer"
        child.fields[ours] = parent.fields.get(theirs, "text")
    label = [one for one in named(_LABELS, parent.typing.own) if parent.typing.cells[one].n_unique() <= 100]
    if fields[0] in child.breakdowns and label:
        child.breakdowns[child.breakdowns.index(fields[0])] = f"{name}.{label[0]}"
    else:
        child.breakdowns += [f"{name}.{path}" for path in breakdowns if not has_word(_ID, path)][:1]
    # An order's lines have no time of their own, and are new when the order is.
    is_undated = not (child.times.created_at or child.times.updated_at or child.sample.has_changes)
    if is_undated and parent.times.created_at and set(fields) < set(child.key.fields) and len(child.sources) == 1:
        where = within_period(f"{sql_name(name)}.{sql_name(parent.times.created_at)}")
        child.sources.append(Source("new", where, f"created with their {name}"))
