"""Tasks as jobs.  A task's queue_name is the queue, and its result's id is the job's."""

import bisect
import json
import re
from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Any

from django.core.exceptions import ImproperlyConfigured
from django.db import DEFAULT_DB_ALIAS, connections
from django.tasks import Task, TaskResult, TaskResultStatus
from django.tasks.backends.base import BaseTaskBackend
from django.tasks.base import TaskError
from django.tasks.exceptions import InvalidTask, TaskResultDoesNotExist
from django.tasks.signals import task_enqueued
from django.utils import timezone
from django.utils.json import normalize_json
from django.utils.module_loading import import_string

from .._calls import enqueue

# Where the priorities 1 to 9 begin, among Django's -100 to 100.  Small numbers stay distinct.
_PRIORITY_STEPS = (0, 1, 2, 3, 5, 10, 25, 50, 100)

_STATUSES = {
    "running": TaskResultStatus.RUNNING,
    "done": TaskResultStatus.SUCCESSFUL,
    "dead": TaskResultStatus.FAILED,
    "cancelled": TaskResultStatus.FAILED,
    "expired": TaskResultStatus.FAILED,
}

_JOB = """
SELECT j.queue, j.state, j.payload::text, j.result::text, j.enqueued_at, j.started_at,
       coalesce(j.finished_at, j.updated_at), j.attempted_by, e.first_started_at, e.failures
  FROM retry_queue.jobs j,
       LATERAL (SELECT min(started_at),
                       json_agg(json_build_array(attempted_by, message, context) ORDER BY at)::text
                  FROM retry_queue.job_events
                 WHERE job_id = j.id AND event IN ('failed', 'dead')) e (first_started_at, failures)
 WHERE j.id = %s::bigint"""


class Backend(BaseTaskBackend):
    supports_defer = True
    supports_async_task = True
    supports_get_result = True
    supports_priority = True

    def __init__(self, alias: str, params: Mapping[str, Any]) -> None:
        super().__init__(alias, params)  # type: ignore[no-untyped-call]
        if unknown := self.options.keys() - {"DATABASE", "ATOMIC_QUEUES"}:
            raise ImproperlyConfigured(
                f"TASKS[{alias!r}] has no option {min(unknown)!r}; use DATABASE or ATOMIC_QUEUES."
            )
        self.database: str = self.options.get("DATABASE", DEFAULT_DB_ALIAS)
        self.atomic_queues = frozenset(self.options.get("ATOMIC_QUEUES", ()))
        if self.queues and not self.atomic_queues <= self.queues:
            raise ImproperlyConfigured(
                f"ATOMIC_QUEUES of TASKS[{alias!r}] must be a list of names from its QUEUES."
            )

    def enqueue(self, task: Task, args: Sequence[Any], kwargs: Mapping[str, Any]) -> TaskResult:
        """Make the job in the current transaction, so there is no need for on_commit."""
        self.validate_task(task)  # type: ignore[no-untyped-call]
        payload = {
            "task": task.module_path,
            "args": normalize_json(args),
            "kwargs": normalize_json(kwargs),
            "priority": task.priority,
            "run_after": task.run_after and _aware(task.run_after).isoformat(),
        }
        job_id = enqueue(
            connections[self.database],
            task.queue_name,
            payload,
            priority=bisect.bisect(_PRIORITY_STEPS, task.priority),
            run_at=task.run_after and _aware(task.run_after),
        )
        result = self.result_of(task, job_id, payload, TaskResultStatus.READY, timezone.now())
        task_enqueued.send(type(self), task_result=result)
        return result

    def get_result(self, result_id: str) -> TaskResult:
        digits = str(result_id).strip()
        row = None
        if digits.isascii() and digits.isdigit() and len(digits) < 20 and int(digits) < 2**63:
            with connections[self.database].cursor() as cursor:
                cursor.execute(_JOB, [digits])
                row = cursor.fetchone()
        if row is None:
            raise TaskResultDoesNotExist(result_id)

        queue, state, payload, value, enqueued_at, started_at, ended_at, worker, first, failures = (
            row
        )
        try:
            payload = json.loads(payload)
            task = self.task_of(queue, payload)
        except (InvalidTask, ImportError) as error:
            raise TaskResultDoesNotExist(result_id) from error

        failures = json.loads(failures or "[]")
        workers = [name or "" for name, _, _ in failures]
        if state in ("running", "done"):
            workers.append(worker or "")
        status = _STATUSES.get(state, TaskResultStatus.READY)
        result = self.result_of(task, int(digits), payload, status, enqueued_at)
        update(
            result,
            started_at=first or started_at,
            last_attempted_at=started_at,
            finished_at=ended_at if result.is_finished else None,
            errors=[_error(message, trace) for _, message, trace in failures],
            worker_ids=workers,
            _return_value=value and json.loads(value),
        )
        return result

    def task_of(self, queue: str, payload: Any) -> Task:
        """The task that a payload names.  Nothing but a function marked with @task will do."""
        match payload:
            case {"task": str(path), "args": list(), "kwargs": dict()}:
                task = import_string(path)
            case _:
                raise InvalidTask("The job's payload is not that of a task.")
        if not isinstance(task, Task):
            raise InvalidTask(f"{path!r} is not a task.")
        run_after = payload.get("run_after")
        chosen: Task = task.using(
            backend=self.alias,
            queue_name=queue,
            priority=payload.get("priority"),
            run_after=run_after and datetime.fromisoformat(run_after),
        )
        return chosen

    def result_of(
        self, task: Task, job_id: int, payload: Any, status: Any, enqueued_at: datetime
    ) -> TaskResult:
        return TaskResult(
            task=task,
            id=str(job_id),
            status=status,
            enqueued_at=enqueued_at,
            started_at=None,
            last_attempted_at=None,
            finished_at=None,
            args=payload["args"],
            kwargs=payload["kwargs"],
            backend=self.alias,
            errors=[],
            worker_ids=[],
        )


def update(result: TaskResult, **fields: object) -> None:
    """A TaskResult is frozen, and this is how Django's own backends change one."""
    for name, value in fields.items():
        object.__setattr__(result, name, value)


def _aware(time: datetime) -> datetime:
    """Without USE_TZ, Django's times are naive ones of the setting TIME_ZONE."""
    if time.utcoffset() is None:
        return time.replace(tzinfo=timezone.get_default_timezone())
    return time


def _error(message: str, trace: str | None) -> TaskError:
    """A failure that no exception caused, such as a lapsed lease, counts as a RuntimeError."""
    name = message.partition(":")[0]
    if trace is None or not re.search(rf"^\W*{re.escape(name)}\b(:|$)", trace, re.MULTILINE):
        return TaskError(exception_class_path="builtins.RuntimeError", traceback=trace or message)
    return TaskError(
        exception_class_path=name if "." in name else f"builtins.{name}", traceback=trace
    )
