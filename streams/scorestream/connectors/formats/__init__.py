"""Messages and rows to version frames."""
