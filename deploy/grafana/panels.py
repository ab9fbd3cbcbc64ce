"""Panels, queries and variables, in the few shapes that the dashboards use."""

from dataclasses import dataclass

from grafana_foundation_sdk.builders import common, dashboard, prometheus, stat, table, timeseries
from grafana_foundation_sdk.cog import builder, variants
from grafana_foundation_sdk.models.common import BigValueColorMode, BigValueTextMode, LegendDisplayMode
from grafana_foundation_sdk.models.dashboard import DataSourceRef, VariableRefresh

METRICS = DataSourceRef("prometheus", "scorestream-metrics")
SCORES = DataSourceRef("grafana-postgresql-datasource", "scorestream-scores")


@dataclass
class Sql(variants.Dataquery, builder.Builder[variants.Dataquery]):
    """The SDK has no query for PostgreSQL."""

    text: str
    form: str

    def build(self) -> "Sql":
        return self

    def to_json(self) -> dict[str, object]:
        sql = " ".join(self.text.split())
        return {"refId": "A", "editorMode": "code", "rawQuery": True, "format": self.form, "rawSql": sql}


def board(uid: str, title: str, since: str = "now-6h") -> dashboard.Dashboard:
    return dashboard.Dashboard(title).uid(f"scorestream-{uid}").tags(["scorestream"]).time(since, "now").refresh("1m")


def lines(title: str, expression: str, legend: str, unit: str = "short") -> timeseries.Panel:
    query = prometheus.Dataquery().ref_id("A").expr(expression).legend_format(legend).range()
    return _chart(title).datasource(METRICS).with_target(query).unit(unit).span(8)


def figures(title: str, expression: str, legend: str = "", unit: str = "short") -> stat.Panel:
    query = prometheus.Dataquery().ref_id("A").expr(expression).legend_format(legend).instant()
    panel = stat.Panel().title(title).datasource(METRICS).with_target(query).unit(unit).span(4).height(4)
    panel.reduce_options(common.ReduceDataOptions().calcs(["lastNotNull"])).color_mode(BigValueColorMode.NONE)
    return panel.text_mode(BigValueTextMode.VALUE_AND_NAME if legend else BigValueTextMode.VALUE)


def sql_lines(title: str, sql: str) -> timeseries.Panel:
    return _chart(title).datasource(SCORES).with_target(Sql(sql, "time_series")).span(12)


def sql_table(title: str, sql: str) -> table.Panel:
    return table.Panel().title(title).datasource(SCORES).with_target(Sql(sql, "table")).span(12).height(8)


def choice(name: str, sql: str) -> dashboard.QueryVariable:
    variable = dashboard.QueryVariable(name).label(name.capitalize()).datasource(SCORES).query(" ".join(sql.split()))
    return variable.refresh(VariableRefresh.ON_TIME_RANGE_CHANGED).allow_custom_value(False)


def _chart(title: str) -> timeseries.Panel:
    legend = common.VizLegendOptions().show_legend(True).display_mode(LegendDisplayMode.LIST)
    return timeseries.Panel().title(title).legend(legend).height(8)
