"""Checks `renamed_from` and `dropped`, so that each former name has one fate."""

from scorestream.model.definitions.model import Definitions
from scorestream.model.definitions.problems import CheckReport


def check_renaming(d: Definitions, report: CheckReport) -> None:
    for section, dropped in d.dropped:
        entries, heirs = getattr(d, section), dict[str, str]()
        for name in set(dropped) & entries.keys():
            report.error(f"{name!r} is defined under '{section}', so it cannot be dropped", "dropped", section)
        for name, entry in entries.items():
            own = report.within(section, name, "renamed_from")
            for old in entry.renamed_from:
                if old == name:
                    own.error(f"{old!r} is its present name; give the former one")
                elif old in dropped:
                    own.error(f"{old!r} is dropped too; keep one of the two")
                elif heirs.setdefault(old, name) != name:
                    own.error(f"{heirs[old]!r} is renamed from {old!r} too")
                elif old in entries and entries[old].renamed_from:
                    own.error(f"{old!r} is renamed too; make one rename at a time, and remove its line once it is made")
