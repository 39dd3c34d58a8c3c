"""Running tasks: a Worker whose handlers call them, as Django's own backend would."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from functools import partial
from traceback import format_exception
from typing import Any

from django.conf import settings
from django.core.exceptions import ImproperlyConfigured
from django.db import connections, reset_queries, transaction
from django.tasks import (
    DEFAULT_TASK_BACKEND_ALIAS,
    TaskContext,
    TaskResult,
    TaskResultStatus,
    task_backends,
)
from django.tasks.base import TaskError
from django.tasks.signals import task_finished, task_started
from django.utils import timezone
from django.utils.json import normalize_json
from psycopg.conninfo import make_conninfo

from .. import testing
from .._engine import consumer_name
from .._job import Job, logger
from .._verdict import describe
from .._worker import Worker
from ._backend import Backend, update

# What Django passes to psycopg.connect that is not for libpq.
_NOT_FOR_LIBPQ = ("context", "cursor_factory", "prepare_threshold", "row_factory")

# Where a task leaves its result for _atomic.  Each job has a context of its own.
_uncommitted: ContextVar[list[tuple[TaskResult, Any]] | None] = ContextVar(
    "uncommitted", default=None
)


@dataclass(frozen=True, slots=True, kw_only=True)
class JobContext(TaskContext):
    """What a task with takes_context=True is given."""

    job: Job


def find_backend(alias: str) -> Backend:
    backend = task_backends[alias]
    if not isinstance(backend, Backend):
        raise ImproperlyConfigured(
            f'The BACKEND of TASKS[{alias!r}] is not "retry_queue.django.Backend".'
        )
    return backend


def make_worker(backend: Backend, queues: Iterable[str] | None) -> Worker:
    """A worker for the backend's QUEUES or, since an empty list allows any, for those given."""
    names = sorted(backend.queues or {*(queues or ())})
    if not names:
        raise ImproperlyConfigured(f"TASKS[{backend.alias!r}] has no QUEUES, so name those to run.")
    worker = Worker(_conninfo(backend.database))
    for queue in names:
        atomic = queue in backend.atomic_queues and partial(_atomic, backend.database)
        worker.handler(queue, transactional=atomic)(partial(_run_task, backend))
    return worker


def run_due(
    backend: str = DEFAULT_TASK_BACKEND_ALIAS,
    queues: Iterable[str] | None = None,
    *,
    max_jobs: int | None = None,
    raise_errors: bool = True,
) -> int:
    """Run the due tasks in a test's own transaction.  Returns the number of attempts."""
    found = find_backend(backend)
    names = None if queues is None else [queues] if isinstance(queues, str) else [*queues]
    worker = make_worker(found, names)
    return testing.run_due(
        worker, connections[found.database], names, max_jobs=max_jobs, raise_errors=raise_errors
    )


def _conninfo(database: str) -> str:
    connection = connections[database]
    if connection.vendor != "postgresql":
        raise ImproperlyConfigured(f"DATABASES[{database!r}] is not a PostgreSQL database.")
    parameters = connection.get_connection_params()
    for name in _NOT_FOR_LIBPQ:
        parameters.pop(name, None)
    if role := connection.settings_dict["OPTIONS"].get("assume_role"):
        escaped = role.replace("\\", "\\\\").replace(" ", "\\ ")
        parameters["options"] = f"{parameters.get('options', '')} -c role={escaped}"
    return make_conninfo("", **parameters)


@contextmanager
def _as_a_request() -> Iterator[None]:
    """Honour CONN_MAX_AGE, and drop broken connections, as Django does around a request."""

    def tidy() -> None:
        for connection in connections.all(initialized_only=True):
            if not connection.in_atomic_block:
                connection.close_if_unusable_or_obsolete()

    tidy()
    try:
        yield
    finally:
        tidy()


@contextmanager
def _atomic(database: str) -> Iterator[Any]:
    """The transaction of a task of ATOMIC_QUEUES, which has not succeeded until this commits."""
    returned: list[tuple[TaskResult, Any]] = []
    _uncommitted.set(returned)
    committed = False

    def on_commit() -> None:
        nonlocal committed
        committed = True
        for result, value in returned:
            _succeeded(result, value)

    try:
        with _as_a_request(), transaction.atomic(using=database):
            transaction.on_commit(on_commit, using=database)
            yield connections[database]
    except BaseException as error:
        if committed:
            logger.exception("a task is done, but an on_commit callback of its has failed")
            return
        for result, _ in returned:
            _failed(result, error)
        raise


def _succeeded(result: TaskResult, value: Any) -> None:
    update(result, _return_value=value)
    _finished(result, TaskResultStatus.SUCCESSFUL)


def _failed(result: TaskResult, error: BaseException) -> None:
    path = f"{type(error).__module__}.{type(error).__qualname__}"
    trace = "".join(format_exception(error))
    result.errors.append(TaskError(exception_class_path=path, traceback=trace))
    _finished(result, TaskResultStatus.FAILED)


def _finished(result: TaskResult, status: Any) -> None:
    update(result, status=status, finished_at=timezone.now())

    # A receiver's error is logged by Django, and must not have the work done again.
    task_finished.send_robust(type(result.task.get_backend()), task_result=result)


def _run_task(backend: Backend, job: Job, _connection: Any = None) -> Any:
    if settings.DEBUG:
        reset_queries()
    with _as_a_request():
        task = backend.task_of(job.queue, job.payload)
        enqueued_at = job.enqueued_at if settings.USE_TZ else timezone.make_naive(job.enqueued_at)
        result = backend.result_of(task, job.id, job.payload, TaskResultStatus.RUNNING, enqueued_at)

        # Django counts attempts by this list.  Who made the earlier ones is left to get_result.
        workers = [""] * (job.attempt - 1) + [consumer_name()]
        now = timezone.now()
        update(result, started_at=now, last_attempted_at=now, worker_ids=workers)
        task_started.send(type(backend), task_result=result)

        context = [JobContext(task_result=result, job=job)] if task.takes_context else []
        try:
            value = _json_or_give_up(job, task.call(*context, *result.args, **result.kwargs))
        except BaseException as error:
            _failed(result, error)
            raise

        # A task that has snoozed or suspended has not finished.
        if job._verdict is None:
            if (uncommitted := _uncommitted.get()) is None:
                _succeeded(result, value)
            else:
                uncommitted.append((result, value))
        return value


def _json_or_give_up(job: Job, value: Any) -> Any:
    """In Django a task fails by returning what is not JSON.  Another attempt would do so too."""
    try:
        return normalize_json(value)
    except (TypeError, ValueError, RecursionError) as error:
        job.give_up(describe(error))
