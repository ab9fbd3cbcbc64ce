"""Reads ServiceNow's Table API: `access` signs in, `client` asks for a page, and `paging` for all of a query's rows."""
