"""How soon a job starts."""

import json
import statistics
import time

from harness.database import expect
from harness.run import Bar, ratio, scenario
from systems.base import note
from systems.in_database import PlainInsert

MEDIAN, P99 = "median, ms", "p99, ms"
WARM_UP = 200


def record_times(run, row, milliseconds):
    run.record(row, MEDIAN, statistics.median(milliseconds))
    run.record(row, P99, statistics.quantiles(milliseconds, n=100, method="inclusive")[98])


def trickle(system, jobs):
    """Enqueues jobs that carry the time of their call; returns how long each call took."""
    system.db.execute(f"PREPARE send ({system.payload_type}) AS "
                      + system.enqueue_one.format(payload="$1"))
    template = json.dumps({"n": "N", "note": note()})
    milliseconds = []
    for _ in range(jobs):
        time.sleep(0.003)
        payload = template.replace('"N"', str(time.time_ns() // 1000))
        milliseconds.append(1000 * system.db.timed(f"EXECUTE send ('{payload}')"))
    system.db.execute("DEALLOCATE send")
    system.loaded += jobs
    return milliseconds


@scenario("latency", "From enqueue to start",
          Bar("enqueue to start, median: × Graphile Worker's",
              ratio("retry_queue", "Graphile Worker", MEDIAN), most=0.333),
          Bar("enqueue to start, median: in plain commits",
              ratio("retry_queue", PlainInsert.name, MEDIAN), most=3, goal=1.5))
def latency(run):
    """A client enqueues a job every 3 ms into an idle, warm queue. The time runs from just before
    its call until the handler inserts its row. For the plain INSERT it is the call itself."""
    jobs, warm_up = run.scaled(400), run.scaled(WARM_UP)

    def measure(kind):
        with kind.deployed() as system:
            if kind is PlainInsert:
                record_times(run, kind.name, trickle(system, warm_up + jobs)[warm_up:])
                return
            system.start()
            try:
                for count in (warm_up, jobs):
                    system.forget()
                    trickle(system, count)
                    system.db.wait_until(f"SELECT ({system.count_backlog}) = 0")
            finally:
                system.stop()
            expect("jobs done", system.check()[0], jobs)
            record_times(run, kind.name, system.db.column("SELECT ms FROM waits"))

    run.interleave([*run.systems("latency"), PlainInsert], measure)
