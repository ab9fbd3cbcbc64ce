"""The definitions file: its model and its checks."""
