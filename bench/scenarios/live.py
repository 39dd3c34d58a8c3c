"""Many clients with one job to a commit, beside a table written by hand."""

import time
from dataclasses import dataclass

from harness import server
from harness.database import Session, expect, scratch_database
from harness.run import Bar, Run, ratio, scenario
from systems.extension import RetryQueue

CLIENTS = 16
OURS, BY_HAND, PLAIN, RATE = "retry_queue", "by hand", "plain INSERT", "per second"
PAYLOAD = """jsonb_build_object('n', :n::bigint, 'note', repeat('x', 76))"""
NUMBER = "\\set n random(1, 1000000000000000)\n"


def clients(run: Run, db: Session, script: str) -> tuple[int, float]:
    return server.pgbench(db, "--client", CLIENTS, "--jobs", 2,
                          "--time", max(round(run.seconds(3)), 1), script=script)


@dataclass
class Way:
    name: str
    set_up: str
    script: str
    count_left: str


TIMERS = [
    Way(OURS, "CREATE EXTENSION retry_queue; SELECT retry_queue.create_queue('q0', 'handle')",
        f"""SELECT retry_queue.enqueue('q0', {PAYLOAD}, delay => '30 min', key => 'order-' || :n);
            SELECT * FROM retry_queue.cancel_by_key('q0', 'order-' || :n);""",
        "SELECT count(*) FROM retry_queue.job"),
    Way(BY_HAND,
        """CREATE TABLE timer (id bigserial PRIMARY KEY, key text, run_at timestamptz,
                               payload jsonb);
           CREATE INDEX ON timer (run_at);
           CREATE INDEX ON timer (key)""",
        f"""INSERT INTO timer (key, run_at, payload)
            VALUES ('order-' || :n, now() + interval '30 min', {PAYLOAD}) RETURNING id;
            DELETE FROM timer WHERE key = 'order-' || :n RETURNING id;""",
        "SELECT count(*) FROM timer"),
]


@scenario("timers", "Setting and cancelling timers",
          Bar("16 clients set a keyed timer and cancel it: × by hand", ratio(OURS, BY_HAND, RATE),
              least=1, goal=1.2))
def timers(run: Run) -> None:
    """16 clients each enqueue a delayed job with a key, commit, cancel it by that key, and commit.
    By hand is a table with indexes on its id, due time and key, which keeps no history."""
    def measure(way: Way) -> None:
        with scratch_database() as db:
            db.execute(way.set_up)
            _, rate = clients(run, db, NUMBER + way.script)
            expect("timers left", db.value(way.count_left), 0)
            run.record(way.name, RATE, rate)

    run.interleave(run.chosen(TIMERS), measure)


PULLS = [
    Way(OURS,
        """CREATE EXTENSION retry_queue; SELECT retry_queue.create_queue('q0');
           SELECT count(retry_queue.enqueue('q0', payload(n, repeat('x', 76))))
             FROM generate_series(1, %s) n""",
        """SELECT receipt, payload FROM retry_queue.receive('q0') \\gset
           SELECT retry_queue.ack(:receipt);""",
        "SELECT count(*) FROM retry_queue.job"),
    Way(BY_HAND,
        """CREATE TABLE job (id bigserial PRIMARY KEY, due_at timestamptz DEFAULT now(),
                             attempts int DEFAULT 0, payload jsonb);
           CREATE INDEX ON job (due_at);
           INSERT INTO job (payload) SELECT payload(n, repeat('x', 76))
             FROM generate_series(1, %s) n""",
        """UPDATE job SET due_at = now() + interval '30 s', attempts = attempts + 1
            WHERE id = (SELECT id FROM job WHERE due_at <= now()
                         ORDER BY due_at LIMIT 1 FOR UPDATE SKIP LOCKED)
           RETURNING id, payload \\gset
           DELETE FROM job WHERE id = :id;""",
        "SELECT count(*) FROM job"),
]


@scenario("receive", "Receiving one job at a time",
          Bar("16 clients receive one job and ack it: × by hand", ratio(OURS, BY_HAND, RATE),
              least=1.1, goal=1.3))
def receive(run: Run) -> None:
    """16 clients each lease one job of a backlog of 200,000, commit, acknowledge it, and commit.
    By hand is an `UPDATE` with `SKIP LOCKED` and then a `DELETE`, which keeps no history."""
    backlog = run.scaled(200_000, least=60_000)

    def measure(way: Way) -> None:
        with scratch_database() as db:
            db.execute(way.set_up, backlog)
            db.execute("ANALYZE")
            done, rate = clients(run, db, way.script)
            expect("jobs left", db.value(way.count_left), backlog - done)
            run.record(way.name, RATE, rate)

    run.interleave(run.chosen(PULLS), measure)


@scenario("live", "Live producers",
          Bar("16 producers, with the workers keeping up: × plain INSERTs",
              ratio(OURS, PLAIN, RATE), least=0.8, goal=0.9))
def live(run: Run) -> None:
    """16 clients enqueue one job to a commit while the workers run. The rate counts until the last
    job is done. The plain `INSERT` goes into a table with a `bigserial` key."""
    def ours() -> float:
        with RetryQueue.deployed() as system:
            system.start()
            jobs, rate = clients(run, system.db,
                                 NUMBER + system.enqueue_one.format(payload=PAYLOAD))
            stopped = time.time()
            system.loaded = jobs
            system.wait(60)
            done, end = system.check()
            expect("jobs done", done, jobs)
            return jobs / (jobs / rate + max(end - stopped, 0))

    def plain() -> float:
        with scratch_database() as db:
            db.execute("CREATE TABLE plain (id bigserial PRIMARY KEY, payload jsonb NOT NULL)")
            return clients(run, db, f"{NUMBER}INSERT INTO plain (payload) VALUES ({PAYLOAD})")[1]

    ways = {OURS: ours, PLAIN: plain}
    run.interleave(list(ways), lambda name: run.record(name, RATE, ways[name]()))
