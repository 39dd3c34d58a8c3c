"""Running a Call on a connection of the application's: psycopg's, SQLAlchemy's or Django's.

Nothing here commits.  SQLAlchemy and Django are imported only when given one of their objects.

Logic that serves both blocking and asyncio code is written once, as a coroutine.  On a
blocking connection such a coroutine never suspends, so drive() runs it with no event loop.
"""

import inspect
from collections.abc import Awaitable, Coroutine
from contextlib import AbstractAsyncContextManager, AbstractContextManager, AsyncExitStack
from typing import Any, Protocol, TypeAlias, TypeVar, cast

import psycopg
from psycopg.rows import tuple_row

from ._sql import Call

T = TypeVar("T")


class _SQLAlchemy(Protocol):
    """A Connection or a Session, blocking or not."""

    def begin_nested(self) -> Any: ...


class _Django(Protocol):
    def validate_no_broken_transaction(self) -> None: ...


Connection: TypeAlias = psycopg.Connection[Any] | _SQLAlchemy | _Django
AsyncConnection: TypeAlias = psycopg.AsyncConnection[Any] | _SQLAlchemy
Transaction: TypeAlias = AbstractContextManager[Any] | AbstractAsyncContextManager[Any]


def is_async(conn: Any) -> bool:
    return inspect.iscoroutinefunction(getattr(conn, "commit", None))


def run(conn: Connection, call: Call[T]) -> T:
    if is_async(conn):
        raise TypeError("this connection is for asyncio; use the functions of retry_queue.aio")
    return drive(execute(conn, call))


async def run_async(conn: AsyncConnection, call: Call[T]) -> T:
    if not is_async(conn):
        raise TypeError(
            "retry_queue.aio needs psycopg's AsyncConnection, or SQLAlchemy's AsyncConnection or"
            f" AsyncSession, not {type(conn).__name__}"
        )
    return await execute(conn, call)


async def execute(conn: Any, call: Call[T]) -> T:
    names = [f"p{n}" for n in range(len(call.arguments))]
    sql = call.sql.format(*["%s"] * len(names))

    # Cursors of our own, since the connection's factories may make any kind of row.
    if isinstance(conn, psycopg.Connection):
        with psycopg.Cursor(conn, row_factory=tuple_row) as cursor:
            rows = cursor.execute(sql, call.arguments).fetchall()
    elif isinstance(conn, psycopg.AsyncConnection):
        async with psycopg.AsyncCursor(conn, row_factory=tuple_row) as async_cursor:
            rows = await (await async_cursor.execute(sql, call.arguments)).fetchall()
    elif hasattr(conn, "begin_nested"):
        from sqlalchemy import text

        statement = text(call.sql.format(*(f":{name}" for name in names)))
        rows = (await resolved(conn.execute(statement, dict(zip(names, call.arguments))))).all()
    elif hasattr(conn, "validate_no_broken_transaction"):
        with conn.cursor() as cursor:
            cursor.execute(sql, call.arguments)
            rows = cursor.fetchall()
    else:
        raise TypeError(
            "expected a connection of psycopg 3, SQLAlchemy or Django, or a SQLAlchemy session,"
            f" not {type(conn).__module__}.{type(conn).__name__}"
        )
    return call.decode(rows[0][0] if rows else None)


def savepoint(conn: Any) -> Transaction:
    if isinstance(conn, psycopg.Connection | psycopg.AsyncConnection):
        return conn.transaction()
    if hasattr(conn, "begin_nested"):
        return cast(Transaction, conn.begin_nested())

    from django.db.transaction import atomic

    return cast(Transaction, atomic(using=conn.alias))


def sqlstate(error: BaseException) -> str | None:
    """That of a database error, also under the wrapping of SQLAlchemy or Django."""
    for candidate in (error, getattr(error, "orig", None), error.__cause__):
        code = getattr(candidate, "sqlstate", None)
        if isinstance(code, str) and len(code) == 5 and code.isascii() and code.isalnum():
            return code
    return None


def is_refusal(error: BaseException) -> bool:
    """Whether the server objects to what was sent, so that sending it again is of no use."""
    code = sqlstate(error)
    return code is not None and not code.startswith(("08", "25", "40", "53", "55P03", "57", "58"))


async def resolved(value: T | Awaitable[T]) -> T:
    return await value if isinstance(value, Awaitable) else value


async def enter(stack: AsyncExitStack, manager: Transaction) -> Any:
    if isinstance(manager, AbstractAsyncContextManager):
        return await stack.enter_async_context(manager)
    return stack.enter_context(manager)


def drive(coroutine: Coroutine[Any, Any, T]) -> T:
    """Run a coroutine that awaits nothing but others of its kind."""
    try:
        coroutine.send(None)
    except StopIteration as stop:
        return cast(T, stop.value)
    coroutine.close()
    raise TypeError("an asyncio object was used by blocking code")
