"""Reads scores, the records behind them, and their notes from a snapshot of the store."""
