"""Whether tables and indexes level off under a live load."""

from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path

from harness import server
from harness.database import expect, scratch_database
from harness.run import Bar, Run, cell, scenario

SCRIPT = """\\set kind random(0, 9)
\\set n random(1, 1000000000)
SELECT one_of_everything(:kind, :n)"""
SIZES = """
    SELECT c.relname || CASE part WHEN 'table' THEN '' ELSE ', indexes' END,
           CASE part WHEN 'table' THEN pg_table_size(c.oid) ELSE pg_indexes_size(c.oid) END / 2^20
      FROM pg_class c, unnest('{table, indexes}'::text[]) part
     WHERE c.relnamespace = 'retry_queue'::regnamespace AND c.relkind = 'r'"""
THIRDS = ["MB by 10 min", "by 20 min", "by 30 min"]
ALL, GROWTH = "all", "last third ÷ second"


@scenario("steady", "A mixed load for half an hour",
          Bar("mixed load, size of all tables and indexes: last third ÷ second",
              cell(ALL, GROWTH), most=1.1))
def steady(run: Run) -> None:
    """Four clients make 1,000 calls a second: timers that run or are cancelled, ordering and
    unique keys, tenants, workflows, a topic, pull consumers and large payloads. One job in 20 fails
    once. Autovacuum has its default settings, and history is kept for two minutes. A size is the
    largest in that third of the run; those under 1 MB are left out."""
    seconds = max(round(run.seconds(1800)), 2)
    samples: list[dict[str, float]] = []

    with scratch_database() as db, ThreadPoolExecutor() as threads:
        db.source(Path(__file__).with_suffix(".sql"))
        load = threads.submit(server.pgbench, db, "--client", 4, "--rate", 1000, "--time", seconds,
                              script=SCRIPT)
        while wait([load], seconds / 180).not_done or len(samples) < len(THIRDS):
            db.execute(SIZES)
            sizes = dict(db.cursor.fetchall())
            samples.append(sizes | {ALL: sum(sizes.values())})
        load.result()
        expect("dead jobs", db.value("SELECT sum(dead) FROM retry_queue.queue_stats"), 0)

    third = len(samples) // len(THIRDS)
    for name in sorted(samples[-1]):
        peaks = [max(sample[name] for sample in samples[first:first + third])
                 for first in range(0, third * len(THIRDS), third)]
        if peaks[-1] >= 1 or name == ALL:
            for column, peak in zip(THIRDS, peaks):
                run.record(name, column, peak)
            run.record(name, GROWTH, peaks[-1] / peaks[-2])
