"""One run of a worker: the ledger, the courier and the runners, and the watch on the clock.

The thread that calls run() does no I/O and runs no handler.  So timeouts, lost leases and the
end of the grace are noticed on time, whatever the server or a handler does.
"""

import asyncio
import logging
import math
import os
import socket
import threading
import time
from collections.abc import Callable, Mapping
from functools import partial
from queue import Empty, SimpleQueue

from ._attempt import Handler, attempt
from ._connections import Transaction
from ._courier import Courier
from ._job import BaseJob, logger
from ._ledger import TIME_TO_UNWIND, Lease, Ledger
from ._runners import Tasks, Threads
from ._server import Transactions, with_defaults
from ._slots import Slots
from ._verdict import PUT_BACK, Verdict

TICK = 0.05
TICK_WHILE_STOPPING = 0.005

# How long a worker that has nothing else to wait for goes on waiting for the server.
LAST_WORDS = 2.0


class WorkerStuck(RuntimeError):
    """So many handlers have never returned that the process should be replaced."""


def consumer_name() -> str:
    return f"{socket.gethostname()}:{os.getpid()}"


class Engine:
    def __init__(
        self,
        conninfo: str,
        handlers: Mapping[str, Handler],
        concurrency: int | None,
        lease: float,
        grace: float,
        loop: asyncio.AbstractEventLoop | None,
        stops: SimpleQueue[BaseException | None],
    ) -> None:
        """Each item put in "stops" asks for a stop: with that error, or None for a plain one."""
        conninfo = with_defaults(conninfo)
        self._handlers = handlers
        light = {
            q for q, handler in handlers.items() if handler.is_async and not handler.transactional
        }
        self._limits = Slots(concurrency, light)
        self._grace = grace
        self._stops = stops
        self._ledger = Ledger(self._limits, lease, self._submit, time.monotonic)
        self._courier = Courier(conninfo, handlers, lease, consumer_name(), self._ledger)
        self._transactions = Transactions(conninfo)
        self._threads = Threads()
        self._tasks = Tasks(loop)
        self._on_threads: set[Lease] = set()
        self._error: BaseException | None = None

    def run(self) -> None:
        self._start(self._courier.wait_for_jobs)
        self._start(self._courier.run_errands)
        try:
            while not self._asked_to_stop(TICK):
                if self._ledger.abandoned > self._limits.usual:
                    self._error = WorkerStuck(
                        f"{self._ledger.abandoned} handlers have overrun their timeouts"
                        " and not returned"
                    )
                    break
            self._wind_down()
        finally:
            self._ledger.close()
            self._courier.close()
            self._transactions.close()
            self._threads.close()
            self._tasks.close()
        if self._error is not None:
            raise self._error

    def _start(self, body: Callable[[], None]) -> None:
        def guarded() -> None:
            try:
                body()
            except BaseException as error:
                self._stops.put(error)

        threading.Thread(target=guarded, name=f"retry_queue {body.__name__}", daemon=True).start()

    def _asked_to_stop(self, tick: float) -> bool:
        for lease in self._ledger.tick():
            reason = lease.job.abort_reason
            lease.job._log(
                logging.ERROR, "handler abandoned: told to stop (%s), it went on", reason
            )
        try:
            error = self._stops.get(timeout=tick)
        except Empty:
            return False
        self._error = self._error or error
        return True

    def _wind_down(self) -> None:
        if self._error is None:
            logger.info("stopping; running jobs have %g seconds to finish", self._grace)
        self._ledger.stop()
        self._start(self._courier.stop_waiting)

        now = last_busy = time.monotonic()
        grace_end, last_moment = now + self._grace, math.inf
        while self._ledger.receiving or self._ledger.busy:
            if self._ledger.busy:
                last_busy = now
            if now > min(last_moment, last_busy + LAST_WORDS):
                logger.warning("the server does not answer; any leases will be left to lapse")
                break
            asked_again = self._asked_to_stop(TICK_WHILE_STOPPING)
            now = time.monotonic()
            if last_moment == math.inf and (asked_again or now >= grace_end):
                self._ledger.interrupt()
                last_moment = now + TIME_TO_UNWIND + LAST_WORDS
        if self._error is None:
            logger.info("stopped")

    def _submit(self, lease: Lease) -> None:
        handler = self._handlers[lease.job.queue]
        work = partial(self._run_job, handler, lease)
        if handler.is_async:
            self._tasks.submit(work)
        else:
            self._on_threads.add(lease)
            self._threads.submit(work, needed=len(self._on_threads))

    async def _run_job(self, handler: Handler, lease: Lease) -> None:
        job = lease.job
        verdict: Verdict | None = PUT_BACK
        try:
            if self._ledger.begin(lease):
                verdict = await attempt(handler, job, self._begin(handler, job))
                if job.abort_reason is not None and verdict is not None:
                    job._log(logging.WARNING, "was told to stop (%s)", job.abort_reason)
        finally:
            self._on_threads.discard(lease)
            self._ledger.finish(lease, verdict)

    def _begin(self, handler: Handler, job: BaseJob) -> Callable[[], Transaction] | None:
        if callable(handler.transactional):
            return handler.transactional
        if handler.transactional:
            return partial(self._transactions.begin, job, handler.is_async)
        return None
