"""Tenants: fairness, its cost, and the breaker."""

import time
from contextlib import ExitStack
from dataclasses import dataclass

from harness.database import expect
from harness.run import Bar, cell, ratio, scenario
from systems.extension import RetryQueue

RATE = "jobs/s"
HANDLERS = """
CREATE TABLE spent (tenant int, took interval);
CREATE FUNCTION spin(payload jsonb) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    began timestamptz := clock_timestamp();
    until timestamptz := began + (payload->>'us')::int * interval '1 us';
BEGIN
    WHILE clock_timestamp() < until LOOP END LOOP;
    INSERT INTO spent VALUES ((payload->>'n')::int, clock_timestamp() - began);
END
$$;
"""


def of_tenants(expression):
    return (f"SELECT retry_queue.enqueue_batch('q0', $1,"
            f" tenants => ARRAY(SELECT ({expression})::text FROM unnest($2) n))")


@dataclass
class Mix:
    name: str
    tenant: str = None      # of job n
    old_snapshot: bool = False
    held_jobs: int = 0


PLAIN, SNAPSHOT = "no tenants", "no tenants, old snapshot"
MIXES = [
    Mix(PLAIN),
    Mix("1 tenant", "0"),
    Mix("1,000 tenants", "n % 1000"),
    Mix("1,000 tenants, at random", "abs(hashint4(n)::bigint) % 1000"),
    Mix("100,000 tenants", "n % 100000"),
    Mix("200,000 tenants, past max_tenants", "n % 200000"),
    Mix(SNAPSHOT, old_snapshot=True),
    Mix("1,000 tenants, old snapshot", "n % 1000", True),
    Mix("100,000 tenants, old snapshot", "n % 100000", True),
    Mix("1 tenant, beside a held one with 1,000,000 jobs", "0", held_jobs=1_000_000),
]


def hold_a_backlog(system, jobs):
    system.db.execute("SELECT retry_queue.pause_queue('q0', tenant => 'held')")
    system.load(jobs, of_tenants("'held'"))
    system.db.execute("CHECKPOINT")
    system.loaded = 0


def drain_others(system):
    """The queue never becomes idle while a held tenant has due jobs."""
    start = system.start()
    system.db.wait_until("SELECT done_total >= %s FROM retry_queue.queue_stats", system.loaded)
    system.stop()
    done, end = system.db.row("SELECT count(*), extract(epoch FROM max(at))::float8 FROM sink")
    expect("jobs done", done, system.loaded)
    return done / (end - start)


@scenario("tenants", "Draining many tenants",
          Bar("1,000 tenants ÷ none", ratio(MIXES[2].name, PLAIN, RATE), least=0.7),
          Bar("100,000 tenants ÷ none", ratio(MIXES[4].name, PLAIN, RATE), least=0.5),
          Bar("1,000 tenants ÷ none, old snapshot", ratio(MIXES[7].name, SNAPSHOT, RATE),
              least=0.7),
          Bar("100,000 tenants ÷ none, old snapshot", ratio(MIXES[8].name, SNAPSHOT, RATE),
              least=0.5),
          Bar("beside a held tenant ÷ without it", ratio(MIXES[9].name, MIXES[1].name, RATE),
              least=0.9))
def tenants(run):
    """A backlog of 400,000 quick jobs is drained. Its jobs go to the tenants in rotation, unless
    the row says otherwise."""
    def measure(mix):
        with ExitStack() as stack:
            system = stack.enter_context(RetryQueue.deployed())
            if mix.old_snapshot:
                stack.enter_context(system.db.old_snapshot())
            if mix.held_jobs:
                hold_a_backlog(system, run.scaled(mix.held_jobs))
            seconds = system.load(run.scaled(400_000), mix.tenant and of_tenants(mix.tenant))
            system.prepare()
            run.record(mix.name, RATE, drain_others(system) if mix.held_jobs else system.drain())
            run.record(mix.name, "enqueued/s", system.loaded / seconds)

    run.interleave(run.chosen(MIXES), measure)


NEWCOMERS = "50 tenants behind one with 1,000,000 jobs"


@scenario("newcomers", "Small tenants behind a large one",
          Bar("ms from a small tenant's commit to its start, at worst",
              cell(NEWCOMERS, "longest wait, ms"), most=20))
def newcomers(run):
    """While the workers drain one tenant's backlog, 50 others enqueue a job each. A wait is counted
    from just before the job's commit."""
    def measure(name):
        with RetryQueue.deployed() as system:
            system.load(run.scaled(1_000_000), of_tenants("'large'"))
            system.db.execute("CHECKPOINT")
            system.start()
            system.db.wait_until("SELECT EXISTS (TABLE sink)")
            for tenant in range(50):
                system.db.execute("""
                    SELECT retry_queue.enqueue('q0', jsonb_build_object(
                        'n', (extract(epoch FROM clock_timestamp()) * 1e6)::bigint),
                        tenant => %s::text)""", tenant)
                time.sleep(0.005)
            left = system.db.value("SELECT ready FROM retry_queue.queue_stats")
            system.db.wait_until("SELECT count(*) = 50 FROM sink WHERE n > 1e12")
            system.stop()
            median, longest = system.db.row("""
                SELECT percentile_cont(0.5) WITHIN GROUP (ORDER BY ms), max(ms)
                  FROM waits WHERE ms < 1e9""")
            run.record(name, "median wait, ms", median)
            run.record(name, "longest wait, ms", longest)
            run.record(name, "backlog left after the last", left)

    run.interleave([NEWCOMERS], measure)


@dataclass
class Contest:
    name: str
    microseconds: tuple
    weights: tuple


CONTESTS = [
    Contest("10 ms against 0.1 ms jobs", (10_000, 100), (1, 1)),
    Contest("weights 3 and 1, 0.1 ms jobs", (100, 100), (3, 1)),
    Contest("weights 3 and 1, 10 ms jobs", (10_000, 10_000), (3, 1)),
]
ERROR = "error, %"


@scenario("shares", "Two tenants' shares of the workers",
          *(Bar(f"{contest.name}: error of the ratio, %", cell(contest.name, ERROR), most=15)
            for contest in CONTESTS))
def shares(run):
    """Two tenants' handlers spin for a fixed time, and neither backlog runs out. A tenant's time is
    what its handlers measure themselves, up to the statement that records it."""
    seconds = max(run.seconds(2), 0.5)

    def measure(contest):
        with RetryQueue.deployed(handler="spin", set_up=HANDLERS) as system:
            for tenant, length in enumerate(contest.microseconds):
                system.db.execute("""
                    SELECT retry_queue.alter_tenant('q0', %(tenant)s::text, weight => %(weight)s),
                           retry_queue.enqueue_batch('q0',
                               array_fill(jsonb_build_object('n', %(tenant)s, 'us', %(us)s), size),
                               tenants => array_fill(%(tenant)s::text, size)) IS NULL
                      FROM (VALUES (ARRAY[%(jobs)s])) v (size)""" % {
                    "tenant": tenant, "weight": contest.weights[tenant], "us": length,
                    "jobs": round(5e6 * seconds / length)})
            system.start()
            time.sleep(seconds)
            system.stop()
            first, second = system.db.column(
                "SELECT date_part('epoch', sum(took)) FROM spent GROUP BY tenant ORDER BY tenant")
            wanted = contest.weights[0] / contest.weights[1]
            run.record(contest.name, "first's time ÷ second's", first / second)
            run.record(contest.name, ERROR, abs(first / second / wanted - 1) * 100)

    run.interleave(run.chosen(CONTESTS), measure)
