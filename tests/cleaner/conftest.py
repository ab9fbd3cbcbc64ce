import json
from datetime import UTC, datetime, timedelta
from textwrap import dedent, indent

import pytest
import sqlalchemy as sa

from scorestream.errors import ScorestreamError
from scorestream.features.cleaner import foreground
from tests.support.desk import Desk

NOW = datetime(2024, 6, 1, tzinfo=UTC)


class Shop:
    """A user's database, and a store whose rules clean it."""

    def __init__(self, desk, url):
        self.desk, self.url = desk, url
        self.postgres = url.startswith("postgresql")
        self.engine = sa.create_engine(url.replace("postgresql:", "postgresql+psycopg:"))

    def sql(self, *statements):
        with self.engine.begin() as connection:
            for statement in statements:
                result = connection.execute(sa.text(statement))
            return sorted(row[0] for row in result) if result.returns_rows else None

    def orders(self, count):
        """Order n is n days old, and closed if n is even."""
        rows = ", ".join(
            f"({n}, '{NOW - timedelta(n):%Y-%m-%d %H:%M:%S}', '{'open' if n % 2 else 'closed'}', {n * 1.5})"
            for n in range(count)
        )
        self.sql(
            "CREATE TABLE orders (id integer PRIMARY KEY, made timestamp, state text, total numeric)",
            f"INSERT INTO orders VALUES {rows}",
        )

    def ids(self, table="orders"):
        return self.sql(f"SELECT id FROM {table}")

    def rule(self, settings="", **given):
        rule = {"database": "shop", "table": "orders", "match": "made", "age": "10 days"} | given
        self.desk.define(
            "tables: {ticket: {key: id}}\ncleaner:\n  databases: {shop: {url_env: SHOP_URL}}\n"
            + indent(dedent(settings), "  ")
            + f"\n  rules: {json.dumps({'old': rule})}"
        )

    def clean(self):
        return foreground.clean(self.desk.store, self.desk.definitions, self.desk.clock)[-1]

    def count(self):
        counted = foreground.count(self.desk.store, self.desk.definitions, self.desk.clock)
        if counted.errors:
            raise ScorestreamError(counted.failure)
        return counted.counts["old"]


@pytest.fixture(params=["sqlite", "postgresql"])
def shop(request, tmp_path, monkeypatch):
    """On PostgreSQL, the store is there too."""
    url, store = f"sqlite:///{tmp_path}/shop.db", None
    if request.param == "postgresql":
        url = store = request.getfixturevalue("postgres_url")
    monkeypatch.setenv("SHOP_URL", url)
    with Desk(tmp_path, "tables: {ticket: {key: id}}", store) as desk:
        shop = Shop(desk, url)
        yield shop
        shop.engine.dispose()
