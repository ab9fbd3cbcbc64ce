"""Ready-made definitions, each a YAML file in `packs/` with its tests beside it."""

from importlib.resources import files

from scorestream.errors import UsageError


def pack_text(name: str, suffix: str = ".yaml") -> str:
    folder = files(__package__).joinpath("packs")
    packs = {file.name.partition(".")[0] for file in folder.iterdir()}
    if name not in packs:
        raise UsageError(f"unknown pack {name!r}; the packs are: {', '.join(sorted(packs))}")
    return folder.joinpath(name + suffix).read_text(encoding="utf-8")
