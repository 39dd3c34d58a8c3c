"""The worker that test/clients drives.  A job's payload says what its handler does.

With RQ_ASYNCIO set in the environment, the handlers are async.
"""

import asyncio
import inspect
import json
import os
import time

import psycopg
from opentelemetry import trace

import retry_queue
from retry_queue._connections import drive

ASYNCIO = bool(os.environ.get("RQ_ASYNCIO"))

RUNNING = set()

CIRCULAR = []
CIRCULAR.append(CIRCULAR)
ODD_RESULTS = {
    "not_json": lambda: CIRCULAR,
    "nul": lambda: "a\0b",
    "huge": lambda: "x" * 17_000_000,
}
ODD_MESSAGES = {"nul": "a\0b", "surrogate": "a\ud800b", "huge": "x" * 1_000_000}


def report(event, job, **fields):
    os.write(1, json.dumps({"event": event, "id": str(job.id), **fields}).encode() + b"\n")


async def done(value):
    return await value if inspect.isawaitable(value) else value


async def await_abort(job):
    try:
        await done(asyncio.Event().wait() if ASYNCIO else job.aborted.wait())
    finally:
        assert job.aborted.is_set()
        report("aborted", job)
    raise RuntimeError("told to stop")


async def gate(path, blocking):
    while not os.path.exists(path):  # noqa: ASYNC240
        try:
            await done(time.sleep(0.01) if blocking else asyncio.sleep(0.01))  # noqa: ASYNC251
        except asyncio.CancelledError:
            continue


def steps_of(job):
    try:
        payload = job.payload
    except (ValueError, RecursionError):
        return [["echo"]]
    if not isinstance(payload, dict):
        return []
    again = "later" in payload and (job.attempt > 1 or job.woken_by)
    return payload.get("later" if again else "steps", [])


async def run_async(job, conn=None):
    RUNNING.add(job)
    try:
        return await take_steps(job, conn)
    finally:
        RUNNING.discard(job)


async def take_steps(job, conn):
    context = trace.get_current_span().get_span_context()
    report(
        "start",
        job,
        queue=job.queue,
        attempt=job.attempt,
        payload_json=job.payload_json,
        headers=job.headers,
        checkpoint=job.checkpoint,
        woken_by=job.woken_by,
        signal=job.signal,
        settings=job.settings,
        running=len(RUNNING),
        trace_id=f"{context.trace_id:032x}" if context.is_valid else None,
    )
    for step in steps_of(job):
        match step:
            case ["return", value]:
                return value
            case ["echo"]:
                return job.payload
            case ["return_odd", kind]:
                return ODD_RESULTS[kind]()
            case ["raise", text]:
                raise ValueError(text)
            case ["raise_odd", kind]:
                raise ValueError(ODD_MESSAGES[kind])
            case ["sql", text]:
                await done(conn.execute(text))
            case ["try_sql", text]:
                try:
                    await done(conn.execute(text))
                except psycopg.Error:
                    continue
            case ["gate" | "block" as name, path]:
                await gate(path, blocking=name == "block" or not ASYNCIO)
            case ["await_abort"]:
                await await_abort(job)
            case ["give_up", reason]:
                job.give_up(reason)
            case ["retry_in", seconds]:
                job.retry_in(seconds)
            case ["snooze", seconds]:
                job.snooze(seconds)
            case ["suspend", wait]:
                job.suspend(**{**wait, "jobs": "jobs" in wait and map(int, wait["jobs"]) or None})
            case ["checkpoint", value]:
                await done(job.save_checkpoint(value))
            case ["outcomes"]:
                return [outcome.result for outcome in await done(job.outcomes())]
            case ["sleep", seconds]:
                await done(asyncio.sleep(seconds) if ASYNCIO else time.sleep(seconds))  # noqa: ASYNC251
            case ["mark"]:
                report("mark", job)
            case _:
                raise NotImplementedError(step)


def run_blocking(job, conn=None):
    return drive(run_async(job, conn))


worker = retry_queue.Worker()
for queue in ("a", "b", "tx"):
    worker.handler(queue, transactional=queue == "tx")(run_async if ASYNCIO else run_blocking)
