"""The callback by which long work tells its caller how far it is."""

from collections.abc import Callable

OnProgress = Callable[[int, int | None], None]  # what is done so far, and the total if it is known
