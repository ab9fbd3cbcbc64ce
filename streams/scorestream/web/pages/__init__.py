"""The pages. Each module has a `router`, and may have `NAVIGATION`."""
