"""Collection jobs, and the time zone in which they cut days."""

from collections import defaultdict
from datetime import UTC, datetime
from zoneinfo import ZoneInfo, available_timezones

from scorestream.features.servicenow_import.breakdowns import Breakdowns
from scorestream.features.servicenow_import.draft import Definition, ImportDraft, LeftOut, decoded
from scorestream.features.servicenow_import.export import XmlRecord
from scorestream.features.servicenow_import.indicators import iso_date

_COLLECT = {"": "both", "scores": "scores", "scores_text": "both", "text": "text_index"}
_INTERVALS = {"days": "daily", "weeks": "weekly", "months": "monthly"}
_DAYS = {"daily": (1, 1), "weekly": (7, 7), "monthly": (28, 31)}  # the fewest and the most in a period


def timezone_of(draft: ImportDraft) -> str:
    zones = sorted({job["run_as_tz"] for job in draft.export.all("sysauto_pa") if job["active"] != "false"} - {""})
    if len(zones) == 1 and zones[0] in available_timezones():
        return zones[0]
    found = f"the jobs name {', '.join(map(repr, zones))}" if zones else "the export names none"
    draft.note("timezone", f"{found}, so days are cut in UTC; set the zone that your scores were collected in")
    return "UTC"


def add_jobs(draft: ImportDraft, breakdowns: Breakdowns, zone: str) -> None:
    """A job of ours has one range in periods and one list of exclusions, so one of ServiceNow's may become several."""
    for job in draft.export.all("sysauto_pa"):
        links = draft.export.pointing("pa_job_indicators", "job", job.id)
        with draft.trying(job, *links, *(part for link in links for part in _exclusions(draft, link))):
            draft.admit(job)
            if job["conditional"] == "true":
                raise LeftOut("it runs on a condition, which is JavaScript")
            schedule, collect = _schedule(job, zone), decoded(job, "collect", _COLLECT)
            groups = defaultdict(list)
            for link in links:
                with draft.trying(link):
                    name, frequency, excluded = _collected(draft, breakdowns, link)
                    groups[frequency, excluded].append(name)
            if not groups:
                raise LeftOut(f"it has no indicator {'that is carried over' if links else 'in the export'}")
            for (frequency, excluded), names in groups.items():
                definition = {"schedule": schedule, **_range(draft, job, frequency), "collect": collect}
                definition |= {"indicators": sorted(set(names)), "exclude_breakdowns": list(excluded)}
                draft.add("jobs", job, definition, f"{job.name[:50]} {frequency}" if len(groups) > 1 else None)


def _collected(draft: ImportDraft, breakdowns: Breakdowns, link: XmlRecord) -> tuple[str, str, tuple[str, ...]]:
    """The indicator, its frequency, and the breakdowns that the job skips."""
    draft.admit(link)
    name = draft.name_of("pa_indicators", link["indicator"], link.label("indicator"))
    definition = draft.sections["indicators"][name]
    if "source" not in definition:
        raise LeftOut("only automated indicators are collected")
    if link["collect_indicator"] == "false":
        raise LeftOut("it collects breakdowns without the overall score")
    skipped = set()
    if decoded(link, "collect", {"": "all", "1": "all", "2": "some"}) == "some":
        for exclusion in _exclusions(draft, link):
            with draft.trying(exclusion):
                skipped.add(breakdowns.among(definition.get("breakdowns", []), exclusion["breakdown"]))
    return name, draft.sections["sources"][definition["source"]]["frequency"], tuple(sorted(skipped))


def _schedule(job: XmlRecord, zone: str) -> str | None:
    days = {
        "daily": "* * *",
        "weekly": f"* * {job['run_dayofweek'].replace('7', '0')}",
        "monthly": f"{job['run_dayofmonth']} * *",
    }
    if job["run_type"] == "on_demand":
        return None
    if job["run_type"] == "once":
        raise LeftOut("it was to run once, and past periods are scored here without a job")
    if job["run_type"] not in days:
        raise LeftOut(f"its schedule {job['run_type']!r} has no form in cron")
    try:  # a time of day is stored as that time on the first day of 1970, in UTC
        stored = datetime.fromisoformat(job["run_time"] or "1970-01-01")
        at = stored.replace(tzinfo=UTC).astimezone(ZoneInfo(zone))
    except (ValueError, OverflowError):
        raise LeftOut(f"its run_time {job['run_time']!r} is not a time") from None
    return f"{at.minute} {at.hour} {days[job['run_type']]}"


def _range(draft: ImportDraft, job: XmlRecord, frequency: str) -> Definition:
    if decoded(job, "score_operator", {"fixed": "fixed", "relative": "relative"}) == "fixed":
        dates = {edge: iso_date(job[f"score_fixed_{edge}"]) for edge in ("start", "end")}
        if not all(dates.values()):
            raise LeftOut("its fixed range lacks a date")
        return dates
    definition = {}
    for edge in ("start", "end"):
        field = f"score_relative_{edge}"
        interval = decoded(job, f"{field}_interval", _INTERVALS)
        if not job[field].isdecimal() or len(job[field]) > 6:
            raise LeftOut(f"its {field} {job[field]!r} is not a count")
        count = int(job[field])
        if interval != frequency:
            (fewest, most), (shortest, longest) = _DAYS[interval], _DAYS[frequency]
            count = -(-count * most // shortest) if edge == "start" else count * fewest // longest
            draft.note(job, "its range is widened to whole periods of each indicator, which changes no score")
        definition[f"relative_{edge}"] = count
    return definition


def _exclusions(draft: ImportDraft, link: XmlRecord) -> list[XmlRecord]:
    return draft.export.pointing("pa_job_indicator_breakdown_ex", "job_indicator", link.id)
