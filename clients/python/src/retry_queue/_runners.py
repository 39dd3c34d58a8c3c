"""Where handlers run: blocking ones on threads, and async ones on an event loop.

Neither is where leases are renewed, so a handler that blocks cannot make them lapse.  The
threads are daemons, unlike those of ThreadPoolExecutor, so that a handler which never returns
cannot keep the process from exiting.
"""

import asyncio
import contextlib
import contextvars
import threading
from collections.abc import Callable, Coroutine
from queue import SimpleQueue
from typing import Any

from ._connections import drive

Work = Callable[[], Coroutine[Any, Any, None]]


class Threads:
    """As many threads as have ever been needed at once.  One caller submits at a time."""

    def __init__(self) -> None:
        self._work: SimpleQueue[Work | None] = SimpleQueue()
        self._count = 0

    def submit(self, work: Work, needed: int) -> None:
        """Run the work, with at least so many threads."""
        while self._count < needed:
            self._count += 1
            name = f"retry_queue handler {self._count}"
            threading.Thread(target=self._serve, name=name, daemon=True).start()
        self._work.put(work)

    def close(self) -> None:
        for _ in range(self._count):
            self._work.put(None)

    def _serve(self) -> None:
        while (work := self._work.get()) is not None:
            # A context of its own keeps one job's context variables from the next.
            contextvars.Context().run(drive, work())


class Tasks:
    """The application's event loop, or else one on a thread of its own."""

    def __init__(self, loop: asyncio.AbstractEventLoop | None) -> None:
        self._loop = loop
        self._loop_thread: int | None = None
        self._owns_loop = loop is None
        self._context = contextvars.copy_context()
        self._tasks: set[asyncio.Task[None]] = set()  # the loop keeps only weak references

    def submit(self, work: Work) -> None:
        if self._loop is None:
            self._loop = asyncio.new_event_loop()
            threading.Thread(
                target=self._serve, args=[self._loop], name="retry_queue event loop", daemon=True
            ).start()

        # Most jobs are submitted by the end of another, and then the loop needs no waking.
        on_loop = threading.get_ident() == self._loop_thread
        call_soon = self._loop.call_soon if on_loop else self._loop.call_soon_threadsafe
        call_soon(self._start, work, context=self._context)

    def close(self) -> None:
        if self._owns_loop and self._loop is not None:
            self._loop.call_soon_threadsafe(self._loop.stop)

    def _start(self, work: Work) -> None:
        self._loop_thread = threading.get_ident()
        task = asyncio.create_task(work())
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)

    @staticmethod
    def _serve(loop: asyncio.AbstractEventLoop) -> None:
        with contextlib.closing(loop):
            while True:
                # These escape from the loop when a task that a handler has made raises them.
                with contextlib.suppress(SystemExit, KeyboardInterrupt):
                    return loop.run_forever()
