"""Parses SQL, encoded queries and formulas to one typed tree, and evaluates that tree with Polars."""
