"""What is built on scores. Each feature is one folder, and the core finds its parts by their file names.

| File | Has |
|---|---|
| `tables.py` or `tables/` | Its tables in the store |
| `agent.py` | Its Faust agents |
| `routes.py`, `pages.py` | A `router` for the API, and one for the pages, whose templates lie beside it |
| `NAME_command.py` | The `command` for `scorestream NAME` |
| `metrics.py` | A subclass of `Metrics` that declares its metrics, and `samples(snapshot)`, which gives their values |

A scrape that is limited to domains does not call `samples`. Metrics that can be narrowed to domains come from
`domain_samples(snapshot, domains)`, where None stands for all. With `ROLE`, only visitors in that role get either.
"""

from pathlib import Path

FOLDER = Path(__file__).parent


def modules(pattern: str) -> list[str]:
    """The full names of the features' modules that match, such as `agent` or `*_command`. It imports none of them."""
    return [f"{__name__}.{path.parent.name}.{path.stem}" for path in sorted(FOLDER.glob(f"*/{pattern}.py"))]
