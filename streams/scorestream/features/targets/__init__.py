"""Targets say what a score should be, and forecasts say what it is likely to be.

`targets` compares scores with their targets. `forecasts` continues scores by the methods in `forecasting`.
"""
