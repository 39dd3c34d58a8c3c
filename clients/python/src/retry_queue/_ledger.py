"""The jobs that a worker holds, and every decision about them.  It does no I/O.

A lease goes this way, and may be lost at any point:

    ahead  ->  in a slot, submitted  ->  in a slot, running  ->  has a verdict  ->  settled

It is in "_held", and so is renewed, from when it is received until it is settled or lost.  A
slot belongs to the handler, not the lease: a handler that goes on after its lease is lost
keeps its slot until it returns or overruns the job's timeout.

Invariants:
- A job gets a slot only as _slots.py allows, and at most one receive is under way.
- Jobs are taken ahead of a free slot only as far as the worker, at its latest pace, would
  start them within LOOK_AHEAD.  One that waits longer than MAX_WAIT_AHEAD is put back.
- No job waits ahead on its last attempt, or the worker's death would make it dead untried.
- "good_until" is never later than the end of the lease on the server, and no job is started
  after it.
- Once a handler has been told to stop, what it returns or raises is ignored.

One lock guards everything.  Nothing that is called under it blocks.
"""

import math
import threading
from collections import deque
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import NamedTuple

from ._job import AbortReason, BaseJob
from ._slots import BRIEF, Slots
from ._verdict import CHECK, PUT_BACK, RELEASE, TIMED_OUT, Verdict

LOOK_AHEAD = 0.01
MAX_AHEAD = 256
MAX_WAIT_AHEAD = 0.1

# How long a job may wait in its slot for a thread, or for an event loop that is blocked.
MAX_WAIT_IN_SLOT = 1.0

# How long a handler that was told to stop has to do so, before the worker goes on without it.
TIME_TO_UNWIND = 1.0

# How often the server is asked whether a job was aborted.
CHECK_INTERVAL = 1.0

# How long a verdict is put off when an open transaction has locked its job.
LOCKED_RETRY = 0.25

# A larger result goes in a statement of its own, so that no batch can grow too large to send.
MAX_BATCHED_RESULT = 64 * 1024


@dataclass(eq=False, slots=True)
class Lease:
    job: BaseJob
    good_until: float
    since: float = 0.0  # when it was received, given a slot, or started
    check_at: float = 0.0
    started: bool = False
    imposed: Verdict | None = None  # by a timeout or a stop, in place of the handler's
    abandon_at: float = math.inf
    verdict: Verdict | None = None
    send_at: float = math.inf  # if its verdict is put off


def _is_last_attempt(lease: Lease) -> bool:
    return lease.job.attempt >= lease.job.max_attempts


class Errand(NamedTuple):
    """What to tell and ask the server next."""

    renewals: list[tuple[Lease, Verdict]]
    batch: list[Lease]
    wanted: int  # jobs to receive in the batch's round trip
    alone: Lease | None


class Ledger:
    def __init__(
        self,
        limits: Slots,
        lease: float,
        submit: Callable[[Lease], None],
        clock: Callable[[], float],
    ) -> None:
        self._limits = limits
        self._lease = lease
        self._extend = Verdict("extend", delay=f"{lease:.6f} seconds")
        self._check_interval = min(CHECK_INTERVAL, lease / 3)
        self._submit = submit
        self._clock = clock

        self._lock = threading.Lock()
        self._errand_due = threading.Condition(self._lock)
        self._slot_free = threading.Condition(self._lock)

        self._held: dict[str, Lease] = {}
        self._ahead: deque[Lease] = deque()
        self._slots: set[Lease] = set()
        self._abandoned: set[Lease] = set()
        self._batch: list[Lease] = []  # verdicts to send together
        self._alone: deque[Lease] = deque()  # verdicts to send one at a time
        self._to_renew: set[Lease] = set()

        self._receiving = False
        self._stopping = False
        self._closed = False
        self._allowed_ahead = 0
        self._saw_last_attempt = False  # among the jobs last received
        self._last_begun: Lease | None = None
        self._finished = 0  # since the last tick
        self._last_tick = clock()

    # For the threads that talk to the server.

    def next_wait(self) -> int:
        """Block until it is time to wait for jobs, and return how many; 0 at a stop."""
        with self._lock:
            # With verdicts to send, the next errand receives, and saves a round trip.
            self._slot_free.wait_for(
                lambda: self._stopping or (self._room(0) and not self._batch),
            )
            wanted = min(self._room(0), self._limits.usual)
            self._receiving |= wanted > 0
            return wanted

    def next_errand(self) -> Errand | None:
        """Block until there is something to send; None when the ledger is closed."""
        with self._lock:
            self._errand_due.wait_for(
                lambda: self._closed or self._batch or self._to_renew or self._alone
            )
            if self._closed:
                return None

            # A lease is extended when a third of it has passed, and only checked before that.
            extend_below = self._clock() + self._lease * 2 / 3
            renewals = [
                (lease, self._extend if lease.good_until <= extend_below else CHECK)
                for lease in self._to_renew
                if self._holds(lease)
            ]
            self._to_renew = set()
            batch, self._batch = self._batch, []
            ahead = 0 if self._saw_last_attempt else self._allowed_ahead
            wanted = self._room(ahead) if batch else 0
            self._receiving |= wanted > 0
            alone = self._alone.popleft() if self._alone else None
            return Errand(renewals, batch, wanted, alone)

    def received(self, leases: list[Lease]) -> None:
        """End a receive, whether or not it brought anything."""
        with self._lock:
            now = self._clock()
            self._receiving = False
            for lease in leases:
                lease.since = now
                lease.check_at = now + self._check_interval
                self._held[lease.job._receipt] = lease
                if self._stopping:
                    self._conclude(lease, PUT_BACK)
                else:
                    self._ahead.append(lease)
            self._fill()

            if leases:
                self._saw_last_attempt = any(map(_is_last_attempt, leases))
            if self._saw_last_attempt:
                while self._ahead:
                    self._conclude(self._ahead.popleft(), PUT_BACK)

    def extended(self, leases: Iterable[Lease], sent_at: float) -> None:
        with self._lock:
            for lease in leases:
                lease.good_until = sent_at + self._lease

    def lost(self, lease: Lease, reason: AbortReason) -> None:
        with self._lock:
            self._lose(lease, reason)

    def settled(self, leases: Iterable[Lease]) -> None:
        with self._lock:
            for lease in leases:
                self._held.pop(lease.job._receipt, None)
            self._fill()

    def resend(self, leases: Iterable[Lease], *, alone: bool) -> None:
        with self._lock:
            (self._alone if alone else self._batch).extend(filter(self._holds, leases))
            self._fill()

    def put_off(self, lease: Lease) -> None:
        """Send its verdict again later, since an open transaction has locked the job."""
        with self._lock:
            lease.send_at = self._clock() + LOCKED_RETRY

    # For whatever runs the handlers.  Each lease that is submitted must be finished.

    def begin(self, lease: Lease) -> bool:
        """Whether the handler may be called."""
        with self._lock:
            now = self._clock()
            if now >= lease.good_until:
                self._lose(lease, "lost")
            if self._holds(lease) and lease.verdict is None:
                lease.started = True
                lease.since = now
                self._last_begun = lease
            return lease.started

    def finish(self, lease: Lease, verdict: Verdict | None) -> None:
        """The handler has ended.  None means that there is nothing to tell the server."""
        with self._lock:
            if lease.started:
                self._finished += 1
                self._adjust_limits(lease, verdict)
            self._slots.discard(lease)
            self._abandoned.discard(lease)
            if verdict is not None:
                self._conclude(lease, lease.imposed or verdict)
            elif lease.verdict is None:
                self._held.pop(lease.job._receipt, None)
            self._fill()

    # For the thread that watches the clock.

    def tick(self) -> list[Lease]:
        """Do what is due.  Returns the leases whose handlers it has abandoned."""
        with self._lock:
            now = self._clock()
            pace = self._finished / max(now - self._last_tick, LOOK_AHEAD)
            self._allowed_ahead = min(int(pace * LOOK_AHEAD), MAX_AHEAD)
            self._limits.tick()
            self._finished = 0
            self._last_tick = now

            while self._ahead and now - self._ahead[0].since > MAX_WAIT_AHEAD:
                self._conclude(self._ahead.popleft(), PUT_BACK)
            for lease in list(self._held.values()):
                if now >= lease.good_until:
                    self._lose(lease, "lost")
                elif lease.verdict is not None and now >= lease.send_at:
                    lease.send_at = math.inf
                    self._send(lease, lease.verdict)
                elif now >= lease.check_at:
                    lease.check_at = now + self._check_interval
                    self._to_renew.add(lease)
            abandoned = [lease for lease in list(self._slots) if self._watch(lease, now)]

            self._fill()
            if self._to_renew:
                self._errand_due.notify()
            return abandoned

    def stop(self) -> None:
        """Start no more jobs."""
        with self._lock:
            self._stopping = True
            for lease in (*self._ahead, *self._slots):
                if not lease.started:
                    self._conclude(lease, PUT_BACK)
            self._ahead.clear()
            self._slot_free.notify()

    def interrupt(self) -> None:
        """Tell the running handlers to stop, and release their jobs."""
        with self._lock:
            for lease in self._slots:
                self._impose(lease, "stopping", RELEASE)

    def close(self) -> None:
        with self._lock:
            self._closed = self._stopping = True
            self._errand_due.notify()
            self._slot_free.notify()

    @property
    def receiving(self) -> bool:
        return self._receiving

    @property
    def busy(self) -> bool:
        """Whether any handler is running, or any lease is still to be settled."""
        with self._lock:
            return bool(self._held) or any(lease.started for lease in self._slots)

    @property
    def abandoned(self) -> int:
        """The number of handlers that the worker has stopped waiting for."""
        return len(self._abandoned)

    # The rest is called with the lock held.

    def _holds(self, lease: Lease) -> bool:
        return lease.job._receipt in self._held

    def _room(self, ahead: int) -> int:
        if self._receiving or self._stopping:
            return 0
        taken = len(self._slots) + len(self._ahead) + len(self._alone)
        return max(self._limits.most + ahead - taken, 0)

    def _fill(self) -> None:
        while self._ahead and len(self._slots) < self._limits.of(self._ahead[0].job.queue):
            lease = self._ahead.popleft()
            lease.since = self._clock()
            self._slots.add(lease)
            self._submit(lease)
        if not self._batch and self._room(0):
            self._slot_free.notify()

    def _adjust_limits(self, lease: Lease, verdict: Verdict | None) -> None:
        # More slots are of no use to a handler that ends before another can begin.
        has_waited = lease is not self._last_begun
        if self._clock() - lease.since > BRIEF:
            self._limits.reset()
        elif verdict is not None and verdict.is_failure:
            self._limits.note_failure(lease.job.queue)
        elif verdict is not None and verdict.action == "ack" and has_waited and self._ahead:
            self._limits.earn(lease.job.queue)

    def _conclude(self, lease: Lease, verdict: Verdict) -> None:
        """Give a lease its verdict, unless it has one or is lost."""
        if lease.verdict is not None or not self._holds(lease):
            return
        lease.verdict = verdict
        self._send(lease, verdict)

    def _send(self, lease: Lease, verdict: Verdict) -> None:
        if verdict.suspension is not None or len(verdict.result or "") > MAX_BATCHED_RESULT:
            self._alone.append(lease)
        else:
            self._batch.append(lease)
        self._errand_due.notify()

    def _lose(self, lease: Lease, reason: AbortReason) -> None:
        if self._held.pop(lease.job._receipt, None) is not None:
            lease.job._abort(reason)

    def _impose(self, lease: Lease, reason: AbortReason, verdict: Verdict) -> None:
        if lease.imposed is None:
            lease.imposed = verdict
            lease.abandon_at = self._clock() + TIME_TO_UNWIND
            lease.job._abort(reason)

    def _watch(self, lease: Lease, now: float) -> bool:
        """Hold a slot to its time limits.  Returns whether its handler is abandoned."""
        if now - lease.since > BRIEF:
            self._limits.reset()
        if not lease.started and now - lease.since > MAX_WAIT_IN_SLOT:
            # The slot stays taken, or the worker would receive more that it cannot start.
            self._conclude(lease, PUT_BACK)
        if now - lease.since > lease.job._timeout:
            self._impose(lease, "timeout", TIMED_OUT if lease.started else PUT_BACK)
        if lease.imposed is None or now < lease.abandon_at:
            return False
        self._conclude(lease, lease.imposed)
        self._slots.remove(lease)
        self._abandoned.add(lease)
        return True
