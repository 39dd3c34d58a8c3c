"""How an attempt ends: what the SQL function settle is told about one lease."""

import traceback
from collections.abc import Sequence
from typing import Literal, NamedTuple

from ._connections import sqlstate
from ._sql import Call
from ._values import array_text, storable

MAX_MESSAGE = 2000
MAX_TRACE = 8000

Action = Literal[
    "ack",
    "nack",
    "give_up",
    "pause_tenant",
    "release",
    "put_back",
    "snooze",
    "suspend",
    "extend",
    "check",
]


class Verdict(NamedTuple):
    action: Action
    result: str | None = None
    error: str | None = None
    code: str | None = None
    delay: str | None = None
    trace: str | None = None
    suspension: Call[None] | None = None  # settle cannot suspend, so that is a call of its own

    @property
    def is_failure(self) -> bool:
        return self.action in ("nack", "give_up", "pause_tenant")


ACK = Verdict("ack")
RELEASE = Verdict("release")
PUT_BACK = Verdict("put_back")  # a job that never started keeps its place in the queue
CHECK = Verdict("check")
TIMED_OUT = Verdict("nack", error="the handler overran the job's timeout", code="57014")

# The arrays that settle takes after the receipts, in the order of a Verdict's fields.
_ARRAYS = (
    ("actions", "text[]"),
    ("results", "jsonb[]"),
    ("errors", "text[]"),
    ("codes", "text[]"),
    ("delays", "interval[]"),
    ("traces", "text[]"),
)


def settle(
    receipts: Sequence[str], verdicts: Sequence[Verdict], *, skip_locked: bool = False
) -> Call[dict[str, str]]:
    """The call that settles leases.  It returns the stale receipts, each with the reason."""
    if (suspension := verdicts[0].suspension) is not None:
        assert len(verdicts) == 1
        return Call(suspension.sql, suspension.arguments, lambda _: {})

    named, texts = ["CAST({} AS text)::text[]"], [array_text(receipts)]
    for (name, sql_type), column in zip(_ARRAYS, zip(*verdicts)):
        if any(value is not None for value in column):
            named.append(f"{name} => CAST({{}} AS text)::{sql_type}")
            texts.append(array_text(column))
    return Call(
        "SELECT json_object_agg(r.receipt, r.reason)::text"
        f" FROM retry_queue.settle({', '.join(named)}, skip_locked => {skip_locked}) r",
        texts,
        lambda stale: stale or {},
    )


def describe(error: BaseException) -> str:
    """The error's class and message, as the last line of a traceback has them."""
    kind = type(error)
    name = kind.__qualname__
    if kind.__module__ != "builtins":
        name = f"{kind.__module__}.{name}"
    try:
        message = str(error)
    except Exception:
        message = "<str() failed>"
    return storable(f"{name}: {message}" if message else name, MAX_MESSAGE)


def trace_of(error: BaseException) -> str:
    # Each part is cut first, so that a huge message leaves room for the frames.
    parts = (storable(part, MAX_MESSAGE) for part in traceback.format_exception(error))
    return storable("".join(parts), MAX_TRACE)


def failure(error: BaseException) -> Verdict:
    return Verdict("nack", error=describe(error), code=sqlstate(error), trace=trace_of(error))


def second_best(verdict: Verdict, refusal: BaseException) -> Verdict | None:
    """What to send in place of a verdict that the server has refused, if anything."""
    if verdict.result is not None:
        # The work is done, and must not be done again for the sake of its result.
        return ACK
    if verdict.is_failure:
        # Perhaps the database's encoding lacks a character, or the delay was bad.
        plain = verdict._replace(error=_ascii(verdict.error), trace=_ascii(verdict.trace))
        if plain != verdict:
            return plain
        if verdict.delay is None:
            return None if verdict.code is None else verdict._replace(code=None)
    return Verdict("nack", error=_ascii(describe(refusal)), code=sqlstate(refusal))


def _ascii(text: str | None) -> str | None:
    return text and text.encode("ascii", "backslashreplace").decode()
