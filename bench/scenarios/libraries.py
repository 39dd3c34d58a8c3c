"""The Node and Python workers, beside Graphile Worker and pg-boss."""

import time
from contextlib import ExitStack

from harness.run import Bar, scenario
from systems.in_node import PgBoss
from systems.libraries import Extension, ExtensionInPython, Library, batching, graphile

from .latency import MEDIAN, record_times

BATCH, BACKLOG, SECONDS = 1000, 10_000, 2
WARM_UP, TURN, TURNS = 500, 100, 5

NODE = Library("Node worker", Extension, {})
PYTHON = Library("Python worker", ExtensionInPython, {})

# The first has the settings of Graphile Worker's page on performance.  The others are the
# fastest that were found for each peer.
BUSY_PEERS = [
    graphile("Graphile Worker, concurrency 24", 24, **batching(500, 0)),
    graphile("Graphile Worker, concurrency 1,000", 1000, **batching(5000, 10)),
    Library("pg-boss, concurrency 5,000", PgBoss,
            {"localConcurrency": 2, "batchSize": 2500, "burstWhenBatchFull": True,
             "pollingIntervalSeconds": 0.5}),
]
IDLE_PEERS = [graphile("Graphile Worker", 10),
              graphile("Graphile Worker, batching", 24, **batching(500, 0))]

EMPTY, SLEEPING = "empty jobs/s", "1 ms jobs/s"


def present(run, libraries):
    return [library for library in run.chosen(libraries) if library.system.available()]


def against_peers(library, column):
    return lambda table: (table[library.name, column]
                          / max(table[peer.name, column] for peer in BUSY_PEERS))


@scenario("libraries", "Workers in Node and Python",
          Bar("Node worker, empty jobs: × the better peer's", against_peers(NODE, EMPTY), least=2),
          Bar("Node worker, 1 ms jobs: × the better peer's", against_peers(NODE, SLEEPING),
              least=2))
def libraries(run):
    """One worker process runs the same handler, which returns at once or awaits a 1 ms timer. For
    2 s a producer adds batches of 1,000 jobs, staying at most 10,000 ahead, and the time runs until
    the database has recorded the last as finished. Ours have their default settings. Graphile
    Worker has a local queue of 500 or 5,000 and batched completion, and alone keeps no history.
    pg-boss has two workers that fetch 2,500 jobs at a time. The Python handler is async."""
    def measure(library):
        for job, column in (("empty", EMPTY), ("1 ms", SLEEPING)):
            with library.deployed(job) as worker:
                worker.send_batch(run.scaled(BACKLOG))
                worker.db.execute("ANALYZE")
                worker.start()
                worker.drain()
                before, start = worker.sent, time.monotonic()
                while time.monotonic() - start < run.seconds(SECONDS):
                    worker.send_batch(run.scaled(BATCH))
                    worker.wait_for_backlog(BACKLOG)
                worker.drain()
                rate = (worker.sent - before) / (time.monotonic() - start)
                run.record(library.name, column, rate)
                worker.stop()

    run.interleave(present(run, [NODE, PYTHON, *BUSY_PEERS]), measure)


def trickle(worker, jobs):
    for _ in range(jobs):
        time.sleep(0.003)
        worker.sent += 1
        payload = f'{{"n": {worker.sent}, "sent": {time.monotonic() * 1000}}}'
        worker.db.execute(f"EXECUTE send ('{payload}')")


def against_graphile(table):
    return table[NODE.name, MEDIAN] / min(table[peer.name, MEDIAN] for peer in IDLE_PEERS)


@scenario("pickup", "From enqueue to a handler in Node or Python",
          Bar("Node worker, enqueue to start, median: × Graphile Worker's", against_graphile,
              most=0.5))
def pickup(run):
    """A client enqueues a job every 3 ms for an idle, warm worker. The time runs from just before
    its call until the first line of the handler. A round is 500 jobs for each worker, in turns of
    100, since the disk's speed drifts."""
    for _ in run.rounds():
        with ExitStack() as stack:
            workers = [stack.enter_context(library.deployed("timed"))
                       for library in present(run, [NODE, PYTHON, *IDLE_PEERS])]
            for worker in workers:
                worker.start()
                worker.db.execute(f"PREPARE send ({worker.system.payload_type}) AS "
                                  + worker.system.enqueue_one.format(payload="$1"))
                trickle(worker, run.scaled(WARM_UP))
            for _ in range(run.scaled(TURNS, least=1)):
                for worker in workers:
                    trickle(worker, run.scaled(TURN))
            for worker in workers:
                worker.drain()
                record_times(run, worker.name, worker.stop()[run.scaled(WARM_UP):])
