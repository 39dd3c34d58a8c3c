"""Usage: python library.py JOB SETTINGS

node/library.mjs for the Python worker.
"""

import asyncio
import contextlib
import json
import sys
import time

import retry_queue

kind, settings = sys.argv[1], json.loads(sys.argv[2])
totals = {"jobs": 0, "sum": 0, "waits": []}
worker = retry_queue.Worker(**settings)


@worker.handler("q0")
async def handle(job):
    if kind == "timed":
        totals["waits"].append(time.monotonic() * 1000 - job.payload["sent"])
    if kind == "1 ms":
        await asyncio.sleep(0.001)
    totals["sum"] += job.payload["n"]
    totals["jobs"] += 1
    if totals["jobs"] % 500 == 0:
        print(totals["jobs"], flush=True)


async def main():
    print("ready", flush=True)
    sys.stdin.readline()
    running = asyncio.create_task(worker.run_async())
    await asyncio.to_thread(sys.stdin.read)
    running.cancel()
    with contextlib.suppress(asyncio.CancelledError):
        await running
    print(json.dumps(totals))


asyncio.run(main())
