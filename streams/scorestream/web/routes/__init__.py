"""The API. Each module has a `router`."""
