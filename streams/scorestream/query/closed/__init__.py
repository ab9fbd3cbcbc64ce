"""Closed periods: their stored scores, the store as it was at their closing, and what has changed since."""
