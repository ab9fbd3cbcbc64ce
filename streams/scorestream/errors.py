"""The errors whose messages are written for users."""


class ScorestreamError(Exception):
    """Its text names the cause and, where there is one, the fix. Commands print it without a traceback."""


class UsageError(ScorestreamError):
    """The request itself is wrong, such as an unknown indicator or a date that cannot be read."""
