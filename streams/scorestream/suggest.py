"""Near-match hints for names that users mistype."""

from collections.abc import Collection, Iterable
from difflib import get_close_matches

from scorestream.errors import UsageError


def closest(name: str, known: Iterable[str], cutoff: float = 0.6) -> str | None:
    """The known name that is most like this one, in any case, if it is at least `cutoff` alike."""
    by_folded = {candidate.casefold(): candidate for candidate in known}
    close = get_close_matches(name.casefold(), by_folded, n=1, cutoff=cutoff)
    return by_folded[close[0]] if close else None


def did_you_mean(name: str, known: Iterable[str]) -> str:
    """A clause to append to a message, or nothing if no known name is close."""
    return f"; did you mean '{meant}'?" if (meant := closest(name, known)) else ""


def known(kind: str, name: str, names: Collection[str]) -> str:
    """The name, if it is one of them. Otherwise a `UsageError` with a hint."""
    if name not in names:
        raise UsageError(f"there is no {kind} {name!r}{did_you_mean(name, names)}")
    return name


def search_words(typed: str) -> list[str]:
    return typed.replace(",", " ").split()


def is_found(typed: str, *texts: object) -> bool:
    """Whether each typed word is a part of one of the texts, in any case."""
    whole = " ".join(str(text) for text in texts if text).casefold()
    return all(word in whole for word in search_words(typed.casefold()))
