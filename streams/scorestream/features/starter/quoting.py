"""Users' names and values, written so that they stay text in SQL and YAML."""

import json
import re
from collections.abc import Iterable

from sqlglot import Tokenizer

_PLAIN = re.compile(r"(?!(true|false|null|yes|no|on|off)$)[a-z_][\w.-]*( [\w.<>=(),-]+)*", re.ASCII | re.IGNORECASE)
_SQL_WORDS = {"PERIOD_START", "PERIOD_END", "AS_OF", "CHANGED_AT", "PREVIOUS_CHANGED_AT", *Tokenizer.KEYWORDS}


def sql_name(name: str) -> str:
    is_bare = re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII) and name.upper() not in _SQL_WORDS
    return name if is_bare else '"' + name.replace('"', '""') + '"'


def sql_text(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


def scalar(text: str, *, alone: bool = False) -> str:
    """`alone` is outside brackets and braces, where a comma needs no quotes."""
    if _PLAIN.fullmatch(text) and (alone or "," not in text):
        return text
    if not text.isprintable():
        return json.dumps(text)
    return f"'{text}'" if "'" not in text else json.dumps(text, ensure_ascii=False)


def sequence(texts: Iterable[str]) -> str:
    return f"[{', '.join(map(scalar, texts))}]"


def one_or_more(texts: tuple[str, ...]) -> str:
    return sequence(texts) if len(texts) > 1 else scalar(texts[0])


def comment(text: str) -> str:
    return "# " + "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)
