"""Throughput while a long transaction keeps vacuum from removing finished jobs."""

import statistics
import time
from contextlib import ExitStack
from dataclasses import dataclass

from harness.run import Bar, cell, ratio, scenario
from systems.extension import RetryQueue

BURST = 50_000
TURN_SECONDS = 3
BURST_SECONDS = 0.3   # a system that has slowed gets only what it can drain in this time
FIRST, LAST, KEPT = "first, jobs/s", "last, jobs/s", "last ÷ first"


class Control(RetryQueue):
    name = "retry_queue, no old snapshot"


def record_ends(run, row, first, last):
    run.record(row, FIRST, first)
    run.record(row, LAST, last)
    run.record(row, KEPT, last / first)


@scenario("snapshot", "Ten minutes under an old snapshot",
          Bar("old snapshot held for 10 minutes: last minute ÷ first",
              cell(RetryQueue.name, KEPT), least=0.9, goal=1),
          Bar("the same, ÷ that of a queue with no old snapshot",
              ratio(RetryQueue.name, Control.name, KEPT), least=0.9, goal=1))
def snapshot(run):
    """Each system has a database in which a REPEATABLE READ transaction stays open. They take
    turns: every three seconds, each is given 50,000 jobs and is timed draining them. One that has
    slowed gets only as many as it can drain in 0.3 s, so it has fewer dead rows to step over than
    the others. The figures are the medians of the first and last minutes. The queue with no old
    snapshot shows how much of a change is the machine's."""
    duration, burst = run.seconds(600), run.scaled(BURST) if run.tiny else BURST
    with ExitStack() as stack:
        systems = [stack.enter_context(kind.deployed()) for kind in run.systems("snapshot")]
        for system in systems:
            stack.enter_context(system.db.old_snapshot())
        systems.insert(1, stack.enter_context(Control.deployed()))
        run.series = {system.name: [] for system in systems}
        passed = dict.fromkeys(run.series, 0)

        start = time.monotonic()
        while (turn := time.monotonic() - start) < duration:
            for system in systems:
                points = run.series[system.name]
                affordable = max(2000, round(points[-1][1] * BURST_SECONDS)) if points else burst
                system.load(min(burst, affordable))
                points.append((turn, system.drain()))
                passed[system.name] += system.loaded
                system.forget()
            time.sleep(max(0, start + min(turn + TURN_SECONDS, duration) - time.monotonic()))

    for name, points in run.series.items():
        rates = [rate for _, rate in points]
        tenth = max(1, len(rates) // 10)
        record_ends(run, name, statistics.median(rates[:tenth]), statistics.median(rates[-tenth:]))
        run.record(name, "jobs passed", passed[name])


@dataclass
class Backlog:
    name: str
    jobs: int
    statement: str = None


BACKLOGS = [
    Backlog("1,000,000 jobs", 1_000_000),
    Backlog("50,000 jobs of one ordering key", 50_000,
            """SELECT retry_queue.enqueue_batch('q0', $1,
                   ordering_keys => array_fill('hot'::text, ARRAY[cardinality($1)]))"""),
]


@scenario("held", "One backlog under an old snapshot",
          Bar("old snapshot, a million jobs: last fifth ÷ first",
              cell(BACKLOGS[0].name, KEPT), least=0.7),
          Bar("old snapshot, one ordering key: last fifth ÷ first",
              cell(BACKLOGS[1].name, KEPT), least=0.7))
def held(run):
    """A snapshot is taken, and a backlog is enqueued and drained. The figures are the rates of its
    first and last fifths."""
    def measure(backlog):
        with RetryQueue.deployed() as system, system.db.old_snapshot():
            system.load(run.scaled(backlog.jobs), backlog.statement)
            system.drain()
            start, second, fifth, end = system.db.value("""
                SELECT percentile_disc('{0, 0.2, 0.8, 1}'::float8[])
                           WITHIN GROUP (ORDER BY date_part('epoch', at))
                  FROM sink""")
            jobs = system.loaded / 5
            record_ends(run, backlog.name, jobs / (second - start), jobs / (end - fifth))

    run.interleave(run.chosen(BACKLOGS), measure)
