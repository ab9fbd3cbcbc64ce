"""SQL and encoded queries to one tree, and the tree to Polars."""
