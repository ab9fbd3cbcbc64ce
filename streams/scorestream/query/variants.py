"""Reads an indicator as if its sources had another frequency or time zone.

A snapshot with such definitions finds no stored deltas that fit, so its scores are computed from the kept versions.
"""

from dataclasses import replace

from pydantic import TypeAdapter, ValidationError

from scorestream.errors import UsageError
from scorestream.model.definitions.alerts import Alerts
from scorestream.model.definitions.model import Definitions, memoized
from scorestream.model.definitions.resolve import components_of, frequency_of, shifts_of, zone_of
from scorestream.model.definitions.values import Frequency, Zone
from scorestream.model.expressions.series import FREQUENCIES
from scorestream.query.snapshot import Snapshot, Variant
from scorestream.storage.generations import document_of
from scorestream.suggest import did_you_mean, known


def varied(
    snapshot: Snapshot, indicator: str, frequency: str | None = None, zone: str | None = None, current: bool = False
) -> Snapshot:
    """The snapshot from which to read the indicator in that way. Raises `UsageError`.

    `frequency` may name a set of shifts. With `current`, closed periods follow later changes like any others.
    """
    return with_variant(
        snapshot, parse_variant(snapshot.definitions, indicator, frequency, zone)._replace(current=current)
    )


def parse_variant(d: Definitions, indicator: str, frequency: str | None, zone: str | None = None) -> Variant:
    """It leaves out what the indicator has anyway. Raises `UsageError`."""
    shifts = None
    known("indicator", indicator, d.indicators)
    if frequency:
        frequency, shifts = _parsed_frequency(d, indicator, frequency)
    if not frequency or (frequency, shifts) == (frequency_of(d, indicator), shifts_of(d, indicator)):
        frequency = shifts = None
    zone = _parsed_zone(zone) if zone and zone != zone_of(d, indicator) else None
    if frequency and (obstacle := obstacle_to(d, indicator, frequency)):
        raise UsageError(f"{indicator!r} cannot be read as {shifts or frequency}: {obstacle}")
    return Variant(frequency, shifts, zone)


def with_variant(snapshot: Snapshot, variant: Variant) -> Snapshot:
    """Unchecked. The snapshot must have no variant yet."""
    if variant == snapshot.variant:
        return snapshot
    generation = replace(snapshot.generation, document=_document(snapshot.definitions, variant._replace(current=False)))
    return snapshot.once(
        variant, lambda: snapshot.derived(variant, generation=generation, variant=variant, unvaried=snapshot)
    )


def obstacle_to(d: Definitions, indicator: str, frequency: str) -> str | None:
    """Why the indicator would not have that frequency, though all of its sources had it."""
    if d.indicators[indicator].manual and (own := frequency_of(d, indicator)) != frequency:
        return f"the scores of {indicator!r} are entered {own}; a series such as 'By year SUM' combines them"
    for part in components_of(d, indicator):
        if obstacle := obstacle_to(d, part.indicator, frequency):
            return obstacle
        try:
            if part.series and part.series.frequency_over(frequency) != frequency:
                return f"the formula of {indicator!r} has the series '{part.series}'"
        except UsageError as error:
            return f"in the formula of {indicator!r}, {error}"
    return None


@memoized
def _document(d: Definitions, variant: Variant) -> str:
    """Targets and thresholds are left out with another frequency, since they were set for the indicator's own."""
    changes: dict[str, object] = {"timezone": variant.zone} if variant.zone else {}
    if variant.frequency:
        changes |= {"frequency": variant.frequency, "shifts": variant.shifts}
        d = d.model_copy(update={"targets": {}, "alerts": Alerts()})
    sources = {name: source.model_copy(update=changes) for name, source in d.sources.items()}
    return document_of(d.model_copy(update={"sources": sources}))


def _parsed_frequency(d: Definitions, indicator: str, word: str) -> tuple[str, str | None]:
    try:
        frequency: str = TypeAdapter(Frequency).validate_python(word)
    except ValidationError:
        if word in d.shifts:
            return "shift", word
        hint = did_you_mean(word, (*FREQUENCIES, *d.shifts)) or f"; use one of: {', '.join(FREQUENCIES)}"
        raise UsageError(f"unknown frequency {word[:60]!r}{hint}") from None
    if frequency != "shift":
        return frequency, None
    if own := shifts_of(d, indicator):
        return frequency, own
    if len(d.shifts) != 1:
        names = f"as the frequency, give one of: {', '.join(d.shifts)}" if d.shifts else "the definitions have none"
        raise UsageError(f"which shifts? {names}")
    return frequency, next(iter(d.shifts))


def _parsed_zone(word: str) -> str:
    try:
        zone: str = TypeAdapter(Zone).validate_python(word[:100])
    except ValidationError as error:
        raise UsageError(str(error.errors()[0]["ctx"]["error"])) from None
    return zone
