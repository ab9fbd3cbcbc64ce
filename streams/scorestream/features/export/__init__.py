"""Writes the scores and each table's history as Parquet, for other tools to read."""
