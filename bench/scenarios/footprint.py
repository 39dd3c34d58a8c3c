"""What the extension costs the server that it lives in."""

import math
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

from harness import server
from harness.database import Session, expect, scratch_database
from harness.run import Bar, cell, ratio, scenario
from systems.base import PATIENCE, note
from systems.extension import RetryQueue

from .shapes import HANDLERS, ONE_ATTEMPT_EACH, spread

IDLE, WAL, CPU = "1,000 idle queues", "WAL bytes", "% of a core"


def wal_bytes_since(db, start):
    """Leaves out what checkpoints and the background writer log in any server."""
    start, end = (f"{n >> 32:X}/{n & 0xFFFFFFFF:X}" for n in (start, db.wal_position()))
    if start == end:
        return 0
    db.execute("CREATE EXTENSION pg_walinspect")
    return int(db.value("""
        SELECT coalesce(sum(record_length), 0)
          FROM pg_get_wal_records_info(%s, pg_current_wal_flush_lsn())
         WHERE start_lsn < %s AND resource_manager NOT IN ('Standby', 'XLOG')""", start, end))


@scenario("idle", "Idle",
          Bar("idle, 1,000 queues: WAL bytes", cell(IDLE, WAL), most=0),
          Bar("idle, 1,000 queues: % of a core, whole server", cell(IDLE, CPU), most=0.1))
def idle(run):
    """Each of 1,000 queues has run a job. The server is then left alone for 62 seconds, in which
    a tenth of them are swept, as in any minute. CPU is that of all its processes, PostgreSQL's own
    included. WAL leaves out the records of checkpoints and running transactions, which any server
    writes."""
    queues = 10 if run.tiny else 1000
    with RetryQueue.deployed(queues=queues) as system:
        system.load(queues, spread(queues, 1), batch=1)
        system.drain()
        system.start()

        if not run.tiny:   # the minute in which they ran is recorded when it ends
            system.db.wait_until("SELECT sum(done) = %s FROM retry_queue.queue_history", queues)
            system.db.wait_until("""SELECT n_tup_ins >= %s FROM pg_stat_all_tables
                                     WHERE relid = 'retry_queue.sample'::regclass""", queues)

        # Leave autovacuum nothing to do.  A session reports its changes as it ends.
        system.db.close()
        for options in (["--analyze"], ["--analyze"], []):   # ANALYZE leaves dead rows itself
            subprocess.run(["vacuumdb", "--all", "--quiet", *options], check=True)
        with closing(Session()) as db:
            time.sleep(run.seconds(2))
            wal, cpu, seconds = db.wal_position(), server.cpu_seconds(), run.seconds(62)
            time.sleep(seconds)
            run.record(IDLE, CPU, 100 * (server.cpu_seconds() - cpu) / seconds)
            run.record(IDLE, WAL, wal_bytes_since(db, wal))
            db.execute("DROP EXTENSION IF EXISTS pg_walinspect")


WORKER, GROWTH = "largest worker", "growth, MB"


@scenario("memory", "A worker's memory",
          Bar("a million jobs, 10% failing: growth of a worker's private MB",
              cell(WORKER, GROWTH), most=1))
def memory(run):
    """Private memory (`RssAnon`) while a million jobs pass, a tenth of them failing: the peak
    during the first 200,000 and during the last."""
    with RetryQueue.deployed(handler="fail_tenth", options=ONE_ATTEMPT_EACH,
                             set_up=HANDLERS) as system:
        peaks = []
        for _ in range(5):
            system.load(run.scaled(20_000, least=2) * 10)
            with server.MemoryWatch() as watch:
                system.start()
                system.wait(PATIENCE)
            system.stop()
            peaks.append(watch.peak)
        expect("jobs done", system.check()[0], system.loaded * 9 // 10)
    run.record(WORKER, "first, MB", peaks[0])
    run.record(WORKER, "last, MB", peaks[-1])
    run.record(WORKER, GROWTH, peaks[-1] - peaks[0])


TPS, UNLOADED = "pgbench transactions/s", "library not loaded"
STEADY = "1,000 jobs/s, one per commit"


@scenario("neighbour", "An unrelated pgbench run",
          Bar("pgbench beside 1,000 idle queues: × without the library",
              ratio(IDLE, UNLOADED, TPS), least=0.95))
def neighbour(run):
    """pgbench's default script, with two clients at scale 4, for two seconds in another database.
    Beside a busy queue it shares the cores with the workers and the producer."""
    seconds = math.ceil(run.seconds(2))
    length = ["-t", 20] if run.tiny else ["-T", seconds]

    def pgbench(row):
        db.connect()
        db.execute("VACUUM")
        run.record(row, TPS, server.pgbench(db, "-c", 2, *length)[1])
        db.close()

    def unloaded():
        # An empty list cannot be written by ALTER SYSTEM.
        server.restart([("shared_preload_libraries", "plpgsql")])
        try:
            pgbench(UNLOADED)
        finally:
            server.restart([("shared_preload_libraries", None)])
            system.db.connect()

    def steady():
        script = system.enqueue_one.format(payload=f"payload(nextval('number'), '{note()}')")
        with ThreadPoolExecutor() as threads:
            producer = threads.submit(server.pgbench, system.db, "-R", 1000, *length, script=script)
            pgbench(STEADY)
        system.loaded += producer.result()[0]

    def measure(row):
        cases[row]()
        system.wait(PATIENCE)
        expect("jobs done", system.check()[0], system.loaded)
        system.forget()

    cases = {UNLOADED: unloaded, IDLE: lambda: pgbench(IDLE), STEADY: steady}
    with scratch_database() as db, RetryQueue.deployed(queues=10 if run.tiny else 1000) as system:
        subprocess.run(["pgbench", "--initialize", "--scale", str(run.scaled(4, least=1)),
                        db.database], check=True, capture_output=True)
        db.close()
        system.db.execute("CREATE SEQUENCE number")
        system.start()
        run.interleave(list(cases), measure)


SCRIPTS = {"default script": [], "select-only": ["--select-only"]}
KEPT, PACE = "× its rate alone", "drain: × its pace alone"


@scenario("competing", "A backlog beside the application",
          *(Bar(f"pgbench, {script}, beside a drain: × its rate alone", cell(script, KEPT),
                least=0.75, goal=0.9) for script in SCRIPTS),
          *(Bar(f"the drain beside pgbench, {script}: × its pace alone", cell(script, PACE),
                least=0.2) for script in SCRIPTS))
def competing(run):
    """pgbench with two clients at scale 4 runs for three seconds in another database: alone, and
    then while a backlog drains flat out. The rest of the backlog then drains alone."""
    length = ["-t", 20] if run.tiny else ["-T", math.ceil(run.seconds(3))]

    def pgbench(script):
        return server.pgbench(db, "-c", 2, *SCRIPTS[script], *length)[1]

    def pace(start, end):
        """Jobs a second between two times, or from one until the last job."""
        return system.db.value("""
            SELECT count(*) / nullif(extract(epoch FROM max(at))::float8 - %s, 0)
              FROM sink WHERE at BETWEEN to_timestamp(%s) AND to_timestamp(%s)""",
            start, start, end)

    def measure(script):
        system.stop()
        system.load(run.scaled(2_000_000))
        db.execute("VACUUM")
        db.execute("CHECKPOINT")
        alone = pgbench(script)

        start = system.start()
        beside = pgbench(script)
        middle = time.time()
        system.wait(PATIENCE)
        expect("jobs done", system.check()[0], system.loaded)

        run.record(script, "tps alone", alone)
        run.record(script, KEPT, beside / alone)
        hindered, free = pace(start, middle), pace(middle, time.time())
        run.record(script, PACE, hindered / free if hindered and free else None)
        system.forget()

    with scratch_database() as db, RetryQueue.deployed() as system:
        subprocess.run(["pgbench", "--initialize", "--scale", str(run.scaled(4, least=1)),
                        db.database], check=True, capture_output=True)
        run.interleave(list(SCRIPTS), measure)
