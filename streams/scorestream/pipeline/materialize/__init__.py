"""Scores as reports: collected into the store, audited, and published to the scores topic."""
