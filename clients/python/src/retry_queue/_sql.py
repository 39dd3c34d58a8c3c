"""The extension's functions as statements, with their options and their results.

Each builder checks and encodes its arguments and returns a Call, without any I/O, so the
blocking and the asyncio functions share them.  A Call selects one value, JSON as text.
"""

import json
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Generic, Literal, NamedTuple, TypeAlias, TypedDict, TypeVar

from . import _tracing
from ._values import (
    Duration,
    JobId,
    Key,
    array_of,
    id_text,
    int_text,
    interval_text,
    json_text,
    key_text,
    sendable,
    time_text,
)

T = TypeVar("T")

CancelOutcome: TypeAlias = Literal["cancelled", "running", "finished", "not_found"]


class _CommonOptions(TypedDict, total=False):
    delay: Duration | None
    run_at: datetime | None
    priority: int | None
    if_exists: Literal["keep", "error", "replace", "coalesce"] | None
    headers: Mapping[str, Any] | None
    expires_at: datetime | None
    max_attempts: int | None
    backoff: str | None
    timeout: Duration | None
    after: Iterable[JobId] | None
    if_failed: Literal["wait", "cancel", "run"] | None


class JobOptions(_CommonOptions, total=False):
    """The job options of the SQL function enqueue.  None means the default."""

    key: Key | None
    unique_key: Key | None
    ordering_key: Key | None
    tenant: Key | None


class BatchOptions(_CommonOptions, total=False):
    """The same for enqueue_batch, with a key for each payload."""

    keys: Iterable[Key | None] | None
    unique_keys: Iterable[Key | None] | None
    ordering_keys: Iterable[Key | None] | None
    tenants: Iterable[Key | None] | None


class Published(NamedTuple):
    message_id: str
    jobs: int


class JobResult(NamedTuple):
    """Where a job stood when wait_job returned."""

    state: str
    result: Any
    error: str | None


class Outcome(NamedTuple):
    """What became of a job that another has waited for."""

    job_id: int
    key: str | None
    state: str
    result: Any
    error: str | None


@dataclass(frozen=True)
class Call(Generic[T]):
    sql: str  # with {} in the place of each argument
    arguments: list[str]
    convert: Callable[[Any], T]

    def decode(self, text: str | None) -> T:
        return self.convert(None if text is None else json.loads(text))


_TEXT = ("text", key_text)
_TEXTS = ("text[]", array_of(lambda key: None if key is None else key_text(key)))
_JSON = ("jsonb", json_text)
_INT = ("int", int_text)
_IDS = ("bigint[]", array_of(id_text))
_INTERVAL = ("interval", interval_text)
_TIME = ("timestamptz", time_text)

# An argument has the same type in every function that takes it.  Those not listed are text.
_TYPES: dict[str, tuple[str, Callable[[Any], str]]] = {
    "after": _IDS,
    "backoff": ("retry_queue.backoff", key_text),
    "cascade": ("boolean", lambda value: str(bool(value))),
    "delay": _INTERVAL,
    "expires_at": _TIME,
    "headers": _JSON,
    "job_id": ("bigint", id_text),
    "jobs": _IDS,
    "keys": _TEXTS,
    "lease": _INTERVAL,
    "max_attempts": _INT,
    "ordering_keys": _TEXTS,
    "payload": _JSON,
    "payloads": ("jsonb[]", array_of(json_text)),
    "priority": _INT,
    "queues": _TEXTS,
    "run_at": _TIME,
    "settings": _JSON,
    "tenants": _TEXTS,
    "timeout": _INTERVAL,
    "unique_keys": _TEXTS,
    "value": _JSON,
}


def call(
    function: str, select: str, convert: Callable[[Any], T], /, **arguments: object
) -> Call[T]:
    """A call of a function, whose rows "select" knows as r, with the arguments that are given."""
    named, texts = [], []
    for name, value in arguments.items():
        # As a payload or a checkpoint, None is JSON's null.
        if value is None and name not in ("payload", "value"):
            continue
        sql_type, encode = _TYPES.get(name, _TEXT)
        try:
            texts.append(sendable(encode(value)))
        except (TypeError, ValueError) as error:
            error.add_note(f'in the argument "{name}" of {function}')
            raise
        named.append(f'"{name}" => CAST({{}} AS text)::{sql_type}')
    sql = f"SELECT ({select})::text FROM retry_queue.{function}({', '.join(named)}) r"
    return Call(sql, texts, convert)


def _job_options(known: frozenset[str], options: Mapping[str, Any]) -> dict[str, Any]:
    if unknown := options.keys() - known:
        raise TypeError(f"there is no option {min(unknown)!r}; use {', '.join(sorted(known))}")
    return {**options, "headers": _tracing.with_context(options.get("headers"))}


def enqueue(queue: str, payload: Any, options: JobOptions) -> Call[int]:
    given = _job_options(JobOptions.__optional_keys__, options)
    return call("enqueue", "r", int, queue=queue, payload=payload, **given)


def enqueue_batch(queue: str, payloads: Iterable[Any], options: BatchOptions) -> Call[list[int]]:
    given = _job_options(BatchOptions.__optional_keys__, options)
    return call("enqueue_batch", "to_json(r)", list, queue=queue, payloads=payloads, **given)


def publish(
    topic: str, payload: Any, resource: Key | None, message_id: Key | None, options: JobOptions
) -> Call[Published]:
    return call(
        "publish",
        "to_json(r)",
        lambda row: Published(**row),
        topic=topic,
        payload=payload,
        resource=resource,
        message_id=message_id,
        **_job_options(JobOptions.__optional_keys__, options),
    )


def signal(queue: str, key: Key, name: str, payload: Any) -> Call[int]:
    return call("signal", "r", int, queue=queue, key=key, name=name, payload=payload)


def cancel(job_id: JobId, reason: str | None, cascade: bool) -> Call[CancelOutcome]:
    return call(
        "cancel", "to_json(r)", lambda word: word, job_id=job_id, reason=reason, cascade=cascade
    )


def cancel_by_key(
    queue: str, key: Key, reason: str | None, cascade: bool
) -> Call[dict[int, CancelOutcome]]:
    return call(
        "cancel_by_key",
        "json_agg(json_build_array(r.job_id, r.outcome))",
        lambda rows: dict(rows or ()),
        queue=queue,
        key=key,
        reason=reason,
        cascade=cascade,
    )


def wait_job(job_id: JobId, timeout: Duration | None) -> Call[JobResult]:
    return call(
        "wait_job",
        "json_build_array(r.state, r.result, r.error)",
        JobResult._make,
        job_id=job_id,
        timeout=timeout,
    )


def apply_settings(settings: Mapping[str, str]) -> Call[dict[str, str]]:
    return call("apply_settings", "r", dict, settings=settings)


def checkpoint(receipt: str, value: Any) -> Call[None]:
    return call("checkpoint", "NULL", lambda _: None, receipt=receipt, value=value)


def suspend(
    receipt: str, jobs: Iterable[JobId] | None, signal: str | None, timeout: Duration | None
) -> Call[None]:
    return call(
        "suspend",
        "NULL",
        lambda _: None,
        receipt=receipt,
        jobs=jobs,
        signal=signal,
        timeout=timeout,
    )


def outcomes(receipt: str) -> Call[list[Outcome]]:
    return call(
        "outcomes",
        "json_agg(json_build_array(r.job_id, r.key, r.state, r.result, r.error))",
        lambda rows: [Outcome(*row) for row in rows or ()],
        receipt=receipt,
    )
