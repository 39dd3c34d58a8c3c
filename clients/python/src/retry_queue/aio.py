"""The producer's calls, for the asyncio connections of psycopg and SQLAlchemy."""

from collections.abc import Iterable
from typing import Any, Unpack

from . import _sql
from ._connections import AsyncConnection, run_async
from ._sql import BatchOptions, CancelOutcome, JobOptions, JobResult, Published
from ._values import EMPTY, Duration, JobId, Key

__all__ = ["cancel", "cancel_by_key", "enqueue", "enqueue_batch", "publish", "signal", "wait_job"]


async def enqueue(
    conn: AsyncConnection, queue: str, payload: Any = EMPTY, **options: Unpack[JobOptions]
) -> int:
    """Make a job, which exists once the connection's transaction commits.  Returns its id."""
    return await run_async(conn, _sql.enqueue(queue, payload, options))


async def enqueue_batch(
    conn: AsyncConnection, queue: str, payloads: Iterable[Any], **options: Unpack[BatchOptions]
) -> list[int]:
    """Make a job of each payload, in one statement.  Returns their ids, in order."""
    return await run_async(conn, _sql.enqueue_batch(queue, payloads, options))


async def publish(
    conn: AsyncConnection,
    topic: str,
    payload: Any = EMPTY,
    *,
    resource: Key | None = None,
    message_id: Key | None = None,
    **options: Unpack[JobOptions],
) -> Published:
    """Make a job in each queue that subscribes to the topic."""
    return await run_async(conn, _sql.publish(topic, payload, resource, message_id, options))


async def signal(
    conn: AsyncConnection, queue: str, key: Key, name: str, payload: Any = EMPTY
) -> int:
    """Send a signal to the queue's unfinished jobs with this key.  Returns their number."""
    return await run_async(conn, _sql.signal(queue, key, name, payload))


async def cancel(
    conn: AsyncConnection, job_id: JobId, *, reason: str | None = None, cascade: bool = False
) -> CancelOutcome:
    """Cancel a job.  One that is running may still succeed, but is not tried again."""
    return await run_async(conn, _sql.cancel(job_id, reason, cascade))


async def cancel_by_key(
    conn: AsyncConnection, queue: str, key: Key, *, reason: str | None = None, cascade: bool = False
) -> dict[int, CancelOutcome]:
    """Cancel the queue's unfinished jobs with this key.  Returns the outcome for each id."""
    return await run_async(conn, _sql.cancel_by_key(queue, key, reason, cascade))


async def wait_job(
    conn: AsyncConnection, job_id: JobId, timeout: Duration | None = None
) -> JobResult:
    """Wait until a committed job is finished or dead, or for the timeout (30 seconds)."""
    return await run_async(conn, _sql.wait_job(job_id, timeout))
