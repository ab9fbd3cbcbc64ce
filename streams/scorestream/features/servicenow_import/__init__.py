"""Definitions for people who come from ServiceNow: ready-made packs, and the import of exported ones."""
