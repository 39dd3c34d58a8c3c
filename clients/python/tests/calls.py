"""The producer's calls: kinds of connection, kinds of value, and mistakes."""

import asyncio
import enum
import json
import random
from datetime import UTC, datetime, timedelta, timezone
from uuid import UUID

import psycopg
import sqlalchemy
from psycopg.rows import dict_row
from psycopg.types.json import set_json_loads
from sqlalchemy.ext.asyncio import AsyncSession, create_async_engine
from sqlalchemy.orm import Session, scoped_session, sessionmaker

import retry_queue
from harness import raises, same
from retry_queue import JsonText, aio
from retry_queue._sql import JobOptions
from retry_queue._values import storable


class Colour(str, enum.Enum):  # noqa: UP042
    RED = "red"


def test_connections(case):
    """each kind of connection enqueues in its own transaction, whatever its factories"""
    case.rows("SELECT retry_queue.create_queue('q')")
    options = {"keys": [":x %s", None], "delay": 60, "backoff": "fixed(1s)", "after": []}

    def exercise(conn):
        for end in (conn.rollback, conn.commit):
            before = case.states()
            first, _ = retry_queue.enqueue_batch(conn, "q", [[1], "%s"], **options)
            same(retry_queue.cancel_by_key(conn, "q", ":x %s"), {first: "cancelled"})
            same(case.states(), before)
            end()

    odd = case.connect(row_factory=dict_row, cursor_factory=psycopg.RawCursor)
    set_json_loads(lambda _: "wrong", odd)
    exercise(odd)
    for driver in ("psycopg", "psycopg2"):
        engine = sqlalchemy.create_engine(f"postgresql+{driver}:///{case.name}")
        case.stack.callback(engine.dispose)
        exercise(case.stack.enter_context(engine.connect()))
        exercise(case.stack.enter_context(Session(engine)))
    exercise(scoped_session(sessionmaker(engine)))

    async def with_asyncio():
        engine = create_async_engine(f"postgresql+psycopg:///{case.name}")
        async with engine.connect() as conn, AsyncSession(engine) as session:
            for each in (conn, session):
                with raises(TypeError, "retry_queue.aio"):
                    retry_queue.enqueue(each, "q")
                for end in (each.rollback, each.commit):
                    first, _ = await aio.enqueue_batch(each, "q", [[1], "%s"], **options)
                    same(await aio.cancel_by_key(each, "q", ":x %s"), {first: "cancelled"})
                    await end()
        await engine.dispose()
        with raises(TypeError, "AsyncConnection"):
            await aio.enqueue(case.conn, "q")

    asyncio.run(with_asyncio())
    same(case.states(), {"scheduled": 8, "cancelled": 8})
    with raises(TypeError, "Engine"):
        retry_queue.enqueue(engine, "q")


def test_values(case):
    """options take Python's own types, and there is one for each of the server's"""
    case.rows("SELECT retry_queue.create_queue('red')")

    def job(*payload, **options):
        return case.job(retry_queue.enqueue(case.conn, Colour.RED, *payload, **options))

    same(
        [job(key=key).key for key in (7, Colour.RED, UUID(int=0), None)],
        ["7", "red", str(UUID(int=0)), None],
    )
    same((job().payload, job(None).payload, job(2**200).payload), ({}, None, 2**200))
    exact = "0.12345678901234567890123"
    job_id = retry_queue.enqueue(case.conn, "red", JsonText(exact))
    same(case.value("SELECT payload::text FROM retry_queue.jobs WHERE id = %s", job_id), exact)
    for delay in (timedelta(days=2), 172_800, 172_800.0, " 48 Hours "):
        made = job(delay=delay)
        same(round((made.run_at - made.enqueued_at) / timedelta(hours=1)), 48)
    time = datetime(2100, 1, 1, microsecond=1, tzinfo=timezone(timedelta(hours=-9.5)))
    same(job(run_at=time).run_at, time.astimezone(UTC))

    names = case.value("SELECT proargnames FROM pg_proc WHERE oid = 'retry_queue.enqueue'::regproc")
    same(JobOptions.__optional_keys__, set(names) - {"queue", "payload"})


def test_mistakes(case):
    """a bad argument is refused before it can spoil the transaction"""
    case.rows("SELECT retry_queue.create_queue('q')")
    conn = case.connect()
    for kind, text, arguments in (
        (TypeError, "dealy", {"dealy": 1}),
        (ValueError, "time zone", {"run_at": datetime(2100, 1, 1)}),
        (TypeError, "datetime", {"run_at": "tomorrow"}),
        (TypeError, "timedelta", {"delay": datetime.now(UTC)}),
        (TypeError, "bytes", {"key": b"k"}),
        (ValueError, "NUL", {"key": "a\0"}),
        (ValueError, "surrogate", {"payload": "\ud800"}),
        (ValueError, "JSON", {"payload": float("nan")}),
        (TypeError, "JSON", {"payload": {1}}),
        (TypeError, "float", {"priority": 1.5}),
        (TypeError, "a list", {"after": "12"}),
        (TypeError, "a list", {"after": 12}),
    ):
        with raises(kind, text):
            retry_queue.enqueue(conn, "q", **arguments)
    for payloads in ({"a": 1}, "ab"):
        with raises(TypeError, "a list"):
            retry_queue.enqueue_batch(conn, "q", payloads)
    retry_queue.enqueue(conn, "q")
    conn.commit()
    same(case.states(), {"ready": 1})


def test_random_text(case):
    """random text survives a batch, and any error text can be stored within its limit"""
    case.rows("SELECT retry_queue.create_queue('q')")
    chance = random.Random(20)
    pieces = [*"\\\"'{},% \n\té🦆", "NULL", "%s", "{}", ":p0", "\\u0000"]

    def text(extra=()):
        return "".join(chance.choices([*pieces, *extra], k=chance.randrange(1, 40)))

    keys = [f"k{text()}k" for _ in range(300)]
    payloads = [{text(): [text()]} for _ in keys]
    retry_queue.enqueue_batch(case.conn, "q", iter(payloads), keys=iter(keys))
    same(case.rows("SELECT key, payload FROM retry_queue.jobs ORDER BY id"), [*zip(keys, payloads)])

    for _ in range(2000):
        limit, given = chance.randrange(20, 200), text(["\0", "\ud800", "\udfff"])
        stored = storable(given, limit)
        assert "\0" not in stored and len(stored.encode()) <= limit, json.dumps(given)
        clean = text()
        assert storable(clean, limit) == clean or len(clean.encode()) > limit
