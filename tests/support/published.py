"""The scores topic, as a consumer that keeps the last value of each key sees it."""

import orjson

from tests.support.kafka import read_all


def last_values(settings):
    """By the key's bytes."""
    last = {message.key(): message.value() for message in read_all(settings, settings.topic("scores"))}
    return {key: orjson.loads(value) for key, value in last.items() if value is not None}


def published(settings):
    """Value and status by indicator, domain, period's name and pairs of breakdown and element (None: Unmatched).

    A withheld breakdown is one entry whose elements are None.
    """
    found = {}
    for report in last_values(settings).values():
        names = report["breakdowns"]
        cells = [((), report["cells"] if names else report["value"])]
        for name in names:
            cells = [
                ((*above, (name, element or None)), below)
                for above, part in cells
                for element, below in (part or {"": None}).items()
            ]
        for cell, value in cells:
            found[report["indicator"], report["domain"], report["period"], cell] = (value, report["status"])
    return found
