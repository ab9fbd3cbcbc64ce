"""Dashboards: tiles of scores for one period, as a page, as a report in a file, and as mail on a schedule.

`selection.py` works out what is asked for, `tiles.py` reads each tile, and `board.py` puts them together. Pages, files
and mail all start from that board.
"""
