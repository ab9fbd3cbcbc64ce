"""Models the `limits` section, whose settings have both our names and ServiceNow's."""

import re
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, AliasChoices, BeforeValidator, Field, model_validator

from scorestream.model.definitions.values import Model

NO_LIMIT = -1

_PREFIX = "com.snc.pa.dc."
PROFILES = {
    "optimized": {"rows": 1_000_000, "elements": NO_LIMIT, "matrix": NO_LIMIT},
    "classic": {"rows": 50_000, "elements": 10_000, "matrix": 1_000_000},
}
_SECONDS = {"ms": 0.001, "s": 1, "sec": 1, "m": 60, "min": 60, "h": 3600}


def _count(value: object) -> object:
    if not isinstance(value, str):
        return value
    if re.fullmatch(r"\d{1,3}(,\d{3})+", value):
        return value.replace(",", "")
    return NO_LIMIT if value.lower() in ("none", "unlimited") else value


def _limit(value: int) -> int:
    if value < NO_LIMIT:
        raise ValueError("must be a count, or none for no limit")
    return value


def _measured_in(unit: str) -> BeforeValidator:
    def convert(value: object) -> object:
        if isinstance(value, str) and (match := re.fullmatch(rf"(\d+(?:\.\d+)?) ?({'|'.join(_SECONDS)})", value)):
            return float(match[1]) * _SECONDS[match[2]] / _SECONDS[unit]
        return value

    return BeforeValidator(convert)


def _also(ours: str, *theirs: str) -> AliasChoices:
    return AliasChoices(ours, *(prefix + name for name in theirs for prefix in (_PREFIX, "") if prefix + name != ours))


def _both(ours: str, theirs: str) -> AliasChoices:
    """ServiceNow has this property twice: for the classic collector and, under `hsql.`, for the optimized one."""
    return _also(ours, theirs, f"hsql.{theirs}")


Limit = Annotated[int, BeforeValidator(_count), AfterValidator(_limit)]
Count = Annotated[int, Field(ge=0), BeforeValidator(_count)]


class Limits(Model):
    """The first three limits are None where the profile decides: read them through `resolve`."""

    profile: Literal["optimized", "classic"] = "optimized"
    max_rows_per_source: Limit | None = Field(
        None, validation_alias=_both("max_rows_per_source", "max_row_count_indicator_source")
    )
    max_breakdown_elements: Limit | None = Field(
        None, validation_alias=_both("max_breakdown_elements", "max_breakdown_elements_limit")
    )
    max_matrix_elements: Limit | None = Field(
        None, validation_alias=_both("max_matrix_elements", "max_breakdown_elements_level2_limit")
    )
    max_snapshot_records: Count = Field(5000, validation_alias=_also("max_snapshot_records", "max_records"))
    max_errors: Count = Field(500, validation_alias=_also("max_errors", "max_error_count"))
    script_timeout: Annotated[float, Field(gt=0, allow_inf_nan=False), _measured_in("s")] = Field(
        30.0, validation_alias=_also("script_timeout", "script_timeout"), description="seconds a record"
    )
    query_time_limit: Annotated[float, Field(gt=0, allow_inf_nan=False), _measured_in("min")] = Field(
        60.0, validation_alias=_also("query_time_limit", "query_time_limit"), description="minutes"
    )
    nested_collection: bool = Field(True, validation_alias=_also("nested_collection", "nested_collection"))
    flush_snapshot_count: Count | None = Field(
        None, validation_alias=_also("flush_snapshot_count", "flush_snapshot_count")
    )
    use_hashcode_for_distinct: bool | None = Field(
        None, validation_alias=_also("use_hashcode_for_distinct", "use_hashcode_for_distinct")
    )
    batch_score_insert: bool | None = Field(None, validation_alias=_also("batch_score_insert", "batch_score_insert"))
    max_external_elements: Limit | None = Field(
        None, validation_alias=_also("max_external_elements", "max_external_elements")
    )
    keep_scores_for: str | None = Field(None, validation_alias=_also("keep_scores_for", "keep_scores_for.frequency"))
    keep_snapshots_for: str | None = Field(
        None, validation_alias=_also("keep_snapshots_for", "keep_snapshots_for.frequency")
    )
    script_sandbox: bool | None = Field(None, validation_alias=_also("script_sandbox", "script.use.sandbox"))

    @model_validator(mode="before")
    @classmethod
    def _choose_collector(cls, given: Any) -> Any:
        """ServiceNow's `hsql` switch is the profile. Of a property set for both collectors, the profile's holds."""
        if not isinstance(given, dict):
            return given
        given = dict(given)
        if (switch := given.pop(_PREFIX + "hsql", None)) is not None:
            if not (profile := {"true": "optimized", "false": "classic"}.get(str(switch).lower())):
                raise ValueError(f"{_PREFIX}hsql is true or false")
            if given.setdefault("profile", profile) != profile:
                raise ValueError(f"{_PREFIX}hsql chooses the {profile} profile, but 'profile' says otherwise")
        for optimized in [name for name in given if "hsql." in name]:
            if (classic := optimized.replace("hsql.", "")) in given:
                del given[optimized if given.get("profile") == "classic" else classic]
        return given

    def not_needed(self) -> dict[str, str]:
        """The properties that were set but have no effect here, each with the reason."""
        reasons = {
            "flush_snapshot_count": "record lists come from kept versions",
            "use_hashcode_for_distinct": "distinct counts are exact",
            "batch_score_insert": "scores are always written in batches",
            "max_external_elements": "there are no external indicators; load their scores with `scorestream enter`",
            "keep_scores_for": "scores are kept until a rule for `scores` under `cleaner` removes them",
            "keep_snapshots_for": "record lists are kept until a rule for `versions` under `cleaner` removes them",
            "script_sandbox": "jobs have no condition scripts, and your Python scripts run without a sandbox",
        }
        return {name: reason for name, reason in reasons.items() if getattr(self, name) is not None}
