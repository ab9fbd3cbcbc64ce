"""Writes new definitions and their first tests, and never overwrites a file."""

from pathlib import Path

from scorestream.errors import ScorestreamError


def refuse_existing(path: Path) -> None:
    if path.exists() or path.is_symlink():
        raise ScorestreamError(f"{path} exists and is left as it is; name another file with --config")


def write_new(path: Path, text: str) -> None:
    try:
        with path.open("x", encoding="utf-8") as file:
            file.write(text)
    except OSError as error:
        raise ScorestreamError(f"cannot write {path}: {error.strerror}") from None
