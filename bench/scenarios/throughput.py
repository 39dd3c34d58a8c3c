"""How fast jobs go in and come out, beside the peers."""

import json
import time

from harness import server
from harness.database import expect
from harness.run import Bar, ratio, scenario
from systems.base import BATCH, note

OURS, BATCHES, RATE = "retry_queue", "retry_queue, jsonb[] handler", "jobs/s"
PER_COMMIT, PER_ROW, PER_BATCH = "one per commit", "one per row of a query", "1,000 per call"


def drain_each(run, role, jobs):
    def measure(kind):
        with kind.deployed() as system:
            wal = system.db.wal_position()
            system.load(run.scaled(jobs * kind.share))
            run.record(kind.name, RATE, system.drain())
            run.record(kind.name, "WAL bytes/job", (system.db.wal_position() - wal) / system.loaded)

    run.interleave(run.systems(role), measure)


@scenario("drain", "Draining a backlog",
          Bar("drain: × the PgQ loop", ratio(OURS, "PgQ", RATE), least=2, goal=2.4),
          Bar("drain, jsonb[] handler: × PgQ with the same handler",
              ratio(BATCHES, "PgQ, jsonb[] handler", RATE), least=1.4, goal=2))
def drain(run):
    """500,000 jobs wait, and then the consumers start. Slow peers get fewer. WAL covers enqueueing,
    running and the handler's own row; for the handlers alone it includes storing their input."""
    drain_each(run, "drain", 500_000)


@scenario("pull", "Pull consumers",
          Bar("receive and ack_batch: × pgmq's read and archive",
              ratio("retry_queue, pulled", "pgmq, pulled", RATE), least=2))
def pull(run):
    """Two connections take 100 jobs, commit, insert a row for each, acknowledge them and commit,
    over a backlog of 200,000."""
    drain_each(run, "pull", 200_000)


def payload_literal(system):
    text = json.dumps({"n": 123456, "note": note()})
    return f"'{text}'::{system.payload_type}"


def one_per_commit(run, system):
    """Short runs of pgbench, so that the time is bounded whatever the disk's speed."""
    script = system.enqueue_one.format(payload=payload_literal(system))
    deadline = time.monotonic() + run.seconds(0.6)
    jobs = seconds = 0
    while not jobs or time.monotonic() < deadline:
        commits, rate = server.pgbench(system.db, "-t", run.scaled(2000), script=script)
        jobs, seconds = jobs + commits, seconds + commits / rate
    return jobs, seconds


def repeat(run, system, statement, argument, jobs_per_call):
    start = time.perf_counter()
    calls = system.db.value(f"CALL repeat_for(%s, {argument}, %s)", statement, run.seconds(0.6))
    return calls * jobs_per_call, time.perf_counter() - start


def one_per_row(run, system):
    rows = run.scaled(5000)
    system.db.execute(f"""CREATE TABLE source AS SELECT {payload_literal(system)} AS payload
                            FROM generate_series(1, {rows})""")
    return repeat(run, system, system.enqueue_one.format(payload="payload") + " FROM source",
                  "0", rows)


def batches(run, system):
    return repeat(run, system, system.enqueue_many,
                  f"array_fill({payload_literal(system)}, ARRAY[{BATCH}])", BATCH)


@scenario("enqueue", "Enqueueing",
          Bar("one enqueue per commit: × a plain INSERT",
              ratio(OURS, "plain INSERT", PER_COMMIT), least=0.9),
          Bar("SELECT enqueue(…) FROM: × PgQ's insert_event", ratio(OURS, "PgQ", PER_ROW), least=2),
          Bar("enqueue_batch: × pgmq's send_batch", ratio(OURS, "pgmq", PER_BATCH),
              least=1.5, goal=2))
def enqueue(run):
    """Jobs per second from one connection, with no consumer running: a prepared statement from
    pgbench, a query over 5,000 rows, and each system's batch call. Every statement commits."""
    ways = {PER_COMMIT: one_per_commit, PER_ROW: one_per_row, PER_BATCH: batches}

    def measure(kind):
        with kind.deployed() as system:
            total = 0
            for column, way in ways.items():
                jobs, seconds = way(run, system)
                total += jobs
                expect("jobs stored", system.db.value(system.count_backlog), total)
                run.record(kind.name, column, jobs / seconds)

    run.interleave(run.systems("enqueue"), measure)
