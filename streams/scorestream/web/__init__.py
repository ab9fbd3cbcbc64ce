"""The API and the pages. Modules in `routes` and `pages` are found by themselves."""
