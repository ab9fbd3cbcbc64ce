"""Materializing: stores the scores as reports, and audits each change to a final period."""
