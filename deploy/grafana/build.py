"""Writes the dashboards' JSON. From the repository's root: python -m deploy.grafana.build"""

from pathlib import Path

from grafana_foundation_sdk.builders.dashboard import Dashboard, Row
from grafana_foundation_sdk.cog.encoder import JSONEncoder

from deploy.grafana.panels import board, choice, figures, lines, sql_lines, sql_table
from scorestream.features.cleaner.metrics import CleanerMetric
from scorestream.features.controls.metrics import ControlMetric
from scorestream.features.producer_statistics.metrics import ClientMetric
from scorestream.runtime.metrics.names import Metric as M

FOLDER = Path(__file__).with_name("dashboards")


def once(expression: object) -> str:
    """Of the installation: the same series whichever worker leads, also while two do."""
    return f"max without (instance) ({expression})"


def rate(counter: object) -> str:
    return f"rate({counter}[$__rate_interval])"


def pipeline() -> Dashboard:
    steps = M.STEP_DURATION_SECONDS
    slow = f"histogram_quantile(0.95, sum by (agent, le) ({rate(f'{steps}_bucket')}))"
    phase, done = once(M.RECOLLECTION_PHASE), once(M.RECOLLECTION_PROGRESS_RATIO)
    limit = "{{limit}} {{source}}: {{subject}}"
    rows = {
        "Now": [
            figures("Workers", f"count({M.WORKER_INFO})"),
            figures("Blocked agents", f"sum({M.AGENT_BLOCKED})"),
            figures("Tables not being read", "sum(" + once(f'{M.TABLE_STATE}{{state=~"stopped|unreadable"}}') + ")"),
            figures("Dead letters", f"sum({once(M.DEAD_LETTERS)}) or vector(0)"),
            figures("Withheld scores", f"sum({once(M.SCORE_WITHHELD)})"),
            figures("Recollection", f"({phase} == 1) * on () group_left {done}", "{{phase}}", "percentunit"),
        ],
        "Flow": [
            lines(
                "Messages read", f"sum by (agent, topic) ({rate(M.MESSAGES_READ_TOTAL)})", "{{agent}} {{topic}}", "cps"
            ),
            lines("Lag", once(M.TABLE_LAG_MESSAGES), "{{table}}"),
            lines("Age of scores", f"time() - {once(M.SOURCE_SCORED_TIMESTAMP_SECONDS)}", "{{source}}", "s"),
            lines("Versions stored", f"sum by (table) ({rate(M.VERSIONS_STORED_TOTAL)})", "{{table}}", "cps"),
            lines("Messages rejected", f"sum by (table) ({rate(M.MESSAGES_REJECTED_TOTAL)})", "{{table}}", "cps"),
            lines("Steps tried again", f"sum({rate(M.STEP_ERRORS_TOTAL)}) or vector(0)", "errors", "cps"),
        ],
        "Work": [
            lines("Busy time, busiest worker", f"max by (agent) ({rate(f'{steps}_sum')})", "{{agent}}", "percentunit"),
            lines("Step time, 95th percentile", slow, "{{agent}}", "s"),
            lines(
                "Memory", f"process_resident_memory_bytes and on (instance) {M.WORKER_INFO}", "{{instance}}", "bytes"
            ),
        ],
        "Limits and jobs": [
            lines("Use of limits", once(f"{M.LIMIT_USED} / {M.LIMIT_ALLOWED}"), limit, "percentunit"),
            lines("Periods past a limit", once(M.LIMIT_BREACHED_PERIODS), limit),
            lines("Jobs", f"sum by (state) ({once(M.JOBS)})", "{{state}}"),
        ],
        "Controls and the cleaner": [
            lines("Control indicators", f"sum by (outcome) ({once(ControlMetric.CONTROL_INDICATORS)})", "{{outcome}}"),
            lines("Control batches left", once(ControlMetric.CONTROL_PENDING_BATCHES), "{{stage}}"),
            lines("Rows deleted", once(rate(CleanerMetric.CLEANER_DELETED_ROWS_TOTAL)), "{{rule}}", "cps"),
        ],
    }
    return filled(board("pipeline", "Pipeline health"), rows)


def producers() -> Dashboard:
    producer, consumer = "{{id}} to {{topic}} ({{domain}})", "{{group}} from {{topic}}"
    rows = {
        "Producers": [
            lines("Messages", once(rate(ClientMetric.PRODUCER_MESSAGES_TOTAL)), producer, "cps"),
            lines("Bytes", once(rate(ClientMetric.PRODUCER_BYTES_TOTAL)), producer, "Bps"),
            lines("Failed sends", once(rate(ClientMetric.PRODUCER_FAILED_MESSAGES_TOTAL)), producer, "cps"),
            lines("Messages today (UTC)", f"sum by (type) ({once(ClientMetric.PRODUCER_MESSAGES_TOTAL)})", "{{type}}"),
            lines(
                "Bytes today (UTC)", f"sum by (topic) ({once(ClientMetric.PRODUCER_BYTES_TOTAL)})", "{{topic}}", "bytes"
            ),
            lines("Aborted messages", once(rate(ClientMetric.PRODUCER_ABORTED_MESSAGES_TOTAL)), producer, "cps"),
        ],
        "Scorestream's consumers": [
            lines("Messages read", once(rate(ClientMetric.CONSUMER_MESSAGES_TOTAL)), consumer, "cps"),
            lines("Lag", once(ClientMetric.CONSUMER_LAG_MESSAGES), consumer),
            lines("Time to catch up", once(ClientMetric.CONSUMER_CATCH_UP_SECONDS), consumer, "s"),
        ],
    }
    return filled(board("producers", "Producers"), rows)


def indicators() -> Dashboard:
    # Domains come from records. Grafana's quoting alters a double quote, and its macros are expanded inside quotes too,
    # so a domain travels in hexadecimal. The x keeps the value for all records from being empty.
    in_domain = "domain = convert_from(decode(substr(${domain:sqlstring}, 2), 'hex'), 'UTF8')"
    # A quarter or a year may have begun long before the time range. It is drawn where the range begins.
    overlaps = "period_end > $__timeFrom() AND period_start <= $__timeTo()"
    time = "greatest(period_start, $__timeFrom()) AS time"
    chosen = f"indicator = ${{indicator:sqlstring}} AND {in_domain} AND {overlaps}"
    elements = f"breakdown_scores WHERE {chosen} AND breakdown = ${{breakdown:sqlstring}}"
    variables = {
        "indicator": "SELECT DISTINCT title AS __text, indicator AS __value FROM indicator_scores ORDER BY 1",
        "domain": """SELECT coalesce(nullif(domain, ''), 'All records') AS __text,
                       'x' || encode(convert_to(domain, 'UTF8'), 'hex') AS __value
                     FROM indicator_scores WHERE indicator = ${indicator:sqlstring} GROUP BY domain ORDER BY domain""",
        "breakdown": f"SELECT DISTINCT breakdown FROM breakdown_scores WHERE {chosen} ORDER BY 1",
    }
    rows = {
        "Past scores, as restated": [
            sql_lines("Score", f"SELECT {time}, value FROM indicator_scores WHERE {chosen} ORDER BY 1"),
            sql_lines(
                "The ten largest elements",
                f"""WITH cells AS (SELECT period_start, label, value FROM {elements} AND value IS NOT NULL)
                    SELECT {time}, label AS metric, value FROM cells
                    WHERE label IN (SELECT label FROM cells GROUP BY label ORDER BY sum(abs(value)) DESC LIMIT 10)
                    ORDER BY 1""",
            ),
            sql_table(
                "Periods",
                f"""SELECT period, value, unit, status, reason FROM indicator_scores WHERE {chosen}
                    ORDER BY period_start DESC""",
            ),
            sql_table(
                "Elements",
                f"""SELECT period, label, value, status FROM {elements}
                    ORDER BY period_start DESC, value DESC LIMIT 1000""",
            ),
        ],
        "The current period, as scraped, for all records": [
            lines("Score so far", once(f"{M.SCORE}{{indicator=${{indicator:doublequote}}}}"), "{{indicator}}").span(12),
            figures("Every indicator", once(M.SCORE), "{{indicator}}").span(12).height(8),
        ],
    }
    dashboard = board("indicators", "Indicators", "now-30d")
    return filled(dashboard.variables([choice(name, sql) for name, sql in variables.items()]), rows)


def filled(dashboard: Dashboard, rows: dict[str, list]) -> Dashboard:
    for title, panels in rows.items():
        dashboard.with_row(Row(title))
        for panel in panels:
            dashboard.with_panel(panel)
    return dashboard


def files() -> dict[Path, str]:
    encoder = JSONEncoder(sort_keys=True, indent=1)
    boards = (pipeline, producers, indicators)
    return {FOLDER / f"{make.__name__}.json": encoder.encode(make().build()) + "\n" for make in boards}


if __name__ == "__main__":
    for path, text in files().items():
        path.write_text(text)
