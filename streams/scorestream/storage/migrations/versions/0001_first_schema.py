"""The first schema."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None


def upgrade() -> None:
    op.create_table(
        "alert_marks",
        sa.Column("rule", sa.Text, nullable=False),
        sa.Column("until", sa.BigInteger, nullable=False),
        sa.PrimaryKeyConstraint("rule", name="pk_alert_marks"),
    )
    op.create_table(
        "alerts",
        sa.Column("id", sa.BigInteger, autoincrement=False, nullable=False),
        sa.Column("at", sa.BigInteger, nullable=False),
        sa.Column("rule", sa.Text, nullable=False),
        sa.Column("kind", sa.Text, nullable=False),
        sa.Column("indicator", sa.Text, nullable=False),
        sa.Column("elements", sa.JSON, nullable=False),
        sa.Column("series", sa.Text),
        sa.Column("domain", sa.Text),
        sa.Column("period", sa.Text, nullable=False),
        sa.Column("start", sa.BigInteger, nullable=False),
        sa.Column("value", sa.Double, nullable=False),
        sa.Column("limit", sa.Double, nullable=False),
        sa.Column("title", sa.Text, nullable=False),
        sa.Column("text", sa.Text, nullable=False),
        sa.Column("channel", sa.Text),
        sa.PrimaryKeyConstraint("id", name="pk_alerts"),
        sa.UniqueConstraint("rule", "kind", "start", name="uq_alerts_rule_kind_start"),
    )
    op.create_table(
        "builds",
        sa.Column("id", sa.Integer, autoincrement=False, nullable=False),
        sa.Column("plan", sa.Text, nullable=False),
        sa.Column("runaway", sa.JSON, nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_builds"),
    )
    op.create_table(
        "claims",
        sa.Column("name", sa.Text, nullable=False),
        sa.Column("until", sa.BigInteger, nullable=False),
        sa.PrimaryKeyConstraint("name", name="pk_claims"),
    )
    op.create_table(
        "cleaner_jobs",
        sa.Column("rule", sa.Text, nullable=False),
        sa.Column("active", sa.Boolean, nullable=False),
        sa.Column("deleted", sa.BigInteger, nullable=False),
        sa.Column("chunks_failed", sa.BigInteger, nullable=False),
        sa.PrimaryKeyConstraint("rule", name="pk_cleaner_jobs"),
    )
    op.create_table(
        "cleaner_runs",
        sa.Column("id", sa.Integer, nullable=False),
        sa.Column("rule", sa.Text, nullable=False),
        sa.Column("terms", sa.Text, nullable=False),
        sa.Column("by_hand", sa.Boolean, nullable=False),
        sa.Column("state", sa.Text, nullable=False),
        sa.Column("began_at", sa.BigInteger, nullable=False),
        sa.Column("alive_at", sa.BigInteger, nullable=False),
        sa.Column("cut", sa.Boolean, nullable=False),
        sa.Column("position", sa.JSON),
        sa.Column("chunks", sa.BigInteger, nullable=False),
        sa.Column("chunks_done", sa.BigInteger, nullable=False),
        sa.Column("chunks_failed", sa.BigInteger, nullable=False),
        sa.Column("deleted", sa.BigInteger, nullable=False),
        sa.Column("spent", sa.BigInteger, nullable=False),
        sa.Column("failure", sa.Text),
        sa.Column("message", sa.Text),
        sa.Column("owner", sa.Text),
        sa.Column("leased_until", sa.BigInteger, nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_cleaner_runs"),
        sqlite_autoincrement=True,
    )
    op.create_index("ix_cleaner_runs_rule", "cleaner_runs", ["rule"])
    op.create_index("ix_cleaner_runs_state", "cleaner_runs", ["state"])
    op.create_table(
        "control_batches",
        sa.Column("id", sa.BigInteger, autoincrement=False, nullable=False),
        sa.Column("run", sa.BigInteger, nullable=False),
        sa.Column("stage", sa.Text, nullable=False),
        sa.Column("queue", sa.Text),
        sa.Column("sent_at", sa.BigInteger),
        sa.Column("data", sa.LargeBinary, nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_control_batches"),
    )
    op.create_table(
        "control_evidence",
        sa.Column("run", sa.BigInteger, nullable=False),
        sa.Column("item", sa.Text, nullable=False),
        sa.Column("template", sa.Text, nullable=False),
        sa.Column("at", sa.BigInteger, nullable=False),
        sa.Column("entity", sa.Text),
        sa.Column("population", sa.BigInteger),
        sa.Column("records", sa.Text),
        sa.Column("problem", sa.Text),
        sa.PrimaryKeyConstraint("run", "item", "template", name="pk_control_evidence"),
    )
    op.create_table(
        "control_indicators",
        sa.Column("item", sa.Text, nullable=False),
        sa.Column("template", sa.Text, nullable=False),
        sa.Column("run", sa.BigInteger),
        sa.Column("outcome", sa.Text),
        sa.Column("value", sa.Double),
        sa.Column("status", sa.Text),
        sa.Column("status_run", sa.BigInteger),
        sa.Column("previous_status", sa.Text),
        sa.Column("scheduled_at", sa.BigInteger),
        sa.PrimaryKeyConstraint("item", "template", name="pk_control_indicators"),
    )
    op.create_table(
        "control_issues",
        sa.Column("id", sa.BigInteger, autoincrement=False, nullable=False),
        sa.Column("item", sa.Text, nullable=False),
        sa.Column("state", sa.Text, nullable=False),
        sa.Column("opened_at", sa.BigInteger, nullable=False),
        sa.Column("failures", sa.Integer, nullable=False),
        sa.Column("template", sa.Text, nullable=False),
        sa.Column("failed_at", sa.BigInteger, nullable=False),
        sa.Column("closed_at", sa.BigInteger),
        sa.Column("closed_by", sa.Text),
        sa.PrimaryKeyConstraint("id", name="pk_control_issues"),
    )
    op.create_index("ix_control_issues_item", "control_issues", ["item"])
    op.create_table(
        "control_items",
        sa.Column("item", sa.Text, nullable=False),
        sa.Column("kind", sa.Text, nullable=False),
        sa.Column("title", sa.Text),
        sa.Column("owner", sa.Text),
        sa.Column("status", sa.Text, nullable=False),
        sa.Column("indicators", sa.Integer, nullable=False),
        sa.Column("failing", sa.Integer, nullable=False),
        sa.Column("errors", sa.Integer, nullable=False),
        sa.Column("issue", sa.BigInteger),
        sa.PrimaryKeyConstraint("item", name="pk_control_items"),
    )
    op.create_table(
        "control_results",
        sa.Column("run", sa.BigInteger, nullable=False),
        sa.Column("item", sa.Text, nullable=False),
        sa.Column("template", sa.Text, nullable=False),
        sa.Column("at", sa.BigInteger, nullable=False),
        sa.Column("outcome", sa.Text, nullable=False),
        sa.Column("value", sa.Double),
        sa.Column("target", sa.Double),
        sa.Column("detail", sa.Text),
        sa.PrimaryKeyConstraint("run", "item", "template", name="pk_control_results"),
    )
    op.create_index("ix_control_results_item", "control_results", ["item"])
    op.create_table(
        "control_runs",
        sa.Column("id", sa.BigInteger, autoincrement=False, nullable=False),
        sa.Column("cause", sa.Text, nullable=False),
        sa.Column("at", sa.BigInteger, nullable=False),
        sa.Column("generation", sa.Integer, nullable=False),
        sa.Column("segment", sa.BigInteger, nullable=False),
        sa.Column("seed", sa.Text, nullable=False),
        sa.Column("indicators", sa.Integer, nullable=False),
        sa.Column("finished_at", sa.BigInteger),
        sa.Column("problem", sa.Text),
        sa.Column("pass", sa.Integer, nullable=False),
        sa.Column("fail", sa.Integer, nullable=False),
        sa.Column("empty", sa.Integer, nullable=False),
        sa.Column("error", sa.Integer, nullable=False),
        sa.Column("tasks", sa.Integer, nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_control_runs"),
    )
    op.create_table(
        "control_tallies",
        sa.Column("item", sa.Text(), nullable=False),
        *(sa.Column(name, sa.Integer(), nullable=False) for name in ("indicators", "failing", "passing", "errors")),
        sa.PrimaryKeyConstraint("item", name="pk_control_tallies"),
    )
    op.create_table(
        "control_tasks",
        sa.Column("id", sa.BigInteger, autoincrement=False, nullable=False),
        sa.Column("item", sa.Text, nullable=False),
        sa.Column("template", sa.Text, nullable=False),
        sa.Column("state", sa.Text, nullable=False),
        sa.Column("owner", sa.Text),
        sa.Column("opened_at", sa.BigInteger, nullable=False),
        sa.Column("due_at", sa.BigInteger, nullable=False),
        sa.Column("instructions", sa.Text),
        sa.Column("completed_at", sa.BigInteger),
        sa.Column("completed_by", sa.Text),
        sa.Column("run", sa.BigInteger),
        sa.Column("subject", sa.Text, nullable=False),
        sa.Column("reminded", sa.Text),
        sa.Column("tried_at", sa.BigInteger),
        sa.PrimaryKeyConstraint("id", name="pk_control_tasks"),
    )
    op.create_index("ix_control_tasks_state", "control_tasks", ["state"])
    op.create_table(
        "counters",
        sa.Column("name", sa.Text, nullable=False),
        sa.Column("value", sa.BigInteger, nullable=False),
        sa.PrimaryKeyConstraint("name", name="pk_counters"),
    )
    op.create_table(
        "entered_scores",
        sa.Column("indicator", sa.Text, nullable=False),
        sa.Column("frequency", sa.Text, nullable=False),
        sa.Column("period", sa.Text, nullable=False),
        sa.Column("domain", sa.Text, nullable=False),
        sa.Column("elements", sa.Text, nullable=False),
        sa.Column("value", sa.Double, nullable=False),
        sa.Column("count", sa.BigInteger, nullable=False),
        sa.Column("entered_at", sa.BigInteger, nullable=False),
        sa.PrimaryKeyConstraint("indicator", "frequency", "period", "domain", "elements", name="pk_entered_scores"),
    )
    op.create_table(
        "erasures",
        sa.Column("table_name", sa.Text, nullable=False),
        sa.Column("fields", sa.Text, nullable=False),
        sa.Column("key", sa.Text, nullable=False),
        sa.Column("digested", sa.Boolean, nullable=False),
        sa.Column("erased_at", sa.BigInteger, nullable=False),
        sa.PrimaryKeyConstraint("table_name", "fields", "key", "digested", name="pk_erasures"),
    )
    op.create_table(
        "floors",
        sa.Column("indicator", sa.Text, nullable=False),
        sa.Column("floor", sa.BigInteger, nullable=False),
        sa.PrimaryKeyConstraint("indicator", name="pk_floors"),
    )
    op.create_table(
        "generations",
        sa.Column("id", sa.Integer, autoincrement=False, nullable=False),
        sa.Column("state", sa.Text, nullable=False),
        sa.Column("cause", sa.Text, nullable=False),
        sa.Column("fingerprint", sa.Text, nullable=False),
        sa.Column("document", sa.Text, nullable=False),
        sa.Column("streams", sa.JSON, nullable=False),
        sa.Column("builds", sa.JSON, nullable=False),
        sa.Column("held", sa.Boolean, nullable=False),
        sa.Column("created_at", sa.BigInteger, nullable=False),
        sa.Column("served_at", sa.BigInteger),
        sa.PrimaryKeyConstraint("id", name="pk_generations"),
    )
    op.create_index("ix_generations_state", "generations", ["state"])
    op.create_table(
        "jobs",
        sa.Column("id", sa.Integer, nullable=False),
        sa.Column("kind", sa.Text, nullable=False),
        sa.Column("name", sa.Text, nullable=False),
        sa.Column("state", sa.Text, nullable=False),
        sa.Column("began_at", sa.BigInteger, nullable=False),
        sa.Column("alive_at", sa.BigInteger, nullable=False),
        sa.Column("generation", sa.Integer),
        sa.Column("inserts", sa.BigInteger, nullable=False),
        sa.Column("updates", sa.BigInteger, nullable=False),
        sa.Column("deletes", sa.BigInteger, nullable=False),
        sa.Column("errors", sa.BigInteger, nullable=False),
        sa.Column("warnings", sa.BigInteger, nullable=False),
        sa.Column("log", sa.LargeBinary, nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_jobs"),
        sqlite_autoincrement=True,
    )
    op.create_index("ix_jobs_state", "jobs", ["state"])
    op.create_table(
        "logs",
        sa.Column("id", sa.Integer, autoincrement=False, nullable=False),
        sa.Column("identity", sa.Text, nullable=False),
        sa.Column("name", sa.Text, nullable=False),
        sa.Column("partition", sa.Integer),
        sa.Column("first_seen", sa.BigInteger, nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_logs"),
        sa.UniqueConstraint("identity", name="uq_logs_identity"),
    )
    op.create_table(
        "outdated_streams",
        sa.Column("table_name", sa.Text, nullable=False),
        sa.Column("cause", sa.Text, nullable=False),
        sa.Column("through", sa.Integer, nullable=False),
        sa.PrimaryKeyConstraint("table_name", "cause", name="pk_outdated_streams"),
    )
    op.create_table(
        "producer_report_positions",
        sa.Column("topic_id", sa.Text, nullable=False),
        sa.Column("partition", sa.Integer, nullable=False),
        sa.Column("next_offset", sa.BigInteger, nullable=False),
        sa.PrimaryKeyConstraint("topic_id", "partition", name="pk_producer_report_positions"),
    )
    op.create_table(
        "producers",
        sa.Column("number", sa.Integer, autoincrement=False, nullable=False),
        sa.Column("role", sa.Text, nullable=False),
        sa.Column("type", sa.Text, nullable=False),
        sa.Column("table_name", sa.Text, nullable=False),
        sa.Column("id", sa.Text, nullable=False),
        sa.Column("topic", sa.Text, nullable=False),
        sa.Column("domain", sa.Text, nullable=False),
        sa.PrimaryKeyConstraint("number", name="pk_producers"),
        sa.UniqueConstraint(
            "role",
            "type",
            "table_name",
            "id",
            "topic",
            "domain",
            name="uq_producers_role_type_table_name_id_topic_domain",
        ),
    )
    op.create_table(
        "reported_indicators",
        sa.Column("indicator", sa.Text, nullable=False),
        sa.Column("generation", sa.Integer, nullable=False),
        sa.Column("basis", sa.Text, nullable=False),
        sa.Column("first", sa.BigInteger, nullable=False),
        sa.Column("final_until", sa.BigInteger, nullable=False),
        sa.Column("read_until", sa.BigInteger, nullable=False),
        sa.Column("collected_at", sa.BigInteger, nullable=False),
        sa.Column("inserts", sa.BigInteger, nullable=False),
        sa.Column("updates", sa.BigInteger, nullable=False),
        sa.Column("deletes", sa.BigInteger, nullable=False),
        sa.Column("title", sa.Text, nullable=False),
        sa.Column("unit", sa.Text),
        sa.Column("frequency", sa.Text, nullable=False),
        sa.PrimaryKeyConstraint("indicator", name="pk_reported_indicators"),
    )
    op.create_table(
        "reported_labels",
        sa.Column("breakdown", sa.Text, nullable=False),
        sa.Column("element", sa.Text, nullable=False),
        sa.Column("label", sa.Text, nullable=False),
        sa.PrimaryKeyConstraint("breakdown", "element", name="pk_reported_labels"),
    )
    op.create_table(
        "reports",
        sa.Column("indicator", sa.Text, nullable=False),
        sa.Column("breakdown", sa.Text, nullable=False),
        sa.Column("second_breakdown", sa.Text, nullable=False),
        sa.Column("domain", sa.Text, nullable=False),
        sa.Column("period_start", sa.BigInteger, nullable=False),
        sa.Column("period_end", sa.BigInteger, nullable=False),
        sa.Column("period", sa.Text, nullable=False),
        sa.Column("status", sa.Text, nullable=False),
        sa.Column("reason", sa.Text),
        sa.Column("digest", sa.Text, nullable=False),
        sa.Column("size", sa.Integer, nullable=False),
        sa.Column("parts", sa.Integer, nullable=False),
        sa.Column("final_at", sa.BigInteger),
        sa.Column("revision", sa.BigInteger, nullable=False),
        sa.Column("cells", sa.Text, nullable=False),
        sa.PrimaryKeyConstraint(
            "indicator", "breakdown", "second_breakdown", "domain", "period_start", name="pk_reports"
        ),
    )
    op.create_index("ix_reports_revision", "reports", ["revision"])
    op.create_table(
        "restatements",
        sa.Column("indicator", sa.Text, nullable=False),
        sa.Column("breakdown", sa.Text, nullable=False),
        sa.Column("second_breakdown", sa.Text, nullable=False),
        sa.Column("domain", sa.Text, nullable=False),
        sa.Column("period_start", sa.BigInteger, nullable=False),
        sa.Column("revision", sa.BigInteger, nullable=False),
        sa.Column("period", sa.Text, nullable=False),
        sa.Column("at", sa.BigInteger, nullable=False),
        sa.Column("cause", sa.Text, nullable=False),
        sa.Column("fingerprint", sa.Text, nullable=False),
        sa.Column("status_before", sa.Text, nullable=False),
        sa.Column("reason_before", sa.Text),
        sa.Column("status", sa.Text, nullable=False),
        sa.Column("changes", sa.LargeBinary, nullable=False),
        sa.PrimaryKeyConstraint(
            "indicator", "breakdown", "second_breakdown", "domain", "period_start", "revision", name="pk_restatements"
        ),
    )
    op.create_index("ix_restatements_at", "restatements", ["at"])
    op.create_table(
        "script_results",
        sa.Column("script", sa.Text, nullable=False),
        sa.Column("id", sa.BigInteger, autoincrement=False, nullable=False),
        sa.Column("folder", sa.Text),
        sa.Column("rows", sa.Integer, nullable=False),
        sa.Column("data", sa.LargeBinary, nullable=False),
        sa.PrimaryKeyConstraint("script", "id", name="pk_script_results"),
    )
    op.create_table(
        "streams",
        sa.Column("id", sa.Integer, autoincrement=False, nullable=False),
        sa.Column("table_name", sa.Text, nullable=False),
        sa.Column("reading", sa.JSON, nullable=False),
        sa.Column("columns", sa.JSON, nullable=False),
        sa.Column("parent", sa.Integer),
        sa.Column("replay", sa.Boolean, nullable=False),
        sa.Column("replay_since", sa.BigInteger),
        sa.Column("settled", sa.Boolean, nullable=False),
        sa.Column("head", sa.BigInteger, nullable=False),
        sa.Column("read_until", sa.BigInteger, nullable=False),
        sa.Column("stopped", sa.Text),
        sa.Column("resumed_at", sa.BigInteger, nullable=False),
        sa.Column("lost", sa.Boolean, nullable=False),
        sa.Column("problem", sa.Text),
        sa.Column("notes", sa.JSON, nullable=False),
        sa.Column("patchy", sa.Boolean, nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_streams"),
    )
    op.create_table(
        "tokens",
        sa.Column("digest", sa.Text, nullable=False),
        sa.Column("name", sa.Text, nullable=False),
        sa.Column("roles", sa.JSON, nullable=False),
        sa.Column("domains", sa.JSON, nullable=False),
        sa.Column("created_at", sa.BigInteger, nullable=False),
        sa.Column("revoked_at", sa.BigInteger),
        sa.PrimaryKeyConstraint("digest", name="pk_tokens"),
    )
    op.create_table(
        "version_floors",
        sa.Column("table_name", sa.Text, nullable=False),
        sa.Column("floor", sa.BigInteger, nullable=False),
        sa.PrimaryKeyConstraint("table_name", name="pk_version_floors"),
    )
    op.create_table(
        "alert_deliveries",
        sa.Column("alert", sa.BigInteger, nullable=False),
        sa.Column("way", sa.Text, nullable=False),
        sa.Column("due", sa.BigInteger),
        sa.Column("tries", sa.Integer, nullable=False),
        sa.Column("problem", sa.Text),
        sa.ForeignKeyConstraint(["alert"], ["alerts.id"], name="fk_alert_deliveries_alert", ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("alert", "way", name="pk_alert_deliveries"),
    )
    op.create_index("ix_alert_deliveries_due", "alert_deliveries", ["due"])
    op.create_table(
        "cleaner_chunks",
        sa.Column("run", sa.Integer, nullable=False),
        sa.Column("number", sa.Integer, nullable=False),
        sa.Column("bounds", sa.JSON, nullable=False),
        sa.Column("state", sa.Text, nullable=False),
        sa.Column("deleted", sa.BigInteger, nullable=False),
        sa.Column("message", sa.Text),
        sa.Column("owner", sa.Text),
        sa.Column("leased_until", sa.BigInteger, nullable=False),
        sa.ForeignKeyConstraint(["run"], ["cleaner_runs.id"], name="fk_cleaner_chunks_run", ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("run", "number", name="pk_cleaner_chunks"),
    )
    op.create_index("ix_cleaner_chunks_state", "cleaner_chunks", ["state"])
    op.create_table(
        "cursors",
        sa.Column("build", sa.Integer, nullable=False),
        sa.Column("shard", sa.Integer, nullable=False),
        sa.Column("segment", sa.BigInteger, nullable=False),
        sa.Column("horizon", sa.Integer, nullable=False),
        sa.Column("read_until", sa.BigInteger, nullable=False),
        sa.Column("halted", sa.Text),
        sa.ForeignKeyConstraint(["build"], ["builds.id"], name="fk_cursors_build", ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("build", "shard", name="pk_cursors"),
    )
    op.create_table(
        "dead_letters",
        sa.Column("table_name", sa.Text, nullable=False),
        sa.Column("log", sa.Integer, nullable=False),
        sa.Column("offset", sa.BigInteger, nullable=False),
        sa.Column("message_time", sa.BigInteger, nullable=False),
        sa.Column("rejected_at", sa.BigInteger, nullable=False),
        sa.Column("cause", sa.Text, nullable=False),
        sa.Column("reason", sa.Text, nullable=False),
        sa.Column("published", sa.Boolean, nullable=False),
        sa.Column("key", sa.LargeBinary),
        sa.Column("headers", sa.JSON),
        sa.Column("value", sa.LargeBinary),
        sa.ForeignKeyConstraint(["log"], ["logs.id"], name="fk_dead_letters_log"),
        sa.PrimaryKeyConstraint("table_name", "log", "offset", name="pk_dead_letters"),
    )
    op.create_index("ix_dead_letters_published", "dead_letters", ["published"])
    op.create_index("ix_dead_letters_table_name_rejected_at", "dead_letters", ["table_name", "rejected_at"])
    op.create_table(
        "dirty",
        sa.Column("build", sa.Integer, nullable=False),
        sa.Column("period", sa.Integer, nullable=False),
        sa.Column("mark", sa.BigInteger, nullable=False),
        sa.ForeignKeyConstraint(["build"], ["builds.id"], name="fk_dirty_build", ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("build", "period", name="pk_dirty"),
    )
    op.create_table(
        "pages",
        sa.Column("id", sa.BigInteger, autoincrement=False, nullable=False),
        sa.Column("build", sa.Integer, nullable=False),
        sa.Column("cut", sa.Text, nullable=False),
        sa.Column("rows", sa.Integer, nullable=False),
        sa.Column("data", sa.LargeBinary, nullable=False),
        sa.ForeignKeyConstraint(["build"], ["builds.id"], name="fk_pages_build", ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("id", name="pk_pages"),
    )
    op.create_index("ix_pages_build_cut_id_rows", "pages", ["build", "cut", "id", "rows"])
    op.create_table(
        "positions",
        sa.Column("stream", sa.Integer, nullable=False),
        sa.Column("log", sa.Integer, nullable=False),
        sa.Column("next_offset", sa.BigInteger, nullable=False),
        sa.Column("end_offset", sa.BigInteger),
        sa.Column("carried", sa.Boolean, nullable=False),
        sa.ForeignKeyConstraint(["log"], ["logs.id"], name="fk_positions_log"),
        sa.ForeignKeyConstraint(["stream"], ["streams.id"], name="fk_positions_stream", ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("stream", "log", name="pk_positions"),
    )
    op.create_table(
        "producer_reports",
        sa.Column("producer", sa.Integer, nullable=False),
        sa.Column("hour", sa.BigInteger, nullable=False),
        sa.Column("process", sa.Text, nullable=False),
        sa.Column("report", sa.LargeBinary, nullable=False),
        sa.ForeignKeyConstraint(["producer"], ["producers.number"], name="fk_producer_reports_producer"),
        sa.PrimaryKeyConstraint("producer", "hour", "process", name="pk_producer_reports"),
    )
    op.create_table(
        "producer_statistics",
        sa.Column("producer", sa.Integer, nullable=False),
        sa.Column("hour", sa.BigInteger, nullable=False),
        sa.Column("messages", sa.BigInteger, nullable=False),
        sa.Column("bytes", sa.BigInteger, nullable=False),
        sa.Column("failed", sa.BigInteger, nullable=False),
        sa.Column("aborted", sa.BigInteger, nullable=False),
        sa.Column("lag", sa.BigInteger),
        sa.Column("catch_up_seconds", sa.Double),
        sa.Column("revision", sa.BigInteger, nullable=False),
        sa.Column("published", sa.Boolean, nullable=False),
        sa.ForeignKeyConstraint(["producer"], ["producers.number"], name="fk_producer_statistics_producer"),
        sa.PrimaryKeyConstraint("producer", "hour", name="pk_producer_statistics"),
    )
    op.create_index("ix_producer_statistics_hour", "producer_statistics", ["hour"])
    op.create_index("ix_producer_statistics_published", "producer_statistics", ["published"])
    op.create_table(
        "rereads",
        sa.Column("id", sa.Integer, nullable=False),
        sa.Column("stream", sa.Integer, nullable=False),
        sa.Column("data", sa.LargeBinary, nullable=False),
        sa.ForeignKeyConstraint(["stream"], ["streams.id"], name="fk_rereads_stream", ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("id", name="pk_rereads"),
    )
    op.create_table(
        "segments",
        sa.Column("stream", sa.Integer, nullable=False),
        sa.Column("number", sa.BigInteger, nullable=False),
        sa.Column("rows", sa.Integer, nullable=False),
        sa.Column("data", sa.LargeBinary, nullable=False),
        sa.ForeignKeyConstraint(["stream"], ["streams.id"], name="fk_segments_stream", ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("stream", "number", name="pk_segments"),
    )
