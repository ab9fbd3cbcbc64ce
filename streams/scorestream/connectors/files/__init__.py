"""Files, as people save them, to messages and rows."""
