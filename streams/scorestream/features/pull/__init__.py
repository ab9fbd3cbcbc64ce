"""Pulls tables from ServiceNow's Table API, by the command or on the workers' schedule.

`polling.py` says what is read and in which order. `upstream.py` reads it, `changes.py` decides what is new, and
`delivery.py` sends that to one of the `destinations.py`.
"""
