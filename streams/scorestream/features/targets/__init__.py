"""Targets for scores, and forecasts of them."""
