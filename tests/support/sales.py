"""Daily totals of one's own choosing, for tests of targets, forecasts and alerts."""

from datetime import date, timedelta
from textwrap import dedent

DEFINITIONS = """
tables:
  sale: {topics: [TOPIC], key: id, updated_at: at, sequence: n, domain: region, fields: {amount: decimal}}
domains: {hierarchy: {paris: emea}, aggregate: world}
sources:
  sold: {table: sale, where: at >= period_start AND at < period_end}
breakdowns:
  shop: {value: shop, labels: {"1": North}}
indicators:
  takings: {source: sold, aggregate: sum, value: amount, direction: maximize, breakdowns: [shop]}
  costs: {source: sold, aggregate: sum, value: amount, direction: minimize}
  sales: {source: sold}
"""


def definitions(more="", topic="sales"):
    return DEFINITIONS.replace("TOPIC", topic) + dedent(more)


def sales(amounts, last="2024-05-31", shop="1", region="paris", n=0):
    """One a day, up to `last`. A higher `n` restates a day's."""
    days = (date.fromisoformat(last) - timedelta(back) for back in reversed(range(len(amounts))))
    return [
        {
            "id": f"{day} {shop} {region}",
            "at": f"{day} 12:00:00",
            "n": n,
            "amount": amount,
            "shop": shop,
            "region": region,
        }
        for day, amount in zip(days, amounts, strict=True)
    ]
