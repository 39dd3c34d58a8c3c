"""What ordering, subscriptions and other queues' backlogs cost the jobs beside them."""

import time
from contextlib import ExitStack

from harness.run import Bar, ratio, scenario
from systems.base import note
from systems.extension import RetryQueue

from .shapes import HANDLERS, ONE_ATTEMPT_EACH, keyed

RATE = "jobs/s"
UNORDERED, ORDERED = "no ordering key", "1,000 ordering keys"
BEHIND = "1,000 keys, beside a million jobs behind a failing head"
PAUSED = "beside a paused queue of a million"
RATE_LIMITED = "beside a rate-limited queue of a million"
CAPPED = "beside a queue of a million at its max_concurrency"
ALONE = "alone"

THOUSAND_KEYS = keyed("ordering_keys", "n % 1000")


def drain_beside(system, idle_jobs, jobs, statement=None):
    """Drains new jobs in a database where idle_jobs others must stay as they are."""
    system.count_backlog = f"SELECT count(*) - {idle_jobs} FROM retry_queue.job"
    system.forget()
    system.load(jobs, statement)
    return system.drain()


def park_behind_failing_head(system, jobs):
    """Returns how many jobs are parked in a second."""
    system.db.execute(f"""
        SELECT retry_queue.enqueue('q0', '{{"n": "not a number"}}', ordering_key => 'stuck',
                                   {ONE_ATTEMPT_EACH})""")
    system.load(jobs, keyed("ordering_keys", "'stuck'"))
    start = system.start()
    system.db.wait_until("SELECT blocked = %s FROM retry_queue.queue_stats", jobs)
    seconds = time.time() - start
    system.stop()
    return jobs / seconds


@scenario("ordering", "Ordering keys",
          Bar("1,000 ordering keys: × the unordered rate", ratio(ORDERED, UNORDERED, RATE),
              least=0.5),
          Bar("a million jobs behind a failing head: × the other keys' usual rate",
              ratio(BEHIND, ORDERED, RATE), least=0.8))
def ordering(run):
    """Backlogs of 200,000 jobs. The million jobs of the blocked key are in the same queue, and are
    parked, once, before the others are timed."""
    jobs, stuck = run.scaled(200_000), run.scaled(1_000_000)
    with RetryQueue.deployed() as free, RetryQueue.deployed() as blocked:
        parking = park_behind_failing_head(blocked, stuck)
        cases = {UNORDERED: (free, 0, jobs), ORDERED: (free, 0, jobs, THOUSAND_KEYS),
                 BEHIND: (blocked, stuck + 1, jobs, THOUSAND_KEYS)}
        run.interleave(list(cases), lambda row: run.record(row, RATE, drain_beside(*cases[row])))
    run.record("parking the million", RATE, parking)


@scenario("bystander", "Beside a queue that cannot run",
          *(Bar(f"{row}: × alone", ratio(row, ALONE, RATE), least=0.9)
            for row in (PAUSED, RATE_LIMITED, CAPPED)))
def bystander(run):
    """A backlog of 50,000 is drained, five times a round, while another queue, of the same owner
    and a higher priority, has a million due jobs that it may not start. At its `max_concurrency` of
    1, that queue's one running job is asleep in a worker."""
    jobs, waiting = run.scaled(50_000), run.scaled(1_000_000)
    set_up = HANDLERS + """
        CREATE FUNCTION sleep(payload jsonb) RETURNS void LANGUAGE sql AS 'SELECT pg_sleep(3600)'"""
    obstacles = {
        PAUSED: "SELECT",
        RATE_LIMITED: """
            SELECT retry_queue.alter_queue('big', 'fail_all', rate_limit => 10,
                                           reset => '{max_concurrency}');
            SELECT retry_queue.resume_queue('big')""",
        CAPPED: """
            SELECT retry_queue.alter_queue('big', 'sleep', max_concurrency => 1,
                                           reset => '{rate_limit}');
            SELECT retry_queue.resume_queue('big')""",
    }

    with RetryQueue.deployed() as alone, RetryQueue.deployed(set_up=set_up) as beside:
        beside.db.execute("SELECT retry_queue.create_queue('big', 'fail_all');"
                          "SELECT retry_queue.pause_queue('big')")
        beside.load(waiting, "SELECT retry_queue.enqueue_batch('big', $1, priority => 9)")
        # Or whichever case comes first would pay for the load's vacuum and dirty pages.
        beside.db.execute("VACUUM")
        beside.db.execute("CHECKPOINT")

        def measure(row):
            if row == ALONE:
                run.record(row, RATE, drain_beside(alone, 0, jobs))
                return
            beside.db.execute(obstacles[row])
            run.record(row, RATE, drain_beside(beside, waiting, jobs))
            beside.db.execute("SELECT retry_queue.pause_queue('big')")
            beside.db.wait_until("""SELECT count(retry_queue.abort_job(job_id)) = 0
                                      FROM retry_queue.workers
                                     WHERE queue = 'big' AND job_id IS NOT NULL""")

        run.interleave([ALONE, *obstacles], measure, run.scaled(5, least=1) * run.options.rounds)


ONE, OTHERS = "1 subscription", "and 1,000 that do not match"
IN_QUERY, PER_COMMIT = "per row of a query", "one per commit"


@scenario("publish", "Publishing among many subscriptions",
          Bar("publish with 1,000 subscriptions that do not match: × without",
              ratio(OTHERS, ONE, IN_QUERY), least=0.9))
def publish(run):
    """Messages per second from one connection to a topic with one subscriber. Of the subscriptions
    that do not match, a third name another topic, a third a pattern of other topics, and a third
    this topic with another resource."""
    call = f"retry_queue.publish('orders', payload(1, '{note()}'), resource => 'eu')"
    rows = run.scaled(5000)
    ways = {IN_QUERY: (f"SELECT count({call}) FROM generate_series(1, {rows})", rows),
            PER_COMMIT: (f"SELECT {call}", 1)}

    with ExitStack() as stack:
        systems = {row: stack.enter_context(RetryQueue.deployed(queues=queues))
                   for row, queues in {ONE: 1, OTHERS: 11 if run.tiny else 1001}.items()}
        for system in systems.values():
            system.db.execute("""
                SELECT retry_queue.create_topic('orders');
                SELECT retry_queue.subscribe('q0', 'orders');
                SELECT retry_queue.create_topic('other' || i) FROM generate_series(3, %s, 3) i;
                SELECT retry_queue.subscribe(
                           'q' || i,
                           (ARRAY['other' || i, 'other' || i || '.*', 'orders'])[i %% 3 + 1],
                           CASE i %% 3 WHEN 2 THEN 'region' || i END)
                  FROM generate_series(1, %s) i""", *[len(system.queues) - 1] * 2)

        def measure(row):
            system = systems[row]
            for column, (statement, messages) in ways.items():
                seconds = system.db.timed("CALL repeat_for(%s, 0, %s)", statement, run.seconds(0.4))
                messages *= system.db.cursor.fetchone()[0]
                system.loaded += messages
                system.check()
                run.record(row, column, messages / seconds)

        run.interleave(list(systems), measure)
