"""Views, steering calls and delayed jobs, with millions of jobs stored."""

import random
import statistics
import time

import psycopg2.errors

from harness import server
from harness.database import WrongResult, expect
from harness.run import Bar, cell, scenario
from systems.extension import RetryQueue

from .shapes import HANDLERS

SMALL, LARGE = "1 million waiting", "10 million waiting"
LATENESS = "lateness of a delayed job, p99"
REDRIVE_MEMORY = "redrive of all dead jobs: growth of private memory, MB"
KEYS = "keys => ARRAY(SELECT 'k' || n FROM unnest($2) n)"

# Each is a query that must return true.  {id} and {key} name a waiting job, a
# new one each time.
LOOK_UPS = [
    ("jobs by id", "SELECT state = 'scheduled' FROM jobs WHERE id = {id}"),
    ("jobs by key", "SELECT id = {id} FROM jobs WHERE queue = 'q0' AND key = '{key}'"),
    ("jobs by id, done", "SELECT state = 'done' FROM jobs WHERE id = {done_id}"),
    ("jobs by key, done",
     "SELECT state = 'done' FROM jobs WHERE queue = 'q0' AND key = '{done_key}'"),
    ("cancel", "SELECT cancel({id}) = 'cancelled'"),
    ("cancel_by_key", "SELECT outcome = 'cancelled' FROM cancel_by_key('q0', '{key}')"),
]
FIGURES = [
    ("queue_stats", "SELECT sum(scheduled) > 0 FROM queue_stats"),
    ("health()", "SELECT count(*) > 0 FROM health()"),
    ("metrics()", "SELECT metrics() LIKE '%retry_queue_jobs%'"),
]
OTHER_CALLS = [
    ("jobs by state, first 100", """SELECT count(*) > 0 FROM (
        SELECT * FROM jobs WHERE queue = 'q0' AND state = 'scheduled' LIMIT 100) s"""),
    ("dead_letters, first 100",
     "SELECT count(sqlstate) > 0 FROM (SELECT * FROM dead_letters LIMIT 100) s"),
    ("job_events by id", "SELECT count(*) > 0 FROM job_events WHERE job_id = {dead_id}"),
    ("error_summary", "SELECT sum(deaths) > 0 FROM error_summary"),
    ("the other views together", """SELECT count(*) > 0 FROM (
        SELECT q::text FROM queues q UNION ALL SELECT t::text FROM topics t UNION ALL
        SELECT s::text FROM subscriptions s UNION ALL SELECT s::text FROM schedules s UNION ALL
        SELECT g::text FROM grants g UNION ALL SELECT w::text FROM workers w) s"""),
    ("explain_job", "SELECT explain_job({id}) <> ''"),
    ("explain_queue", "SELECT explain_queue('q0') <> ''"),
    ("envelope", "SELECT envelope({id}) ? 'data'"),
    ("wait_idle", "SELECT wait_idle('q0')"),
    ("reschedule", "SELECT reschedule({id}, now() + interval '2 days') IS NOT NULL"),
    ("pause_job and resume_job",
     "SELECT pause_job({id}) IS NOT NULL; SELECT resume_job({id}) IS NOT NULL"),
    ("abort_job", "SELECT NOT abort_job({id})"),
    ("pause_queue and resume_queue",
     "SELECT pause_queue('q0') IS NOT NULL; SELECT resume_queue('q0') IS NOT NULL"),
    ("try_now", "SELECT done FROM try_now('q0', '{{\"n\": -1}}')"),
    ("redrive_job", "SELECT redrive_job({dead_id}) IS NOT NULL"),
    ("redrive, 10 jobs", "SELECT redrive('broken', max_jobs => 10) = 10"),
    ("purge, 10 jobs", "SELECT purge('broken', 'dead', max_jobs => 10) = 10"),
    ("replay, 10 jobs", "SELECT replay('q0', max_jobs => 10, into_queue => 'broken') = 10"),
]


class Store:
    """A database that grows.  Queue q0 has the waiting and done jobs, "broken" the dead."""

    def __init__(self, system):
        self.system, self.db = system, system.db
        self.db.execute("""
            SET search_path = retry_queue, public;
            SELECT create_queue('broken', 'fail_all', max_attempts => 1)""")
        system.start()

    def _add(self, jobs, queue, options):
        """Returns the (id, key) of a random sample of the new jobs."""
        first_number = self.system.loaded
        first_id = self.db.value("SELECT nextval('job_id')") + 1
        self.system.load(jobs, f"SELECT enqueue_batch('{queue}', $1, {options})")
        expect(f"{queue} is idle", self.db.value("SELECT wait_idle(%s, '10 min')", queue), True)
        return [(first_id + i, f"k{first_number + i}")
                for i in random.sample(range(jobs), min(jobs, 2000))]

    def grow(self, waiting):
        self.db.execute("SELECT resume_queue('broken')")
        self.waiting = self._add(waiting, "q0", f"delay => '1 day', {KEYS}")
        self.done = self._add(max(waiting // 50, 20), "q0", KEYS)
        self.dead = self._add(max(waiting // 10, 200), "broken", "priority => 1")
        self.db.execute("SELECT pause_queue('broken')")

    def time_call(self, query, times):
        """The median in ms of that many calls, or of as many as fit in half a second."""
        seconds = []
        while len(seconds) < times and sum(seconds) < 0.5:
            job_id, key = self.waiting.pop()
            done_id, done_key = random.choice(self.done)
            seconds.append(self.db.timed(query.format(
                id=job_id, key=key, done_id=done_id, done_key=done_key,
                dead_id=self.dead.pop()[0] if "dead_id" in query else None)))
            expect(query, self.db.cursor.fetchall(), [(True,)])
        return 1000 * statistics.median(seconds)

    def lateness(self, jobs):
        """Jobs come due a millisecond apart, each carrying its own run_at."""
        self.db.execute("TRUNCATE sink")
        self.db.execute("""
            SELECT count(enqueue('q0', payload((extract(epoch FROM due) * 1e6)::bigint, ''),
                                 run_at => due))
              FROM (SELECT now() + interval '200 ms' + i * interval '1 ms' AS due
                      FROM generate_series(1, %s) i) s""", jobs)
        time.sleep(0.2 + jobs / 1000)
        self.db.wait_until("SELECT count(DISTINCT n) = %s FROM sink", jobs)
        waits = self.db.column("SELECT ms FROM waits")
        expect("jobs done", len(waits), jobs)
        expect("jobs started early", sum(wait < 0 for wait in waits), 0)
        return statistics.median(waits), statistics.quantiles(waits, n=100, method="inclusive")[98]

    def counts(self):
        return self.db.row("""
            SELECT sum(scheduled + ready + blocked + running + retrying + paused + dead), sum(dead)
              FROM queue_stats""")

    def recount_after_restart(self):
        """Returns the ms from the restart until queue_stats has the counts it had before."""
        before = self.counts()
        expect("jobs counted", before[0], self.db.value(self.system.count_backlog))
        server.restart()
        start = time.monotonic()
        self.db.connect()
        self.db.execute("SET search_path = retry_queue, public")
        self.db.wait_until("SELECT count(ready) = count(*) FROM queue_stats")
        expect("counts after a restart", self.counts(), before)
        return 1000 * (time.monotonic() - start)

    def redrive_all(self):
        """Returns the ms that it takes and the MB by which its backend grows."""
        dead, pid = self.counts()[1], self.db.value("SELECT pg_backend_pid()")
        with server.MemoryWatch(lambda: [pid]) as before:
            pass
        with server.MemoryWatch(lambda: [pid]) as during:
            seconds = self.db.timed("SELECT redrive('broken')")
        expect("jobs redriven", self.db.cursor.fetchone()[0], dead)
        return 1000 * seconds, during.peak - before.peak

    def cancel_redrive(self):
        """Returns the ms from a statement_timeout to the error."""
        before, start = self.counts(), time.monotonic()
        try:
            self.db.execute("SET LOCAL statement_timeout = 200; SELECT redrive('broken')")
        except psycopg2.errors.QueryCanceled:
            late = 1000 * (time.monotonic() - start) - 200
            expect("counts after a cancelled redrive", self.counts(), before)
            return late
        raise WrongResult("redrive ran to its end through a statement_timeout")


def slowest(calls):
    return lambda table: max(table[name, LARGE] for name, _ in calls)


@scenario("stored", "With ten million jobs stored",
          Bar("lateness of a delayed job, p99, 10 million waiting: ms", cell(LATENESS, LARGE),
              most=5, goal=1),
          Bar("slowest look-up or cancel by id or key, 10 million waiting: ms", slowest(LOOK_UPS),
              most=1),
          Bar("slowest of queue_stats, health() and metrics(), 10 million waiting: ms",
              slowest(FIGURES), most=100),
          Bar("redrive of a million jobs, 10 million waiting: ms",
              cell("redrive of all dead jobs", LARGE), most=5000, goal=2000),
          Bar("redrive of a million jobs: growth of private memory, MB",
              cell(REDRIVE_MEMORY, LARGE), most=50))
def stored(run):
    """Milliseconds, as the client sees them, commit included: the median of up to 50 calls on jobs
    picked at random. The waiting jobs have keys and are due in a day. Beside them are a tenth as
    many dead jobs and a fiftieth as many done. Lateness is that of 2,000 more jobs in the same
    queue, due a millisecond apart."""
    million = run.scaled(1_000_000, least=200)
    with RetryQueue.deployed(set_up=HANDLERS) as system:
        store = Store(system)
        for column, more in {SMALL: million, LARGE: 9 * million}.items():
            store.grow(more)
            for name, query in LOOK_UPS + FIGURES + OTHER_CALLS:
                run.record(name, column, store.time_call(query, run.scaled(50, least=2)))
            for _ in run.rounds():
                median, p99 = store.lateness(run.scaled(2000))
                run.record("lateness of a delayed job, median", column, median)
                run.record(LATENESS, column, p99)
            run.record(f"{LATENESS} of the worst round", column, max(run.samples[LATENESS, column]))

        run.record("counting the jobs after a restart", LARGE, store.recount_after_restart())
        if million >= 500_000:   # or the redrive could end before it is cancelled
            run.record("redrive of all dead jobs: time to cancel", LARGE, store.cancel_redrive())
        milliseconds, megabytes = store.redrive_all()
        run.record("redrive of all dead jobs", LARGE, milliseconds)
        run.record(REDRIVE_MEMORY, LARGE, megabytes)
