"""retry_queue under many kinds of load, at two sizes, to show any cliff."""

import time
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from harness import server
from harness.database import WrongResult, administer, expect
from harness.run import Bar, scenario
from systems.base import BATCH
from systems.extension import RetryQueue

HANDLERS = Path(__file__).with_suffix(".sql").read_text()
ONE_ATTEMPT_EACH = "backoff => retry_queue.fixed_backoff('1 hour')"
RATE, RATE_10, KEPT = "jobs/s", "jobs/s at 10×", "10× ÷ usual"
MEMORY = "worker MB"


def enqueue(options):
    return f"SELECT retry_queue.enqueue_batch('q0', $1, {options})"


def keyed(argument, expression):
    return enqueue(f"{argument} => ARRAY(SELECT ({expression})::text FROM unnest($2) n)")


def spread(queues, batch):
    return f"SELECT retry_queue.enqueue_batch('q' || $2[1] / {batch} % {queues}, $1)"


@dataclass
class Shape:
    name: str
    jobs: int = 50_000
    handler: str = None
    options: str = ""
    statement: str = None
    batch: int = BATCH
    payload_bytes: int = 100
    queues: int = 1
    databases: int = 1
    fan_out: bool = False
    ordering_keys: int = 0

    def load(self, system, jobs):
        statement = self.statement
        if self.ordering_keys:
            statement = keyed("ordering_keys", f"n % {self.ordering_keys}")
        if self.fan_out:
            system.db.execute("SELECT retry_queue.create_topic('t')")
            system.db.execute("SELECT retry_queue.subscribe(q, 't') FROM unnest(%s) q",
                              system.queues)
            statement = "SELECT count(*) FROM retry_queue.publish_batch('t', $1)"
        return system.load(max(1, jobs // self.copies), statement, self.batch, self.payload_bytes)

    @property
    def copies(self):
        return self.queues if self.fan_out else 1


SHAPES = [
    Shape("100 B payloads"),
    Shape("10 kB payloads", 2000, payload_bytes=10_000, batch=100),
    Shape("1 MB payloads", 20, payload_bytes=1_000_000, batch=5),
    Shape("named arguments", handler="by_name"),
    Shape("SQL-language handler", handler="in_sql"),
    Shape("10% fail", handler="fail_tenth", options=ONE_ATTEMPT_EACH),
    Shape("100% fail", 20_000, handler="fail_all", options=ONE_ATTEMPT_EACH),
    Shape("4 hot rows updated", 10_000, handler="hot_rows"),
    Shape("1% take 1 ms", handler="some_take_1ms"),
    Shape("two take 1 s", handler="two_take_1s"),
    Shape("own_transaction", 5000, options="own_transaction => true"),
    Shape("1,000 busy queues", queues=1000, statement=spread(1000, 50), batch=50),
    Shape("3 databases × 2 owners", databases=3, queues=2, options="owner => 'owner_' || i",
          statement=spread(2, BATCH)),
    Shape("10 priorities", statement=enqueue("priority => $2[1] / 100 % 10"), batch=100),
    Shape("keys", statement=keyed("keys", "n")),
    Shape("unique keys", statement=keyed("unique_keys", "n")),
    Shape("1 ordering key", 10_000, ordering_keys=1),
    Shape("1,000 ordering keys", ordering_keys=1000),
    Shape("an ordering key each", ordering_keys=10**9),
    Shape("fan-out to 1", fan_out=True),
    Shape("fan-out to 10", fan_out=True, queues=10, batch=100),
    Shape("fan-out to 100", fan_out=True, queues=100, batch=100),
]


def attempts(system, shape):
    """Checks the outcome, and returns the number of attempts and the time of the last."""
    done, end = system.check(shape.copies)
    failures, failed_jobs, last_failure = system.db.row("""
        SELECT count(*), count(DISTINCT job_id), extract(epoch FROM max(at))::float8
          FROM retry_queue.job_events WHERE event = 'failed'""")
    expect("failures", failures, failed_jobs if shape.options == ONE_ATTEMPT_EACH else 0)
    if shape.ordering_keys:
        expect("jobs out of order", system.db.value("""
            SELECT count(*) FILTER (WHERE early)
              FROM (SELECT at < lag(at) OVER (PARTITION BY n %% %s ORDER BY n) AS early
                      FROM sink) s""", shape.ordering_keys), 0)
    return done + failures, max(end or 0, last_failure or 0)


def measure_shape(shape, jobs, seconds):
    """Drains for at most that long.  Returns the two rates, WAL per job and worker memory."""
    with ExitStack() as stack:
        systems = [stack.enter_context(RetryQueue.deployed(
            queues=shape.queues, handler=shape.handler, options=shape.options, set_up=HANDLERS))
            for _ in range(shape.databases)]
        wal = [systems[0].db.wal_position()]
        loading = sum(shape.load(system, jobs // len(systems)) for system in systems)
        loaded = sum(system.loaded for system in systems) * shape.copies
        wal.append(systems[0].db.wal_position())

        with server.MemoryWatch() as memory:
            start = min([system.start() for system in systems])
            for system in systems:
                system.wait(start + seconds - time.time())
        for system in systems:
            system.stop()
        wal.append(systems[0].db.wal_position())

        counts, ends = zip(*(attempts(system, shape) for system in systems))
        if not sum(counts):
            raise WrongResult(f"no job ran in {seconds} s")
        return (loaded / loading, sum(counts) / (max(ends) - start),
                (wal[1] - wal[0]) / loaded + (wal[2] - wal[1]) / sum(counts), memory.peak)


def worst(pick, column, shapes):
    def measure(table):
        figures = [table[s.name, column] for s in shapes if (s.name, column) in table]
        return pick(figures, default=None)
    return measure


@scenario("shapes", "Other shapes of load",
          Bar("worst shape: rate at ten times the size ÷ usual", worst(min, KEPT, SHAPES),
              least=0.7),
          Bar("worst shape with small payloads: a worker's private MB",
              worst(max, MEMORY, [s for s in SHAPES if s.payload_bytes == 100]), most=50))
def shapes(run):
    """retry_queue alone. Each shape is drained at its usual size, and once at ten times that, for
    at most three seconds. A failed attempt counts as a job, and is not retried within the run.
    The enqueue rate includes building the payloads. It, the WAL and the private memory of the
    largest worker are those of the larger run."""
    administer("DROP ROLE IF EXISTS owner_0, owner_1;"
               "CREATE ROLE owner_0 LOGIN; CREATE ROLE owner_1 LOGIN")
    chosen, seconds = run.chosen(SHAPES), 60 if run.tiny else 3

    def usual(shape):
        jobs = run.scaled(shape.jobs, least=shape.databases)
        run.record(shape.name, "jobs", jobs)
        run.record(shape.name, RATE, measure_shape(shape, jobs, seconds)[1])

    def tenfold(shape):
        jobs = run.scaled(shape.jobs * 10, least=shape.databases)
        enqueued, rate, wal, memory = measure_shape(shape, jobs, seconds)
        run.record(shape.name, RATE_10, rate)
        run.record(shape.name, KEPT, rate / run.table()[shape.name, RATE])
        run.record(shape.name, "enqueued/s", enqueued)
        run.record(shape.name, "WAL bytes/job", wal)
        run.record(shape.name, MEMORY, memory)

    run.interleave(chosen, usual)
    run.interleave(chosen[:1] if run.tiny else chosen, tenfold, rounds=1)
