"""How often a worker materializes, so that scoring keeps most of the processor and a trickle of changes stays cheap."""

from scorestream.clock import SECOND
from scorestream.pipeline.materialize.due import REFRESH

_LONGEST = REFRESH / SECOND
_USUAL = 10.0  # seconds between steps while changes keep coming


class Pacing:
    """Steps take a tenth of the time at most. In the long run quick ones take 0.5%, or come every ten seconds.

    Times are in seconds. A quiet spell saves up for a few steps, so that an occasional change is reported at once.
    """

    def __init__(self, not_before: float) -> None:
        self.not_before, self._spent_until = not_before, not_before - _LONGEST

    def note(self, began: float, ended: float) -> None:
        took = ended - began
        self._spent_until = max(self._spent_until, began - _LONGEST) + min(200 * took, _USUAL)
        self.not_before = max(self._spent_until, began + min(10 * took, _LONGEST))
