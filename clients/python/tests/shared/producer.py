"""The producer that test/clients drives: a call on each line of input, answered on one line."""

import asyncio
import json
import sys
from datetime import datetime

import psycopg
from opentelemetry import context, propagate
from worker import ASYNCIO, done, worker

import retry_queue
from retry_queue import aio, testing

calls = aio if ASYNCIO else retry_queue


def typed(options):
    readers = {
        "run_at": datetime.fromisoformat,
        "expires_at": datetime.fromisoformat,
        "after": lambda ids: map(int, ids),
    }
    return {name: readers.get(name, lambda same: same)(value) for name, value in options.items()}


async def answer(conn, request):
    match request:
        case ["sql", text]:
            await done(conn.execute(text))
        case ["enqueue", queue, payload, options]:
            return str(await done(calls.enqueue(conn, queue, payload, **typed(options))))
        case ["enqueue_batch", queue, payloads, options]:
            ids = await done(calls.enqueue_batch(conn, queue, payloads, **typed(options)))
            return [*map(str, ids)]
        case ["publish", topic, payload, options]:
            return (await done(calls.publish(conn, topic, payload, **typed(options))))._asdict()
        case ["signal", *arguments]:
            return await done(calls.signal(conn, *arguments))
        case ["cancel", job_id]:
            return await done(calls.cancel(conn, int(job_id)))
        case ["wait_job", job_id, seconds]:
            return (await done(calls.wait_job(conn, int(job_id), seconds)))._asdict()
        case ["trace", traceparent]:
            context.attach(propagate.extract({"traceparent": traceparent}))
        case ["run_due"]:
            return await done(
                (testing.run_due_async if ASYNCIO else testing.run_due)(
                    worker, conn, raise_errors=False
                )
            )
        case _:
            raise NotImplementedError(request)


async def main():
    kind = psycopg.AsyncConnection if ASYNCIO else psycopg.Connection
    conn = await done(kind.connect(autocommit=True, prepare_threshold=None))
    for line in sys.stdin:
        try:
            reply = {"value": await answer(conn, json.loads(line))}
        except Exception as error:
            reply = {"error": getattr(error, "sqlstate", None) or str(error)}
        print(json.dumps(reply), flush=True)
    await done(conn.close())


asyncio.run(main())
