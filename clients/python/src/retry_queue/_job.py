"""A job, as its handler sees it."""

import json
import logging
import threading
from collections.abc import Callable, Coroutine, Iterable, Iterator, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime
from functools import cached_property
from typing import Any, Literal, NoReturn, Protocol, TypeVar

from . import _sql
from ._connections import drive, execute
from ._sql import Call, Outcome
from ._values import Duration, JobId, interval_text, parse_json, storable
from ._verdict import MAX_MESSAGE, Verdict

T = TypeVar("T")

logger = logging.getLogger("retry_queue")

AbortReason = Literal["aborted", "lost", "timeout", "stopping"]

# JSON comes as text and is parsed when the handler asks, so that a value which Python cannot
# parse fails that job alone.  Times come as numbers, whatever the session's DateStyle.
COLUMNS = """r.queue, r.job_id, r.receipt, r.attempt, r.max_attempts, r.priority, r.key,
    r.ordering_key, r.tenant, r.message_id, r.topic, r.resource, r.woken_by, r.last_error,
    r.payload::text, r.headers::text, r.checkpoint::text, r.signal::text, r.settings::text,
    date_part('epoch', r.enqueued_at), date_part('epoch', r.timeout)"""


class JobAborted(Exception):
    """The job is no longer this handler's, so nothing that the handler does will count."""


class Ended(BaseException):
    """Stops a handler at give_up or retry_in.  "except Exception" lets it through."""


class Caller(Protocol):
    """Runs a job's own calls, when its handler has no transaction to run them in."""

    def __call__(self, job: "BaseJob", call: Call[T], /) -> Coroutine[Any, Any, T]: ...


class BaseJob:
    """The fields are those of the SQL function receive_any."""

    queue: str
    id: int
    attempt: int
    max_attempts: int
    priority: int
    key: str | None
    ordering_key: str | None
    tenant: str | None
    message_id: str | None
    topic: str | None
    resource: str | None
    woken_by: Literal["jobs", "signal", "timeout"] | None
    last_error: str | None

    payload_json: str
    """The payload as the server has it, for a parser that keeps every digit of a fraction."""

    abort_reason: AbortReason | None = None
    """Why "aborted" is set."""

    _receipt: str
    _timeout: float
    _conn: Any = None  # of the handler's transaction
    _verdict: Verdict | None = None  # that the handler has asked for
    _error: BaseException | None = None  # that has failed the attempt
    _deferred_checkpoint: Call[None] | None = None

    def __init__(self, row: Sequence[Any], caller: Caller) -> None:
        (
            self.queue,
            self.id,
            self._receipt,
            self.attempt,
            self.max_attempts,
            self.priority,
            self.key,
            self.ordering_key,
            self.tenant,
            self.message_id,
            self.topic,
            self.resource,
            self.woken_by,
            self.last_error,
            self.payload_json,
            self._headers,
            self._checkpoint,
            self._signal,
            self._settings,
            self._enqueued_at,
            self._timeout,
        ) = row
        self._caller = caller
        self._interrupts: list[Callable[[], object]] = []
        self._interrupts_lock = threading.Lock()
        self.aborted = threading.Event()
        """Set when the handler should stop.  An async handler is also cancelled."""

    def __repr__(self) -> str:
        return f"<job {self.id} of queue {self.queue!r}, attempt {self.attempt}>"

    @cached_property
    def payload(self) -> Any:
        return json.loads(self.payload_json)

    @property
    def headers(self) -> dict[str, Any]:
        return parse_json(self._headers) or {}

    @property
    def checkpoint(self) -> Any:
        """The last checkpoint that was saved, or None."""
        return parse_json(self._checkpoint)

    @property
    def signal(self) -> Any:
        """The payload of the signal that woke the job, or None."""
        return parse_json(self._signal)

    @property
    def settings(self) -> dict[str, str] | None:
        """The settings that the job carries, by name, or None if it carries none."""
        settings: dict[str, str] | None = parse_json(self._settings)
        return settings

    @property
    def enqueued_at(self) -> datetime:
        return datetime.fromtimestamp(self._enqueued_at, UTC)

    def give_up(self, reason: object = "the handler gave up") -> NoReturn:
        """Stop the handler, undo its transaction, and make the job dead."""
        self._end(Verdict("give_up", error=storable(str(reason), MAX_MESSAGE), code="RQ001"))

    def retry_in(
        self,
        delay: Duration,
        reason: object = "the handler asked for a retry",
        *,
        pause_tenant: bool = False,
    ) -> NoReturn:
        """Stop the handler, undo its transaction, and fail the attempt with this backoff."""
        self._end(
            Verdict(
                "pause_tenant" if pause_tenant else "nack",
                error=storable(str(reason), MAX_MESSAGE),
                code="RQ002",
                delay=storable(interval_text(delay), MAX_MESSAGE),
            )
        )

    def snooze(self, delay: Duration) -> None:
        """When the handler returns, have the job run again after the delay, with fresh attempts."""
        self._decide(Verdict("snooze", delay=storable(interval_text(delay), MAX_MESSAGE)))

    def suspend(
        self,
        *,
        jobs: Iterable[JobId] | None = None,
        signal: str | None = None,
        timeout: Duration | None = None,
    ) -> None:
        """When the handler returns, have the job wait for the first of these, and run again."""
        suspension = _sql.suspend(self._receipt, jobs, signal, timeout)
        self._decide(Verdict("suspend", suspension=suspension))

    def _decide(self, verdict: Verdict) -> None:
        # As in SQL, a handler cannot undo give_up or retry_in by catching it.
        if self._verdict is None or not self._verdict.is_failure:
            self._verdict = verdict

    def _end(self, verdict: Verdict) -> NoReturn:
        self._decide(verdict)
        raise Ended(verdict.error)

    async def _save_checkpoint(self, value: Any) -> None:
        call = _sql.checkpoint(self._receipt, value)
        if self._conn is None:
            await self._caller(self, call)
        else:
            # It locks the job's row, which would keep the lease from being renewed.
            self._deferred_checkpoint = call
        self._checkpoint = call.arguments[-1]

    async def _outcomes(self) -> list[Outcome]:
        call = _sql.outcomes(self._receipt)
        return await (self._caller(self, call) if self._conn is None else execute(self._conn, call))

    def _abort(self, reason: AbortReason) -> None:
        with self._interrupts_lock:
            if self.abort_reason is None:
                self.abort_reason = reason
                self.aborted.set()
                for interrupt in self._interrupts:
                    interrupt()

    def _check_aborted(self) -> None:
        if self.abort_reason is not None:
            raise JobAborted(self.abort_reason)

    @contextmanager
    def _on_abort(self, interrupt: Callable[[], object]) -> Iterator[None]:
        """Within this block an abort calls the function, on another thread.  It must not block."""
        with self._interrupts_lock:
            self._check_aborted()
            self._interrupts.append(interrupt)
        try:
            yield
        finally:
            with self._interrupts_lock:
                self._interrupts.remove(interrupt)

    def _log(
        self, level: int, message: str, *arguments: object, error: BaseException | None = None
    ) -> None:
        if logger.isEnabledFor(level):
            fields = {"job_id": self.id, "queue": self.queue, "attempt": self.attempt}
            template = "job %d of queue %r, attempt %d: " + message
            logger.log(level, template, *fields.values(), *arguments, exc_info=error, extra=fields)


class Job(BaseJob):
    """What a handler made with "def" is given."""

    def save_checkpoint(self, value: Any) -> None:
        """Store a value for later attempts: at once, or with the handler's transaction."""
        drive(self._save_checkpoint(value))

    def outcomes(self) -> list[Outcome]:
        """What became of the jobs that this one has waited for."""
        return drive(self._outcomes())


class AsyncJob(BaseJob):
    """What a handler made with "async def" is given."""

    async def save_checkpoint(self, value: Any) -> None:
        """Store a value for later attempts: at once, or with the handler's transaction."""
        await self._save_checkpoint(value)

    async def outcomes(self) -> list[Outcome]:
        """What became of the jobs that this one has waited for."""
        return await self._outcomes()
