"""Producer statistics show how many messages and bytes each producer and consumer handled in each hour.

The clients in `scorestream.producer` send reports. `hours` adds them up, and publishes the hours that have finished.
"""
