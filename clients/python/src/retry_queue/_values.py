"""Python values as the text that PostgreSQL reads.

Every argument travels as text and is cast by the server.  So a call means the same through
any driver, whatever adapters the application has registered on its connection.
"""

import json
import operator
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any, TypeAlias
from uuid import UUID

Duration: TypeAlias = timedelta | float | str
"""A timedelta, a number of seconds, or an interval such as "30 min"."""

Key: TypeAlias = str | int | UUID

JobId: TypeAlias = int | str
"""Ids are text in Django's results, in URLs and in payloads that Node has made."""


@dataclass(frozen=True)
class JsonText:
    """JSON that is encoded already, to pass wherever a payload or a result goes."""

    text: str


EMPTY = JsonText("{}")

_encode = json.JSONEncoder(ensure_ascii=False, allow_nan=False, separators=(",", ":")).encode


def json_text(value: Any) -> str:
    return value.text if isinstance(value, JsonText) else _encode(value)


def parse_json(text: str | None) -> Any:
    return None if text is None else json.loads(text)


def interval_text(value: Duration) -> str:
    if isinstance(value, str):
        return value
    seconds = value.total_seconds() if isinstance(value, timedelta) else value
    if not isinstance(seconds, int | float):
        raise TypeError(f"expected a timedelta, seconds or an interval, not {_kind(value)}")
    return f"{seconds:.6f} seconds"


def time_text(value: datetime) -> str:
    if not isinstance(value, datetime):
        raise TypeError(f"expected a datetime, not {_kind(value)}")
    if value.utcoffset() is None:
        raise ValueError("the datetime has no time zone; use datetime.now(UTC) or astimezone()")
    return value.isoformat()


def key_text(value: Key) -> str:
    # str.__str__ gives the value of a (str, Enum) member, where str() gives its name.
    if isinstance(value, str):
        return str.__str__(value)
    if isinstance(value, UUID):
        return str(value)
    if isinstance(value, int):
        return int_text(value)
    raise TypeError(f"expected a string, an integer or a UUID, not {_kind(value)}")


def int_text(value: int) -> str:
    return str(int(operator.index(value)))


def id_text(value: JobId) -> str:
    return int_text(int(value) if isinstance(value, str) else value)


def array_of(element_text: Callable[[Any], str | None]) -> Callable[[Iterable[Any]], str]:
    def encode(values: Iterable[Any]) -> str:
        # Text and mappings can be iterated, but nobody means their letters or their keys.
        if isinstance(values, str | bytes | Mapping) or not isinstance(values, Iterable):
            raise TypeError(f"expected a list, not {_kind(values)}")
        return array_text(map(element_text, values))

    return encode


def array_text(elements: Iterable[str | None]) -> str:
    quoted = (
        "NULL" if text is None else '"' + text.replace("\\", "\\\\").replace('"', '\\"') + '"'
        for text in elements
    )
    return "{" + ",".join(quoted) + "}"


def sendable(text: str) -> str:
    """Raise here for what the driver would refuse later, along with the rest of a batch."""
    if "\0" in text:
        raise ValueError("PostgreSQL's text cannot hold a NUL")
    if not text.isascii():
        text.encode()  # fails for a lone surrogate
    return text


def storable(text: str, limit: int) -> str:
    """Text without what PostgreSQL cannot store, cut in the middle to about limit bytes."""
    if len(text) > 2 * limit:
        text = text[:limit] + text[-limit:]
    data = text.replace("\0", "\\x00").encode(errors="backslashreplace")
    if len(data) > limit:
        half = (limit - len(b" [...] ")) // 2
        data = data[:half] + b" [...] " + data[-half:]
    return data.decode(errors="ignore")


def _kind(value: object) -> str:
    return type(value).__name__
