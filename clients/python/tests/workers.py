"""The worker in a program of one's own, handlers that misbehave, and the command."""

import asyncio
import contextlib
import contextvars
import functools
import logging
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import psycopg
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from sqlalchemy import text
from sqlalchemy.ext.asyncio import async_sessionmaker, create_async_engine

import retry_queue
from harness import PATIENCE, administer, alone, eventually, raises, same
from retry_queue import Worker, enqueue
from retry_queue.testing import run_due, run_due_async


def worker_for(case, **settings):
    return Worker(f"dbname={case.name}", **settings)


def on_queue(case, worker, **options):
    """Registers a handler for a new queue of its own name, which tries each job once."""

    def register(function):
        case.rows("SELECT retry_queue.create_queue(%s, max_attempts => 1)", function.__name__)
        return worker.handler(function.__name__, **options)(function)

    return register


@contextlib.contextmanager
def running(worker):
    with ThreadPoolExecutor(1) as thread:
        run = thread.submit(worker.run)
        try:
            yield run
        finally:
            worker.stop()
        run.result()


def test_misbehaving_handlers(case):
    """whatever a handler raises or returns, its job fails and the worker lives"""
    worker = worker_for(case)

    class Unprintable(Exception):
        def __str__(self):
            raise ValueError

    async def exit_now():
        sys.exit(3)

    kinds = {kind.__name__: kind for kind in (SystemExit, KeyboardInterrupt, StopIteration)}
    kinds |= {"CancelledError": asyncio.CancelledError, "Unprintable": Unprintable}

    @on_queue(case, worker)
    def blocking(job):
        raise kinds[job.payload]

    @on_queue(case, worker)
    async def awaited(job):
        await asyncio.create_task(exit_now()) if job.payload == "SystemExit" else blocking(job)

    @on_queue(case, worker)
    def generator(job):
        yield

    @on_queue(case, worker)
    def catches(job):
        with contextlib.suppress(BaseException):
            job.give_up("caught")
        job.snooze(0)

    @on_queue(case, worker)
    def bad_signal(job):
        job.suspend(signal="\ud800")

    @on_queue(case, worker)
    def bad_code(job):
        raise type("Odd", (Exception,), {"sqlstate": "00000"})("odd code")

    @on_queue(case, worker, transactional=True)
    def ends_transaction(job, conn):
        conn.execute("INSERT INTO effects VALUES ('undone')")
        if job.payload == "commit":
            conn.commit()
        raise psycopg.Rollback

    wanted = [(queue, name, name) for name in kinds for queue in ("blocking", "awaited")]
    wanted += [
        ("generator", "", "nothing would run"),
        ("catches", "", "caught"),
        ("bad_signal", "", "surrogates"),
        ("bad_code", "", "odd code"),
        ("ends_transaction", "commit", "forbidden"),
        ("ends_transaction", "", "rolled its transaction back"),
    ]
    with running(worker):
        for queue, payload, reason in wanted:
            error = case.reaches(enqueue(case.conn, queue, payload), "dead").last_error
            assert reason in error, (queue, error)
    same(case.effects(), [])


def test_stuck(case):
    """with too many handlers that never return, the worker ends with an error"""
    worker, never = worker_for(case, concurrency=1), threading.Event()
    case.stack.callback(never.set)
    jobs, called = [], []

    @on_queue(case, worker)
    def stuck(job):
        called.append(job.id)
        never.wait()

    with raises(retry_queue.WorkerStuck, "2 handlers"), running(worker) as run:
        # On a slow machine a job may time out before its handler is called.
        while len(called) < 2:
            jobs.append(enqueue(case.conn, "stuck", timeout=0.05))
            case.reaches(jobs[-1], "dead")
        run.exception(PATIENCE)
    same(case.states(), {"dead": len(jobs)})


def test_run_async(case):
    """run_async uses the caller's loop and SQLAlchemy session, and a cancel stops it gracefully"""
    worker = worker_for(case)

    async def main():
        engine = create_async_engine(f"postgresql+psycopg:///{case.name}")
        started, go_on = asyncio.Event(), asyncio.Event()

        @on_queue(case, worker, transactional=async_sessionmaker(engine).begin)
        async def write(job, session):
            await session.execute(text("INSERT INTO effects VALUES ('once')"))
            started.set()
            await go_on.wait()
            return "a\0 result that the server refuses"

        enqueue(case.conn, "write")
        task = asyncio.create_task(worker.run_async())
        await asyncio.wait_for(started.wait(), PATIENCE)
        with raises(RuntimeError, "already"):
            await worker.run_async()
        task.cancel()
        asyncio.get_running_loop().call_soon(go_on.set)
        await asyncio.wait([task])
        assert task.cancelled()
        await engine.dispose()

    asyncio.run(main())
    same((case.states(), case.effects()), ({"done": 1}, ["once"]))


def test_no_transaction(case):
    """a job whose transaction cannot begin is released uncharged"""
    worker, tries = worker_for(case), []

    def begin():
        tries.append(1)
        return psycopg.connect(dbname=case.name if len(tries) > 1 else "nowhere")

    @on_queue(case, worker, transactional=begin)
    def patient(job, conn):
        return job.attempt

    with running(worker):
        same(case.reaches(enqueue(case.conn, "patient"), "done").result, 1)
    same(len(tries), 2)


def test_fresh_session(case):
    """what a transactional handler does to its connection does not reach the next job"""
    worker = worker_for(case, concurrency=1)
    look = """
        SELECT current_setting('work_mem'), to_regclass('pg_temp.scratch')::text, pg_backend_pid(),
               (SELECT count(*) FROM pg_locks
                 WHERE locktype = 'advisory' AND pid = pg_backend_pid())"""

    @on_queue(case, worker, transactional=True)
    def untidy(job, conn):
        seen = conn.execute(look).fetchone()
        conn.execute(
            "SET work_mem = 1234; CREATE TEMP TABLE scratch (); SELECT pg_advisory_lock(1)"
        )
        conn.row_factory = psycopg.rows.dict_row
        return seen

    with running(worker):
        first, second = (case.reaches(enqueue(case.conn, "untidy"), "done").result for _ in "12")
    same(second, first)


def test_job_and_context(case):
    """a job has its fields, a span under the producer's, log records, and a context of its own"""
    spans, provider = InMemorySpanExporter(), TracerProvider()
    provider.add_span_processor(SimpleSpanProcessor(spans))
    trace.set_tracer_provider(provider)
    records, logger, collector = [], logging.getLogger("retry_queue"), logging.Handler()
    collector.emit = records.append
    logger.addHandler(collector)
    case.stack.callback(logger.removeHandler, collector)
    worker, variable, seen = worker_for(case, concurrency=1), contextvars.ContextVar("v"), []

    @on_queue(case, worker)
    def observed(job):
        seen.append((job, variable.get(None)))
        variable.set("leaked")
        raise ValueError("line\nforged line")

    case.rows("SELECT retry_queue.create_topic('t'), retry_queue.subscribe('observed', '*')")
    fields = {"key": "k", "ordering_key": "o", "tenant": "t", "priority": 3, "max_attempts": 1}
    fields |= {"resource": "r", "message_id": "m"}
    with provider.get_tracer("test").start_as_current_span("request") as request:
        retry_queue.publish(case.conn, "t", [1], **fields)
    last = enqueue(case.conn, "observed")
    with running(worker):
        case.reaches(last, "dead")

    (job, _), (_, inherited) = seen
    same({name: getattr(job, name) for name in fields}, fields)
    same((job.topic, job.enqueued_at, inherited), ("t", case.job(job.id).enqueued_at, None))
    span, _ = (span for span in spans.get_finished_spans() if span.name == "process observed")
    same((span.parent.span_id, span.status.is_ok), (request.get_span_context().span_id, False))
    record = next(record for record in records if getattr(record, "queue", "") == "observed")
    same((record.job_id, record.levelname, record.exc_info[0]), (job.id, "ERROR", ValueError))
    assert "\n" not in record.getMessage()


def test_narrow_encoding(case):
    """an error or a result with characters that the database lacks is still settled"""
    case.name += "_latin1"
    administer(f"CREATE DATABASE {case.name} TEMPLATE template0 ENCODING 'LATIN1'")
    case.reconnect()
    case.rows("CREATE EXTENSION retry_queue; SET client_encoding = utf8")
    worker = worker_for(case)

    @on_queue(case, worker)
    def duck(job):
        if job.payload == "é":
            raise ValueError("🦆")
        return "🦆"

    with running(worker):
        same(
            case.reaches(enqueue(case.conn, "duck", "é"), "dead").last_error,
            r"ValueError: \U0001f986",
        )
        same(case.reaches(enqueue(case.conn, "duck"), "done").result, None)


def test_helper_kinds(case):
    """the test helpers run both kinds of handler, and refuse what could not work"""
    worker = Worker()

    @on_queue(case, worker)
    def blocking(job):
        job.save_checkpoint(1)

    @on_queue(case, worker)
    async def awaited(job):
        await asyncio.sleep(0)
        await job.save_checkpoint(1)

    @on_queue(case, worker)
    def for_ever(job):
        job.snooze(0)

    @on_queue(case, worker, transactional=True)
    async def needs_asyncio(job, conn): ...

    async def with_asyncio():
        async with await psycopg.AsyncConnection.connect(dbname=case.name) as conn:
            same(await run_due_async(worker, conn, ["blocking", "awaited"]), 2)
            await conn.rollback()

    for queue in ("blocking", "awaited", "for_ever", "needs_asyncio"):
        enqueue(case.conn, queue)
    asyncio.run(with_asyncio())
    conn = case.connect()
    same(run_due(worker, conn, ["blocking", "awaited"]), 2)
    same(run_due(worker, conn, "for_ever", max_jobs=3), 3)

    @on_queue(case, worker)
    def wrong(job):
        job.give_up() if job.payload else same(1, 2)

    retry_queue.enqueue_batch(conn, "wrong", [True, False, False])
    with raises(AssertionError, "expected 2"):
        run_due(worker, conn, "wrong")
    same(run_due(worker, conn, "wrong", raise_errors=False), 1)
    with raises(TypeError, "run_due_async"):
        run_due(worker, conn, ["needs_asyncio"])
    conn.commit()
    same(case.states()["done"], 2)


def test_helper_settings(case):
    """run_due gives a transactional handler its job's settings, and the test its own back"""
    worker, seen = Worker(), []

    @on_queue(case, worker, transactional=True)
    def look(job, conn):
        seen.extend(conn.execute("SHOW app.who").fetchone())

    case.rows("SELECT retry_queue.alter_queue('look', carry_settings => '{app.who}')")
    conn = case.connect()
    conn.execute("SET LOCAL app.who = 'producer'")
    enqueue(conn, "look")
    conn.execute("SET LOCAL app.who = 'test'")
    run_due(worker, conn)
    look(None, conn)
    same(seen, ["producer", "test"])


@alone  # and so on the main thread
def test_interrupted_helper(case):
    """Ctrl-C in a handler ends the test that runs it"""
    worker = Worker()

    @on_queue(case, worker)
    def interrupted(job):
        raise KeyboardInterrupt

    enqueue(case.conn, "interrupted")
    with raises(KeyboardInterrupt, ""):
        run_due(worker, case.connect())


def test_registration(case):
    """mistakes in registering a handler are refused at once"""
    worker = Worker()
    worker.handler("q")(functools.partial(lambda extra, job: None, 1))
    for kind, reason, mistake in (
        (ValueError, "already", lambda: worker.handler("q")(lambda job: None)),
        (TypeError, "name the queue", lambda: worker.handler(print)),
        (TypeError, "a connection", lambda: worker.handler("r", transactional=True)(lambda j: 0)),
        (TypeError, "take a job", lambda: worker.handler("r")(lambda job, conn: None)),
        (ValueError, "no queues", Worker().run),
    ):
        with raises(kind, reason):
            mistake()


def test_command(case):
    """the command finds a worker or says why not, and exits though an executor's thread is stuck"""
    case.rows("SELECT retry_queue.create_queue('q')")
    (case.directory / "two.py").write_text(
        """
import asyncio, threading, retry_queue
first, second = retry_queue.Worker(), retry_queue.Worker(grace=0)

@second.handler("q")
async def stuck(job):
    print("started", flush=True)
    await asyncio.to_thread(threading.Event().wait)
"""
    )
    (case.directory / "broken.py").write_text("import not_installed")

    def command(*arguments):
        return case.start([sys.executable, "-m", "retry_queue", *arguments], {}, case.directory)

    for arguments, reason in (
        (["missing.tasks"], "there is no module"),
        (["broken"], "No module named 'not_installed'"),
        (["./two.py"], "two:NAME"),
        (["two:third"], "has no retry_queue.Worker"),
        (["two:second", "--lease=nan"], "lease must be"),
        (["two:second", "--database=mysql://ann:secret@/shop"], "postgresql://"),
    ):
        process = command(*arguments)
        assert process.exit_status() != 0 and reason in process.log, reason
        assert "secret" not in process.log

    job_id = enqueue(case.conn, "q")
    process = command("two:second", f"--database= postgresql+psycopg:///{case.name}\n")
    eventually(lambda: process.lines, "the handler to start")
    process.stop()
    same(case.job(job_id).attempts, 0)
