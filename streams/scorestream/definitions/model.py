"""The definitions file as a whole."""

from datetime import time

from scorestream.definitions.alerts import Alerts
from scorestream.definitions.base import Model
from scorestream.definitions.breakdown import Breakdown
from scorestream.definitions.calendar import Calendar, Shifts
from scorestream.definitions.cleaner import Cleaner
from scorestream.definitions.controls import Controls
from scorestream.definitions.domains import Domains
from scorestream.definitions.indicator import Indicator
from scorestream.definitions.job import Job
from scorestream.definitions.limits import Limits
from scorestream.definitions.script import Script
from scorestream.definitions.source import Source
from scorestream.definitions.table import Table
from scorestream.definitions.target import Target
from scorestream.definitions.values import Month, TimeOfDay, Weekday, Zone

__all__ = ["Breakdown", "Calendar", "Definitions", "Domains", "Indicator", "Limits", "Script", "Source", "Table"]


class Definitions(Model):
    timezone: Zone = "UTC"
    day_starts_at: TimeOfDay = time(0)
    week_starts_on: Weekday = "monday"
    fiscal_year_starts_in: Month = 1
    limits: Limits = Limits()
    tables: dict[str, Table] = {}
    calendars: dict[str, Calendar] = {}
    shifts: dict[str, Shifts] = {}
    scripts: dict[str, Script] = {}
    domains: Domains = Domains()
    sources: dict[str, Source] = {}
    breakdowns: dict[str, Breakdown] = {}
    indicators: dict[str, Indicator] = {}
    jobs: dict[str, Job] = {}
    targets: dict[str, Target] = {}
    alerts: Alerts = Alerts()
    controls: Controls = Controls()
    cleaner: Cleaner = Cleaner()
