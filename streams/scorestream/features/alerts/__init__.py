"""Alerts tell people when a score passes a threshold or shows a pattern on a control chart.

`judging` applies the `rules` to ended periods and stores what fires. `delivery` sends that to channels and to a topic.
"""
