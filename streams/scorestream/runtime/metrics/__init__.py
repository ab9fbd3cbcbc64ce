"""The core's Prometheus metrics: their names, what a worker counts, and what a scrape reads from the store."""
