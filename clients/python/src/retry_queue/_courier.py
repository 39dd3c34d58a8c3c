"""A worker's traffic with the server: two threads, each with a connection.

One runs the ledger's errands.  It renews leases, and sends verdicts in batches, each with the
next receive in the same round trip.  The other waits for jobs when there is a free slot and
nothing to send; a transaction that waits may not have written, so the two cannot be one.

Sending a verdict twice is harmless, since its receipt is good only once.  So whatever may not
have arrived is sent again, for as long as its lease may last.
"""

import asyncio
import logging
import random
import threading
import time
from collections.abc import Mapping, Sequence
from typing import Any, TypeVar

import psycopg
from psycopg.errors import DeadlockDetected, LockNotAvailable

from ._attempt import Handler, amend
from ._connections import is_refusal
from ._job import COLUMNS, AsyncJob, BaseJob, JobAborted, logger
from ._ledger import Errand, Lease, Ledger
from ._server import Line, Rows
from ._sql import Call
from ._values import array_text
from ._verdict import Verdict, describe, settle

T = TypeVar("T")

# A wait holds a snapshot, and behind a pooler a server connection, so it is kept short.
WAIT = 5

_RECEIVE = f"""SELECT {COLUMNS}, date_part('epoch', r.lease_until - statement_timestamp())
  FROM retry_queue.receive_any({{}}::text[], {{}}::int, {{}}::interval, {{}}::interval, {{}}) r"""


class Backoff:
    """The pauses between tries while the server cannot be used."""

    def __init__(self, purpose: str, interrupted: threading.Event) -> None:
        self._purpose = purpose
        self._interrupted = interrupted
        self._pause = 0.0

    def wait(self, error: BaseException) -> None:
        self._pause = min(max(2 * self._pause, 0.1), 5.0)
        logger.warning("could not %s, and will try again: %r", self._purpose, describe(error))
        self._interrupted.wait(self._pause * random.uniform(0.5, 1))

    def reset(self) -> None:
        if self._pause:
            logger.info("can %s again", self._purpose)
        self._pause = 0.0


class Courier:
    def __init__(
        self,
        conninfo: str,
        handlers: Mapping[str, Handler],
        lease: float,
        name: str,
        ledger: Ledger,
    ) -> None:
        self._handlers = handlers
        self._queues = array_text(handlers)
        self._lease = lease
        self._name = name
        self._ledger = ledger
        self._errands = Line(conninfo)
        self._waits = Line(conninfo)
        self._job_calls = Line(conninfo)
        self._job_calls_lock = threading.Lock()
        self._stopping = threading.Event()
        self._closed = threading.Event()

    def wait_for_jobs(self) -> None:
        """The body of the waiting thread."""
        backoff = Backoff("receive jobs", self._stopping)
        try:
            self._check_queues(backoff)
            while not self._stopping.is_set():
                try:
                    # Before the ledger counts a receive as under way, which a stop waits for.
                    self._waits.open()
                    if wanted := self._ledger.next_wait():
                        self._wait(wanted)
                    backoff.reset()
                except psycopg.Error as error:
                    if not self._stopping.is_set():
                        backoff.wait(error)
        finally:
            self._waits.close()

    def run_errands(self) -> None:
        """The body of the other thread."""
        backoff = Backoff("settle jobs and renew leases", self._closed)
        try:
            while (errand := self._ledger.next_errand()) is not None:
                try:
                    self._run(errand)
                    backoff.reset()
                except psycopg.Error as error:
                    backoff.wait(error)
        finally:
            self._errands.close()

    def stop_waiting(self) -> None:
        """Cancel the wait.  Closing its connection could lose jobs that it had just leased."""
        self._stopping.set()

        # A cancel that overtakes its statement does nothing, so it is repeated.
        while self._ledger.receiving and not self._closed.is_set():
            self._waits.cancel()
            self._closed.wait(0.02)

    def close(self) -> None:
        self._stopping.set()
        self._closed.set()
        if self._job_calls_lock.acquire(blocking=False):
            self._job_calls.close()
            self._job_calls_lock.release()

    def _check_queues(self, backoff: Backoff) -> None:
        """Raise the server's error for a bad login, or a bad queue, which a receive passes over."""
        check: Call[None] = Call(
            "SELECT FROM unnest({}::text[]) q, retry_queue.receive_any(ARRAY[q], 0)",
            [self._queues],
            lambda _: None,
        )
        while not self._stopping.is_set():
            try:
                self._waits.send([check])
            except psycopg.OperationalError as error:
                if is_refusal(error) or self._waits.is_turned_away():
                    raise
                backoff.wait(error)
            except psycopg.errors.ReadOnlySqlTransaction as error:
                backoff.wait(error)
            else:
                logger.info("worker %r is running the jobs of %r", self._name, [*self._handlers])
                return

    def _receive(self, wanted: int, wait: int) -> Call[None]:
        arguments = [self._queues, str(wanted), f"{self._lease:.6f} s", f"{wait} s", self._name]
        return Call(_RECEIVE, arguments, lambda _: None)

    def _leases(self, rows: Rows, sent_at: float) -> list[Lease]:
        # The server's statement began after sent_at, so no clocks need to agree.
        return [
            Lease(self._handlers[row[0]].job(row[:-1], self._call_for), sent_at + row[-1])
            for row in rows
        ]

    def _wait(self, wanted: int) -> None:
        leases = []
        try:
            sent_at = time.monotonic()
            [rows] = self._waits.send([self._receive(wanted, WAIT)])
            leases = self._leases(rows, sent_at)
        finally:
            self._ledger.received(leases)

    def _run(self, errand: Errand) -> None:
        """Whatever fails, each verdict is either settled or back in the ledger afterwards."""
        batch, alone, leases = errand.batch, [errand.alone] if errand.alone else [], []
        try:
            if errand.renewals:
                self._renew(errand.renewals)
            if batch:
                leases = self._send_batch(batch, errand.wanted)
                batch = []
            if alone:
                self._send_alone(alone[0])
                alone = []
        finally:
            if batch or alone:
                self._ledger.resend(batch, alone=False)
                self._ledger.resend(alone, alone=True)
            if errand.wanted:
                self._ledger.received(leases)

    def _settle(
        self, entries: Sequence[tuple[Lease, Verdict]], *more: Call[Any]
    ) -> tuple[dict[str, str], list[Rows]]:
        receipts = [lease.job._receipt for lease, _ in entries]
        call = settle(receipts, [verdict for _, verdict in entries], skip_locked=True)
        rows, *others = self._errands.send([call, *more])
        return call.decode(rows[0][0]), others

    def _renew(self, renewals: Sequence[tuple[Lease, Verdict]]) -> None:
        sent_at = time.monotonic()
        try:
            stale, _ = self._settle(renewals)
        except psycopg.Error as error:
            if not is_refusal(error):
                raise
            if len(renewals) > 1:
                for renewal in renewals:
                    self._renew([renewal])
                return
            job = renewals[0][0].job
            job._log(logging.ERROR, "its lease cannot be renewed: %r", describe(error))
            stale = {job._receipt: "lost"}

        # A job that is locked is neither lost nor extended, and the next renewal tries again.
        extended = []
        for lease, verdict in renewals:
            match stale.get(lease.job._receipt):
                case "aborted" | "lost" as reason:
                    self._ledger.lost(lease, reason)
                case None if verdict.action == "extend":
                    extended.append(lease)
        self._ledger.extended(extended, sent_at)

    def _send_verdicts(self, leases: list[Lease], *more: Call[Any]) -> list[Rows]:
        entries = [(lease, lease.verdict) for lease in leases if lease.verdict is not None]
        stale, others = self._settle(entries, *more)
        settled = []
        for lease, verdict in entries:
            reason = stale.get(lease.job._receipt)
            if reason == "locked":
                self._ledger.put_off(lease)
                continue
            if reason is not None:
                lease.job._log(logging.WARNING, "its %s found the lease %s", verdict.action, reason)
            settled.append(lease)
        self._ledger.settled(settled)
        return others

    def _send_batch(self, batch: list[Lease], wanted: int) -> list[Lease]:
        sent_at = time.monotonic()
        try:
            received = self._send_verdicts(batch, *[self._receive(wanted, 0)] if wanted else [])
        except psycopg.Error as error:
            if not is_refusal(error) and not isinstance(error, LockNotAvailable | DeadlockDetected):
                raise

            # Probably one verdict is to blame, and it must not hold up the rest.
            self._ledger.resend(batch, alone=True)
            return []
        return self._leases(received[0], sent_at) if wanted else []

    def _send_alone(self, lease: Lease) -> None:
        assert lease.verdict is not None
        try:
            self._send_verdicts([lease])
        except (LockNotAvailable, DeadlockDetected):
            self._ledger.put_off(lease)
        except psycopg.Error as error:
            if not is_refusal(error):
                raise
            if amended := amend(lease.job, lease.verdict, error):
                lease.verdict = amended
                self._ledger.resend([lease], alone=True)
            else:
                self._ledger.settled([lease])

    async def _call_for(self, job: BaseJob, call: Call[T], /) -> T:
        """Run a handler's checkpoint or outcomes, on a third connection."""
        if isinstance(job, AsyncJob):
            return await asyncio.to_thread(self._call_until_done, job, call)
        return self._call_until_done(job, call)

    def _call_until_done(self, job: BaseJob, call: Call[T]) -> T:
        backoff = Backoff(f"reach job {job.id}", job.aborted)
        while True:
            job._check_aborted()
            try:
                with self._job_calls_lock:
                    [rows] = self._job_calls.send([call])
            except psycopg.Error as error:
                if error.sqlstate == "55000":
                    raise JobAborted("lost") from error
                if is_refusal(error):
                    raise
                backoff.wait(error)
            else:
                return call.decode(rows[0][0])
