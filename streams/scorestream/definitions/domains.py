"""Domains: the tenants or units that records belong to."""

from scorestream.definitions.base import Model


class Domains(Model):
    hierarchy: dict[str, str | None] = {}  # child: parent
    aggregate: str | None = None  # the name of the domain that holds all others
