"""The Worker: handlers by queue, and the settings with which to run them."""

import asyncio
import inspect
import math
import os
import signal
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from datetime import timedelta
from queue import SimpleQueue
from typing import Any, TypeVar

from ._attempt import Handler
from ._connections import Transaction
from ._engine import Engine

F = TypeVar("F", bound=Callable[..., Any])

MAX_CONCURRENCY = 10_000
MIN_LEASE = 0.5
MAX_LEASE = 86_400

# A launcher such as "uv run" passes on a signal that the whole process group has had already.
SIGNAL_ECHO = 0.5


class Worker:
    """Runs the jobs of any number of queues.

    database is a libpq connection string or URL; by default $DATABASE_URL, or else what
    libpq's own variables say.  concurrency is the number of jobs that run at once; by default 10,
    and up to 500 async ones while they only wait briefly.  lease is how long a job waits for a
    worker that has died.  grace is how long running jobs may go on after a stop.  Times are in
    seconds.
    """

    def __init__(
        self,
        database: str | None = None,
        *,
        concurrency: int | None = None,
        lease: float | timedelta = 30,
        grace: float | timedelta = 25,
    ) -> None:
        self.database = database
        self.concurrency = concurrency
        self.lease = lease
        self.grace = grace
        self._handlers: dict[str, Handler] = {}
        self._stops: SimpleQueue[BaseException | None] = SimpleQueue()
        self._running = threading.Lock()

    def handler(
        self, queue: str, *, transactional: bool | Callable[[], Transaction] = False
    ) -> Callable[[F], F]:
        """A decorator that makes a function, blocking or async, the handler of a queue.

        It is called with the job.  If transactional, it is also given a connection, and what
        it writes there commits with the job's ack.  True means a psycopg connection of the
        worker's.  Or pass a function, such as SQLAlchemy's Session.begin, whose context manager
        gives a connection and commits at its end.
        """
        if not isinstance(queue, str):
            raise TypeError('name the queue, as in @worker.handler("mail")')

        def register(function: F) -> F:
            if queue in self._handlers:
                raise ValueError(f"the queue {queue!r} has a handler already")
            try:
                inspect.signature(function, follow_wrapped=False).bind(
                    *range(2 if transactional else 1)
                )
            except TypeError:
                wanted = "a job and a connection" if transactional else "a job"
                raise TypeError(f"the handler of {queue!r} must take {wanted}") from None
            is_async = any(map(inspect.iscoroutinefunction, (function, type(function).__call__)))
            self._handlers[queue] = Handler(function, is_async, transactional)
            return function

        return register

    def run(self, queues: Iterable[str] | None = None) -> None:
        """Run the jobs of these queues, or of all, until stop(), SIGTERM or SIGINT."""
        with self._engine(queues, None) as engine, self._stopped_by_signals():
            engine.run()

    async def run_async(self, queues: Iterable[str] | None = None) -> None:
        """The same, with async handlers on the caller's event loop.

        Signals are left to the application.  Cancelling the task is like stop(), and it
        ends when the worker has stopped.
        """
        loop = asyncio.get_running_loop()
        with self._engine(queues, loop) as engine, ThreadPoolExecutor(1) as thread:
            running = loop.run_in_executor(thread, engine.run)
            cancelled = None
            while not running.done():
                try:
                    await asyncio.wait([running])
                except asyncio.CancelledError as error:
                    cancelled = error
                    self.stop()
            running.result()
            if cancelled is not None:
                raise cancelled

    def stop(self) -> None:
        """Ask the worker to stop, from any thread.  A second call ends the grace."""
        # SimpleQueue.put is the one way to wake a thread that is safe in a signal handler.
        self._stops.put(None)

    def _select(self, queues: Iterable[str] | None) -> dict[str, Handler]:
        if isinstance(queues, str):
            queues = [queues]
        names = list(self._handlers if queues is None else queues)
        if not names:
            raise ValueError("there are no queues to run; use @worker.handler(QUEUE)")
        for name in names:
            if name not in self._handlers:
                raise ValueError(f"the queue {name!r} has no handler; {[*self._handlers]} have")
        return {name: self._handlers[name] for name in names}

    def _settings(self) -> tuple[int | None, float, float]:
        lease, grace = _seconds(self.lease), _seconds(self.grace)
        if self.concurrency is not None and not (
            isinstance(self.concurrency, int) and 1 <= self.concurrency <= MAX_CONCURRENCY
        ):
            raise ValueError(f"concurrency must be a whole number from 1 to {MAX_CONCURRENCY}")
        if not MIN_LEASE <= lease <= MAX_LEASE:
            raise ValueError(f"lease must be from {MIN_LEASE} to {MAX_LEASE} seconds")
        if not 0 <= grace < math.inf:
            raise ValueError("grace must be a number of seconds, 0 or more")
        return self.concurrency, lease, grace

    @contextmanager
    def _engine(
        self, queues: Iterable[str] | None, loop: asyncio.AbstractEventLoop | None
    ) -> Iterator[Engine]:
        database = os.environ.get("DATABASE_URL", "") if self.database is None else self.database
        engine = Engine(database, self._select(queues), *self._settings(), loop, self._stops)
        if not self._running.acquire(blocking=False):
            raise RuntimeError("the worker is running already")
        try:
            yield engine
        finally:
            self._stops = SimpleQueue()
            self._running.release()

    @contextmanager
    def _stopped_by_signals(self) -> Iterator[None]:
        last_seen: dict[int, float] = {}

        def on_signal(number: int, _frame: object) -> None:
            now = time.monotonic()
            if now - last_seen.get(number, -math.inf) > SIGNAL_ECHO:
                last_seen[number] = now
                self.stop()

        on_main_thread = threading.current_thread() is threading.main_thread()
        numbers = (signal.SIGTERM, signal.SIGINT) if on_main_thread else ()
        before = {number: signal.signal(number, on_signal) for number in numbers}
        try:
            yield
        finally:
            for number, handler in before.items():
                signal.signal(number, handler)


def _seconds(duration: float | timedelta) -> float:
    return duration.total_seconds() if isinstance(duration, timedelta) else float(duration)
