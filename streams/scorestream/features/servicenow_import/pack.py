"""Ready-made definitions, one YAML file each in `packs/`."""

from importlib.resources import files

from scorestream.errors import UsageError


def pack_text(name: str) -> str:
    packs = {file.name.removesuffix(".yaml"): file for file in files(__package__).joinpath("packs").iterdir()}
    if name not in packs:
        raise UsageError(f"unknown pack {name!r}; the packs are: {', '.join(sorted(packs))}")
    return packs[name].read_text(encoding="utf-8")
