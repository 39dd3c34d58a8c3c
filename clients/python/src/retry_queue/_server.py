"""The connections that a worker opens for itself.

Nothing is kept in a session and no statement is prepared, so a pooler may hand each
transaction to another server connection.
"""

import contextlib
import os
import re
import socket
import threading
from collections.abc import AsyncIterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from typing import Any

import psycopg
from psycopg.conninfo import conninfo_to_dict, make_conninfo
from psycopg.pq import PGconn, Ping, TransactionStatus
from psycopg.rows import tuple_row

from ._connections import enter, resolved
from ._job import BaseJob, logger
from ._sql import Call

# With these a server that has gone silent is noticed in half a minute, not in hours.
_DEFAULTS = {
    "fallback_application_name": "retry_queue worker",
    "connect_timeout": 10,
    "keepalives_idle": 10,
    "keepalives_interval": 5,
    "keepalives_count": 3,
    "tcp_user_timeout": 25_000,
}

# A wait needs READ COMMITTED, and outlasts many a role's statement_timeout.  The lock_timeout
# does for suspend and checkpoint what skip_locked does for settle: a job that some open
# transaction has locked does not hold up the others.
_PREAMBLE = (
    "SET TRANSACTION ISOLATION LEVEL READ COMMITTED;"
    " SET LOCAL statement_timeout = 0; SET LOCAL lock_timeout = '100ms'"
)
_PREAMBLE_STATEMENTS = 3

# DISCARD ALL, except that plans and prepared statements stay.
_RESET = (
    "CLOSE ALL; RESET SESSION AUTHORIZATION; RESET ROLE; RESET ALL; UNLISTEN *;"
    " SELECT pg_catalog.pg_advisory_unlock_all(); DISCARD TEMP; DISCARD SEQUENCES"
)

Rows = list[tuple[Any, ...]]


def with_defaults(conninfo: str) -> str:
    # A DATABASE_URL that also serves SQLAlchemy names a driver.
    conninfo = re.sub(r"^postgresql\+\w+://", "postgresql://", conninfo.strip())
    try:
        given: dict[str, Any] = {**_DEFAULTS, **conninfo_to_dict(conninfo)}
    except psycopg.ProgrammingError:
        # libpq's message quotes the text, password and all.
        raise ValueError(
            'the database must be given as "postgresql://user@host/name" or "host=... dbname=...",'
            " with only libpq's parameters"
        ) from None
    return make_conninfo("", **{**given, "client_encoding": "utf8"})


def _log_notice(notice: psycopg.errors.Diagnostic) -> None:
    if notice.severity_nonlocalized == "WARNING":
        logger.warning("the server warns: %r", notice.message_primary)


class Line:
    """A connection that is opened when it is needed, and again after it has failed."""

    def __init__(self, conninfo: str) -> None:
        self._conninfo = conninfo
        self._conn: psycopg.Connection[Any] | None = None
        self._closing = threading.Lock()  # against a cancel from another thread

    def open(self) -> psycopg.Connection[Any]:
        if self._conn is None:
            conn = psycopg.connect(self._conninfo, autocommit=True)
            conn.add_notice_handler(_log_notice)
            self._conn = conn
        return self._conn

    def is_turned_away(self) -> bool:
        """Whether the server is up and refuses this login, for which libpq gives no SQLSTATE."""
        if PGconn.ping(self._conninfo.encode()) != Ping.OK:
            return False
        try:
            # It may have come up only just now.
            self.open()
        except psycopg.OperationalError:
            return PGconn.ping(self._conninfo.encode()) == Ping.OK
        return False

    def send(self, calls: Sequence[Call[Any]]) -> list[Rows]:
        """Run the calls in one transaction and one round trip, and return the rows of each."""
        statements = (call.sql.format(*["%s"] * len(call.arguments)) for call in calls)
        arguments = [text for call in calls for text in call.arguments]
        conn = self.open()
        try:
            with psycopg.ClientCursor(conn) as cursor:
                cursor.execute(";\n".join((_PREAMBLE, *statements)), arguments)
                for _ in range(_PREAMBLE_STATEMENTS - 1):
                    cursor.nextset()
                return [cursor.fetchall() for _ in calls if cursor.nextset()]
        except psycopg.Error as error:
            # An error that ends the session says nothing about the calls, whatever its SQLSTATE.
            if conn.closed:
                self.close()
                raise psycopg.OperationalError(str(error)) from None

            # After a failover the same name may lead to a server that can write.
            if isinstance(error, psycopg.errors.ReadOnlySqlTransaction):
                self.close()
            raise

    def cancel(self) -> None:
        with self._closing, contextlib.suppress(psycopg.Error):
            if self._conn is not None:
                self._conn.cancel_safe(timeout=1)

    def close(self) -> None:
        with self._closing:
            if self._conn is not None:
                self._conn.close()
            self._conn = None


class Transactions:
    """Connections for transactional handlers: as many as have ever run at once."""

    def __init__(self, conninfo: str) -> None:
        self._conninfo = conninfo
        self._idle: dict[bool, list[Any]] = {False: [], True: []}  # by whether they are async

    @asynccontextmanager
    async def begin(self, job: BaseJob, is_async: bool) -> AsyncIterator[Any]:
        async with AsyncExitStack() as stack:
            conn = await self._begin(stack, job, is_async)
            with job._on_abort(lambda: _sever(conn)):
                yield conn

    async def _begin(self, stack: AsyncExitStack, job: BaseJob, is_async: bool) -> Any:
        while True:
            try:
                conn, fresh = self._idle[is_async].pop(), False
            except IndexError:
                conn, fresh = await self._connect(is_async), True
            stack.push_async_callback(self._take_back, conn, job, is_async)
            try:
                await enter(stack, conn.transaction())
            except psycopg.OperationalError:
                # One that lay idle may have been closed since, as by a restart.
                if fresh:
                    raise
                conn.pgconn.finish()
            else:
                return conn

    async def _connect(self, is_async: bool) -> Any:
        kind: Any = psycopg.AsyncConnection if is_async else psycopg.Connection
        return await resolved(kind.connect(self._conninfo, autocommit=True, prepare_threshold=None))

    async def _take_back(self, conn: Any, job: BaseJob, is_async: bool) -> None:
        """Keep a sound connection for the next job, without what this one has done to it."""
        if conn.pgconn.transaction_status == TransactionStatus.IDLE and job.abort_reason is None:
            conn.row_factory = tuple_row
            conn.cursor_factory = psycopg.AsyncCursor if is_async else psycopg.Cursor
            with contextlib.suppress(psycopg.Error):
                await resolved(conn.execute(_RESET))
                self._idle[is_async].append(conn)
                return
        conn.pgconn.finish()

    def close(self) -> None:
        for idle in self._idle.values():
            while idle:
                idle.pop().pgconn.finish()


def _sever(conn: psycopg.Connection[Any]) -> None:
    """End a transaction that can no longer commit, so that its locks do not hold up the retry.

    The handler may be using the connection, or closing it, so this works on copies.
    """
    try:
        canceller = conn.pgconn.get_cancel()
        copy = socket.socket(fileno=os.dup(conn.pgconn.socket))
    except (psycopg.Error, OSError):
        return

    def sever() -> None:
        with contextlib.suppress(psycopg.Error):
            canceller.cancel()
        with copy, contextlib.suppress(OSError):
            copy.shutdown(socket.SHUT_RDWR)

    threading.Thread(target=sever, name="retry_queue sever", daemon=True).start()
