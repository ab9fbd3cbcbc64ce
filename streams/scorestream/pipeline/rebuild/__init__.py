"""Builds a new generation of scores beside the served one, and swaps it in."""
