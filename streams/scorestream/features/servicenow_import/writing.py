"""A draft as YAML for people to edit. What the export holds reaches it only as quoted text or in a comment."""

import re
from collections import Counter
from collections.abc import Iterator
from decimal import Decimal
from textwrap import indent
from typing import Any

import yaml

from scorestream.features.servicenow_import.draft import Definition, ImportDraft

SECTIONS = ("tables", "sources", "breakdowns", "indicators", "targets", "thresholds", "jobs")


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True

    def text(self, value: str | Decimal) -> yaml.ScalarNode:
        """Definitions read every scalar as text, so numbers and dates need no quotes."""
        text = str(value)
        is_bare = re.fullmatch(r"-?[0-9][0-9.-]*", text)
        tag = self.resolve(yaml.ScalarNode, text, (True, False)) if is_bare else self.DEFAULT_SCALAR_TAG
        return self.represent_scalar(tag, text, None if text.isprintable() else '"')

    def items(self, values: list[Any]) -> yaml.SequenceNode:
        return self.represent_sequence(self.DEFAULT_SEQUENCE_TAG, values, flow_style=True)


_Dumper.add_representer(str, _Dumper.text)
_Dumper.add_representer(Decimal, _Dumper.text)
_Dumper.add_representer(list, _Dumper.items)


def as_yaml(draft: ImportDraft, zone: str) -> str:
    parts = [
        "# Imported from ServiceNow. The end of this file lists what to check and what was left out.\n"
        "# Records are read with their stored values, as XML exports and the Table API give them by default.\n",
        _dumped({"timezone": zone}),
    ]
    for section in SECTIONS:
        definitions = draft.sections[section]
        if definitions:
            parts.append(
                _dumped({"alerts": {section: definitions}} if section == "thresholds" else {section: definitions})
            )
        if section == "breakdowns" and draft.unfinished:
            advice = "# Left out for want of a value. Write one, and add the breakdown to its indicators.\n"
            parts.append(indent(advice + indent(_dumped(draft.unfinished), "# "), "  "))
    return "\n".join([*parts, "".join(f"# {line}\n" for line in account(draft))])


def account(draft: ImportDraft) -> Iterator[str]:
    """Lines that are safe in a comment and on a terminal."""
    if draft.left_out:
        yield "Left out:"
        for remark, times in Counter(draft.left_out).items():
            yield f"- {remark}" + (f" ({times} of them)" if times > 1 else "")
    if draft.to_check:
        yield "To check:"
        yield from (f"- {remark}" for remark in dict.fromkeys(draft.to_check))


def _dumped(data: Definition) -> str:
    return yaml.dump(data, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=10**9)
