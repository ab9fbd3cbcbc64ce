"""A stream's versions as a log-structured merge tree: runs sorted by record, in mapped files on local disk."""
