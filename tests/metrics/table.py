"""The table of docs/reference/metrics.md. To rewrite it: python -m tests.metrics.table"""

from importlib import import_module
from pathlib import Path

from scorestream import features
from scorestream.runtime.metrics.names import Metrics

PAGE = Path(__file__).parents[2] / "docs/reference/metrics.md"
HEAD = "| Metric | Type | Labels | Meaning |\n|---|---|---|---|\n"


def every_metric():
    """The core's, and then the features' from Z to A, which puts producers next to scores."""
    modules = ["scorestream.runtime.metrics.names", *reversed(features.modules("metrics"))]
    for name in modules:
        import_module(name)
    lists = sorted(Metrics.__subclasses__(), key=lambda found: modules.index(found.__module__))
    return [metric for found in lists for metric in found]


def current_page():
    """The table ends the page."""
    rows = (
        f"| `{metric}` | {metric.kind} | {', '.join(metric.labels)} | {metric.meaning} |\n" for metric in every_metric()
    )
    return PAGE.read_text().partition(HEAD)[0] + HEAD + "".join(rows)


if __name__ == "__main__":
    PAGE.write_text(current_page())
