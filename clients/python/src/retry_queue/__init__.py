"""Jobs and workers for the PostgreSQL extension retry_queue.

The functions here run on the application's own connection, in its transaction;
retry_queue.aio has them for asyncio.  A Worker runs the jobs.  Retries, limits, keys,
tenants and workflows are the server's business, and none of their logic is here.
"""

from ._calls import cancel, cancel_by_key, enqueue, enqueue_batch, publish, signal, wait_job
from ._engine import WorkerStuck
from ._job import AsyncJob, Job, JobAborted
from ._sql import BatchOptions, JobOptions, JobResult, Outcome, Published
from ._values import Duration, JsonText
from ._worker import Worker

__all__ = [
    "AsyncJob",
    "BatchOptions",
    "Duration",
    "Job",
    "JobAborted",
    "JobOptions",
    "JobResult",
    "JsonText",
    "Outcome",
    "Published",
    "Worker",
    "WorkerStuck",
    "cancel",
    "cancel_by_key",
    "enqueue",
    "enqueue_batch",
    "publish",
    "signal",
    "wait_job",
]
