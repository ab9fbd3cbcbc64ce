"""The names that a field has upstream, under a table's `renamed`."""

from collections.abc import Mapping


def upstream_names(renamed: Mapping[str, str], field: str) -> list[str]:
    """The names that are read as the field, with its own last. Renaming an object renames the paths through it."""
    others = [name + field.removeprefix(own) for name, own in renamed.items() if f"{field}.".startswith(f"{own}.")]
    return [*others, field]


def field_name(renamed: Mapping[str, str], upstream: str) -> str:
    """The field that an upstream name is read as."""
    for name, own in renamed.items():
        if f"{upstream}.".startswith(f"{name}."):
            return own + upstream.removeprefix(name)
    return upstream
