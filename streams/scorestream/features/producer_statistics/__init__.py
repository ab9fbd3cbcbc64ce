"""Hourly counts of the messages and bytes that producers and consumers report."""
