"""Running jobs in a test's own transaction, with no worker process and no commit."""

import asyncio
from collections.abc import AsyncIterator, Callable, Coroutine, Iterable
from contextlib import AsyncExitStack, asynccontextmanager
from typing import Any, TypeVar

from . import _sql
from ._attempt import Handler, attempt, settle_or_amend
from ._connections import AsyncConnection, Connection, drive, enter, execute, is_async, savepoint
from ._job import COLUMNS, AsyncJob, BaseJob, Caller
from ._sql import Call
from ._verdict import Verdict
from ._worker import Worker

__all__ = ["run_due", "run_due_async"]

T = TypeVar("T")

MAX_JOBS = 10_000

_Attempt = Coroutine[Any, Any, Verdict | None]


def run_due(
    worker: Worker,
    conn: Connection,
    queues: Iterable[str] | None = None,
    *,
    max_jobs: int | None = None,
    raise_errors: bool = True,
) -> int:
    """Run the worker's due jobs, one at a time, until none is due.  Returns the attempts made.

    The connection's uncommitted jobs are among them, and so are those that handlers enqueue
    on it.  A transactional handler is given this connection, under a savepoint.  An exception
    in a handler fails the attempt, as in a worker, and is then raised unless raise_errors is
    false.
    """
    if is_async(conn):
        raise TypeError("this connection is for asyncio; use run_due_async")

    async def caller(job: BaseJob, call: Call[T], /) -> T:
        return await execute(conn, call)

    async def run(handler: Handler, work: _Attempt) -> Verdict | None:
        return asyncio.run(work) if handler.is_async else drive(work)

    return drive(_run_due(worker._select(queues), conn, max_jobs, raise_errors, caller, run))


async def run_due_async(
    worker: Worker,
    conn: AsyncConnection,
    queues: Iterable[str] | None = None,
    *,
    max_jobs: int | None = None,
    raise_errors: bool = True,
) -> int:
    """run_due for an asyncio connection."""
    if not is_async(conn):
        raise TypeError("this is not an asyncio connection; use run_due")
    loop = asyncio.get_running_loop()

    async def caller(job: BaseJob, call: Call[T], /) -> T:
        if isinstance(job, AsyncJob):
            return await execute(conn, call)
        return asyncio.run_coroutine_threadsafe(execute(conn, call), loop).result()

    async def run(handler: Handler, work: _Attempt) -> Verdict | None:
        verdict = await (work if handler.is_async else asyncio.to_thread(drive, work))

        # An attempt takes a cancellation for its own failure, but this one is the test's.
        if (task := asyncio.current_task()) is not None and task.cancelling():
            raise asyncio.CancelledError
        return verdict

    return await _run_due(worker._select(queues), conn, max_jobs, raise_errors, caller, run)


async def _run_due(
    handlers: dict[str, Handler],
    conn: Any,
    max_jobs: int | None,
    raise_errors: bool,
    caller: Caller,
    run: Callable[[Handler, _Attempt], _Attempt],
) -> int:
    @asynccontextmanager
    async def begin() -> AsyncIterator[Any]:
        async with AsyncExitStack() as stack:
            await enter(stack, savepoint(conn))
            yield conn

    # Nothing renews the lease, and the test may be stopped in a debugger.
    receive: Call[list[Any] | None] = _sql.call(
        "receive_any",
        f"json_build_array({COLUMNS})",
        lambda row: row,
        queues=[*handlers],
        lease="1 day",
    )
    attempts = 0
    while attempts != max_jobs and (row := await execute(conn, receive)) is not None:
        if max_jobs is None and attempts == MAX_JOBS:
            raise RuntimeError(f"jobs are still due after {MAX_JOBS} attempts; pass max_jobs")
        handler = handlers[row[0]]
        if handler.transactional and handler.is_async != is_async(conn):
            wanted = "run_due_async" if handler.is_async else "run_due"
            raise TypeError(f"the transactional handler of {row[0]!r} needs {wanted}")
        job = handler.job(row, caller)

        # A savepoint that is released keeps its settings, so the test's own are put back.
        former = {}
        if handler.transactional:
            former = await execute(conn, _sql.apply_settings(job.settings or {}))
        verdict = await run(
            handler, attempt(handler, job, begin if handler.transactional else None)
        )
        if former:
            await execute(conn, _sql.apply_settings(former))
        if verdict is not None:
            await settle_or_amend(conn, job, verdict)
        if raise_errors and job._error is not None:
            raise job._error
        attempts += 1
    return attempts
