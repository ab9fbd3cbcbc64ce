"""What a field's name suggests that it is for."""

import re
import unicodedata
from collections.abc import Collection, Iterable, Sequence
from functools import lru_cache

COLUMNS_OF_SCORES = ("period", "value", "status")

_LABEL = re.compile(r"\.(name|value|display_value|displayName|login)$")
_FILLER = re.compile(
    "at|on|of|date|time|datetime|timestamp|ts|dt|dttm|utc|gmt|ms|sys|last|ticket|case|issue|incident|record|row"
    "|am|datum|zeit|zuletzt|de|del|le|el|em|il|op|fecha|data|ultima|derniere"
)


@lru_cache(maxsize=1 << 14)
def words(name: str) -> str:
    """`ClosedDate`, `closed_date` and `fields.closed date` give `closed date`; `status.name` gives `status`."""
    own = _LABEL.sub("", name)
    own = own if " " in own.partition(".")[2][:1] or own.endswith(".") else own.rpartition(".")[2]
    plain = "".join(char for char in unicodedata.normalize("NFKD", own) if not unicodedata.combining(char))
    return " ".join(re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", plain).lower()))


def squeezed(name: str) -> str:
    return words(name).replace(" ", "")


def named(patterns: Iterable[str], names: Iterable[str]) -> list[str]:
    """Those whose whole name matches, in the order of the patterns, and then the least nested first."""
    ordered = sorted(names, key=lambda name: _LABEL.sub("", name).count("."))
    return list(dict.fromkeys(n for pattern in patterns for n in ordered if re.fullmatch(pattern, squeezed(n))))


def has_word(pattern: str, name: str) -> bool:
    return re.search(rf"\b({pattern})\b", words(name)) is not None


def extra_words(stems: str, name: str) -> int | None:
    """How many words say more than that the field is the time of one of these events; None if it names none."""
    stem = rf"\b(sys|last|date)*({stems})(at|on|date|time|datetime|timestamp|s?datum)?\b"
    rest, found = re.subn(stem, "", words(name))
    return sum(not _FILLER.fullmatch(word) for word in rest.split()) if found else None


def own_fields(names: Collection[str]) -> list[str]:
    """Without the members of other records that are nested in this one, such as `milestone.closed_at`."""
    parents = [name.rpartition(".")[0] for name in names if squeezed(name) == "id"]
    # The least nested id is the record's own. Zendesk gives a ticket's own times an id too.
    others = tuple(f"{parent}." for parent in sorted(parents, key=len)[1:] if parent != "metric_set")
    return [name for name in names if not _LABEL.sub("", name).startswith(others)]


def singular(table: str) -> str:
    return re.sub(r"(?<=ss)es$|(?<!s)s$", "", re.sub(r"ies$", "y", table))


def identifier(name: str, fallback: str) -> str:
    plain = "".join(char for char in unicodedata.normalize("NFKD", name) if not unicodedata.combining(char))
    return re.sub(r"^[\d_]+", "", re.sub(r"[^a-z0-9]+", "_", plain.lower())).rstrip("_")[:60] or fallback


def unused(name: str, taken: Collection[str]) -> str:
    return next(one for one in (name, *(f"{name}_{n}" for n in range(2, len(taken) + 3))) if one not in taken)


def listed(names: Sequence[str], most: int = 5) -> str:
    more = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(map(repr, names[:most])) + more
