"""One attempt at a job: its handler, its transaction if it has one, and the verdict.

This is the same coroutine for both kinds of handler, in a worker and in a test.  For a
blocking handler it never suspends, and is run by drive().
"""

import asyncio
import inspect
import logging
from collections.abc import Awaitable, Callable, Sequence
from contextlib import AsyncExitStack
from dataclasses import dataclass
from threading import current_thread, main_thread
from typing import Any

from . import _sql, _tracing
from ._connections import Transaction, enter, execute, is_async, is_refusal, savepoint, sqlstate
from ._job import AsyncJob, BaseJob, Caller, Ended, Job, JobAborted
from ._values import json_text, sendable
from ._verdict import ACK, Verdict, describe, failure, second_best, settle, trace_of


@dataclass(frozen=True)
class Handler:
    function: Callable[..., Any]
    is_async: bool
    transactional: bool | Callable[[], Transaction]

    def job(self, row: Sequence[Any], caller: Caller) -> BaseJob:
        return (AsyncJob if self.is_async else Job)(row, caller)


class _NotBegun(Exception):
    """The transaction could not begin, so the handler was never called."""


async def attempt(
    handler: Handler, job: BaseJob, begin: Callable[[], Transaction] | None
) -> Verdict | None:
    """Returns the verdict, or None if it has been committed with the handler's writes."""
    try:
        with _tracing.span(job.queue, job.id, job.attempt, job.headers):
            if begin is None:
                return await _call(handler, job)
            await _call_in_transaction(handler, job, begin)
            return None
    except _NotBegun as error:
        job._log(logging.ERROR, "released: could not begin a transaction", error=error.__cause__)
        return Verdict("release", delay="1 second")
    except BaseException as error:
        # No handler may end the worker, even by SystemExit.  But on the main thread, as in a
        # test, KeyboardInterrupt is the user's.
        if isinstance(error, KeyboardInterrupt) and current_thread() is main_thread():
            raise
        if job._verdict is not None and job._verdict.is_failure:
            job._log(logging.WARNING, "failed: %r", job._verdict.error)
            return job._verdict._replace(trace=trace_of(error))
        job._error = error
        verdict = failure(error)
        if job.abort_reason is None:
            job._log(logging.ERROR, "failed: %r", verdict.error, error=error)
        return verdict


async def _call(handler: Handler, job: BaseJob, *conn: Any) -> Verdict:
    job._check_aborted()
    job._log(logging.DEBUG, "started")
    result = handler.function(job, *conn)
    if handler.is_async:
        result = await _until_aborted(job, result)
    elif inspect.isawaitable(result) or inspect.isgenerator(result) or inspect.isasyncgen(result):
        # Its work has not been done, though it looks like a success.
        raise TypeError(
            f"the handler returned a {type(result).__name__}, which nothing would run;"
            ' make it, and any decorator around it, with "async def", and without "yield"'
        )

    job._check_aborted()
    if job._verdict is None:
        return _ack(job, result)
    if job._verdict.is_failure:
        raise Ended(job._verdict.error)
    return job._verdict


async def _until_aborted(job: BaseJob, handler: Awaitable[Any]) -> Any:
    """Await a handler, and cancel it if its job is aborted meanwhile."""
    task, running = asyncio.current_task(), True
    assert task is not None

    def cancel() -> None:
        # By the time that the loop gets to this, the task may have gone on to its commit.
        if running:
            task.cancel()

    try:
        with job._on_abort(lambda: task.get_loop().call_soon_threadsafe(cancel)):
            return await handler
    finally:
        running = False


def _ack(job: BaseJob, result: Any) -> Verdict:
    job._log(logging.DEBUG, "returned")
    if result is None:
        return ACK
    try:
        text = sendable(json_text(result))
    except Exception as error:
        job._log(logging.WARNING, "done, but its result is dropped: %r", describe(error))
        return ACK
    return Verdict("ack", result=text)


async def _call_in_transaction(
    handler: Handler, job: BaseJob, begin: Callable[[], Transaction]
) -> None:
    settled = False
    async with AsyncExitStack() as stack:
        try:
            job._conn = await enter(stack, begin())
        except Exception as error:
            raise _NotBegun from error
        if is_async(job._conn) != handler.is_async:
            raise TypeError(
                'an "async def" handler needs an asyncio connection, and any other a blocking one'
            )

        if settings := job.settings:
            await execute(job._conn, _sql.apply_settings(settings))
        verdict = await _call(handler, job, job._conn)
        if job._deferred_checkpoint is not None:
            await execute(job._conn, job._deferred_checkpoint)
        if verdict.result is None:
            await settle_on(job._conn, job, verdict)
        else:
            await settle_or_amend(job._conn, job, verdict)
        settled = True

    # The transaction's context manager swallowed an exception, as psycopg's does Rollback.
    if not settled:
        raise RuntimeError("the handler rolled its transaction back")


async def settle_on(conn: Any, job: BaseJob, verdict: Verdict) -> None:
    """Settle a job in the connection's transaction, which must roll back if this raises."""
    if stale := await execute(conn, settle([job._receipt], [verdict])):
        raise JobAborted(stale[job._receipt])


async def settle_or_amend(conn: Any, job: BaseJob, verdict: Verdict) -> None:
    """The same, with the second best in place of a verdict that the server refuses."""
    try:
        async with AsyncExitStack() as stack:
            await enter(stack, savepoint(conn))
            await settle_on(conn, job, verdict)
    except Exception as error:
        amended = amend(job, verdict, error) if is_refusal(error) else None
        if amended is None:
            raise
        await settle_or_amend(conn, job, amended)


def amend(job: BaseJob, verdict: Verdict, refusal: BaseException) -> Verdict | None:
    if sqlstate(refusal) == "55000":  # the receipt is stale
        return None
    if verdict.result is not None:
        job._log(logging.WARNING, "done, but its result is dropped: %r", describe(refusal))
    else:
        job._log(logging.ERROR, "its %s was refused: %r", verdict.action, describe(refusal))
    return second_best(verdict, refusal)
