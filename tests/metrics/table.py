"""The table of docs/reference/metrics.md. To rewrite it: python -m tests.metrics.table"""

from pathlib import Path

from scorestream.runtime.metrics.names import Metric

PAGE = Path(__file__).parents[2] / "docs/reference/metrics.md"
HEAD = "| Metric | Type | Labels | Meaning |\n|---|---|---|---|\n"


def current_page():
    """The table ends the page."""
    rows = (f"| `{metric}` | {metric.kind} | {', '.join(metric.labels)} | {metric.meaning} |\n" for metric in Metric)
    return PAGE.read_text().partition(HEAD)[0] + HEAD + "".join(rows)


if __name__ == "__main__":
    PAGE.write_text(current_page())
