"""How soon a job starts."""

import json
import statistics
import time
from contextlib import ExitStack

from harness.database import expect
from harness.run import Bar, ratio, scenario
from systems.base import note
from systems.in_database import PlainInsert

MEDIAN, P99 = "median, ms", "p99, ms"
WARM_UP, TURN, TURNS = 500, 100, 10


def record_times(run, row, milliseconds):
    run.record(row, MEDIAN, statistics.median(milliseconds))
    run.record(row, P99, statistics.quantiles(milliseconds, n=100, method="inclusive")[98])


def trickle(system, jobs):
    """Enqueues jobs that carry the time of their call; returns how long each call took."""
    template = json.dumps({"n": "N", "note": note()})
    milliseconds = []
    for _ in range(jobs):
        time.sleep(0.003)
        payload = template.replace('"N"', str(time.time_ns() // 1000))
        milliseconds.append(1000 * system.db.timed(f"EXECUTE send ('{payload}')"))
    system.loaded += jobs
    return milliseconds


def waits(system):
    """The milliseconds from each call until its job's row was inserted.  Empties the sink."""
    system.db.wait_until(f"SELECT ({system.count_backlog}) = 0")
    expect("jobs done", system.check()[0], system.loaded)
    milliseconds = system.db.column("SELECT ms FROM waits")
    system.forget()
    return milliseconds


@scenario("latency", "From enqueue to start",
          Bar("enqueue to start, median: × Graphile Worker's",
              ratio("retry_queue", "Graphile Worker", MEDIAN), most=0.333),
          Bar("enqueue to start, median: in plain commits",
              ratio("retry_queue", PlainInsert.name, MEDIAN), most=3, goal=1.5))
def latency(run):
    """A client enqueues a job every 3 ms into an idle, warm queue. The time runs from just before
    its call until the handler inserts its row. For the plain INSERT it is the call itself. A round
    is 1,000 jobs for each system, in turns of 100, since the disk's speed drifts."""
    with ExitStack() as stack:
        *queues, plain = systems = [stack.enter_context(kind.deployed())
                                    for kind in (*run.systems("latency"), PlainInsert)]
        for queue in queues:
            queue.start()
            stack.callback(queue.stop)
        for system in systems:
            system.db.execute(f"PREPARE send ({system.payload_type}) AS "
                              + system.enqueue_one.format(payload="$1"))
            trickle(system, run.scaled(WARM_UP))
        for queue in queues:
            waits(queue)

        for _ in run.rounds():
            commits = []
            for _ in range(run.scaled(TURNS, least=1)):
                for queue in queues:
                    trickle(queue, run.scaled(TURN))
                commits += trickle(plain, run.scaled(TURN))
            for queue in queues:
                record_times(run, queue.name, waits(queue))
            record_times(run, plain.name, commits)
