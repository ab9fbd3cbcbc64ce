"""What each kind of feed says of a change: its operation, time, log position, table, and old and new rows."""

from scorestream.connectors.formats.envelopes import databases, servicenow
from scorestream.connectors.formats.envelopes.base import Envelope
from scorestream.connectors.formats.envelopes.debezium import DEBEZIUM
from scorestream.connectors.formats.envelopes.declared import declared
from scorestream.connectors.formats.envelopes.plain import PLAIN
from scorestream.connectors.formats.envelopes.salesforce import SALESFORCE
from scorestream.model.definitions.table import Table

ENVELOPES = {
    "plain": PLAIN,
    "debezium": DEBEZIUM,
    "maxwell": databases.MAXWELL,
    "canal": databases.CANAL,
    "goldengate": databases.GOLDENGATE,
    "dms": databases.DMS,
    "cockroach": databases.COCKROACH,
    "salesforce": SALESFORCE,
    "servicenow": servicenow.SERVICENOW,
    "sys_audit": servicenow.SYS_AUDIT,
}


def envelope_of(table: Table) -> Envelope:
    return ENVELOPES[table.envelope] if isinstance(table.envelope, str) else declared(table.envelope)
