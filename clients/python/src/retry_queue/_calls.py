"""The producer's calls, for blocking connections.  retry_queue.aio has the same for asyncio."""

from collections.abc import Iterable
from typing import Any, Unpack

from . import _sql
from ._connections import Connection, run
from ._sql import BatchOptions, CancelOutcome, JobOptions, JobResult, Published
from ._values import EMPTY, Duration, JobId, Key


def enqueue(
    conn: Connection, queue: str, payload: Any = EMPTY, **options: Unpack[JobOptions]
) -> int:
    """Make a job, which exists once the connection's transaction commits.  Returns its id."""
    return run(conn, _sql.enqueue(queue, payload, options))


def enqueue_batch(
    conn: Connection, queue: str, payloads: Iterable[Any], **options: Unpack[BatchOptions]
) -> list[int]:
    """Make a job of each payload, in one statement.  Returns their ids, in order."""
    return run(conn, _sql.enqueue_batch(queue, payloads, options))


def publish(
    conn: Connection,
    topic: str,
    payload: Any = EMPTY,
    *,
    resource: Key | None = None,
    message_id: Key | None = None,
    **options: Unpack[JobOptions],
) -> Published:
    """Make a job in each queue that subscribes to the topic."""
    return run(conn, _sql.publish(topic, payload, resource, message_id, options))


def signal(conn: Connection, queue: str, key: Key, name: str, payload: Any = EMPTY) -> int:
    """Send a signal to the queue's unfinished jobs with this key.  Returns their number."""
    return run(conn, _sql.signal(queue, key, name, payload))


def cancel(
    conn: Connection, job_id: JobId, *, reason: str | None = None, cascade: bool = False
) -> CancelOutcome:
    """Cancel a job.  One that is running may still succeed, but is not tried again."""
    return run(conn, _sql.cancel(job_id, reason, cascade))


def cancel_by_key(
    conn: Connection, queue: str, key: Key, *, reason: str | None = None, cascade: bool = False
) -> dict[int, CancelOutcome]:
    """Cancel the queue's unfinished jobs with this key.  Returns the outcome for each id."""
    return run(conn, _sql.cancel_by_key(queue, key, reason, cascade))


def wait_job(conn: Connection, job_id: JobId, timeout: Duration | None = None) -> JobResult:
    """Wait until a committed job is finished or dead, or for the timeout (30 seconds)."""
    return run(conn, _sql.wait_job(job_id, timeout))
