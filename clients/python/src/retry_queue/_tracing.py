"""Trace context, carried from a producer to a handler in the job's headers.

OpenTelemetry's API does the work.  Without its SDK it records nothing, and only passes on
the context that a job came with.
"""

from collections.abc import Mapping
from contextlib import AbstractContextManager
from typing import Any

from opentelemetry import propagate, trace

_tracer = trace.get_tracer("retry_queue")


def with_context(headers: Mapping[str, Any] | None) -> dict[str, Any] | None:
    """The headers with the current context, unless they bring their own."""
    carrier: dict[str, Any] = {}
    if headers is None or "traceparent" not in headers:
        propagate.inject(carrier)
    return {**carrier, **(headers or {})} or None


def span(
    queue: str, job_id: int, attempt: int, headers: Mapping[str, Any]
) -> AbstractContextManager[trace.Span]:
    """The span of one attempt, a child of the producer's."""
    carrier = {name: value for name, value in headers.items() if isinstance(value, str)}
    return _tracer.start_as_current_span(
        f"process {queue}",
        context=propagate.extract(carrier) if carrier else None,
        kind=trace.SpanKind.CONSUMER,
        attributes={
            "messaging.system": "retry_queue",
            "messaging.operation.type": "process",
            "messaging.destination.name": queue,
            "messaging.message.id": str(job_id),
            "messaging.retry_queue.attempt": attempt,
        },
    )
