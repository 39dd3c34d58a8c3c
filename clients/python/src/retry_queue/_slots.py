"""How many jobs may run at once.

Ten is a safe number for any handler, but ten that each wait a millisecond leave the process
idle.  So unless the user has named a number, a queue earns more: its jobs may start beyond the
usual slots once many of them have waited briefly and succeeded while slots were short.  A
failure halves what its queue has earned, and a tick without such a job ends it.  All is lost
when any job is slow.  So a queue of heavy jobs never has more than the usual number running,
whatever its neighbours do.
"""

from collections.abc import Container

USUAL_SLOTS = 10
MOST_SLOTS = 500

# A job that runs for longer, in seconds, is slow.
BRIEF = 0.02

# So many brief jobs earn one slot.
JOBS_PER_SLOT = 4


class Slots:
    def __init__(self, concurrency: int | None, may_earn: Container[str]) -> None:
        """may_earn has the queues whose jobs need neither a thread nor a connection each."""
        self.usual = concurrency or USUAL_SLOTS
        self.most = self.usual  # that any queue has
        self._may_earn = () if concurrency else may_earn
        self._earned: dict[str, float] = {}
        self._earning: set[str] = set()  # the queues that have earned since the last tick

    def of(self, queue: str) -> int:
        """A job of this queue may start while fewer than so many, of any queue, are running."""
        return int(self._earned.get(queue, self.usual))

    def earn(self, queue: str) -> None:
        """A handler has waited briefly and succeeded, while other jobs lack a slot."""
        if queue in self._may_earn:
            slots = min(self._earned.get(queue, self.usual) + 1 / JOBS_PER_SLOT, MOST_SLOTS)
            self._earned[queue] = slots
            self._earning.add(queue)
            self.most = max(self.most, int(slots))

    def note_failure(self, queue: str) -> None:
        if queue in self._earned:
            self._earned[queue] = max(self._earned[queue] / 2, self.usual)
            self._find_most()

    def tick(self) -> None:
        self._earned = {q: slots for q, slots in self._earned.items() if q in self._earning}
        self._earning.clear()
        self._find_most()

    def reset(self) -> None:
        self._earned.clear()
        self._find_most()

    def _find_most(self) -> None:
        self.most = int(max(self._earned.values(), default=self.usual))
