"""What people look at in an outage, among ten million jobs and a thousand queues."""

import statistics

from harness import server
from harness.database import expect
from harness.run import Bar, scenario
from systems.extension import RetryQueue

from .shapes import ONE_ATTEMPT_EACH

DURING, AFTER, RESTARTED = "while jobs fail", "once all have", "first after a restart"

HANDLER = """
    CREATE FUNCTION call(payload jsonb) RETURNS void LANGUAGE plpgsql AS $$
    BEGIN
        RAISE 'HTTP % for request %', 502 + floor(random() * 3), gen_random_uuid();
    END
    $$"""

# A day of three errors in every queue, an hour of every queue's minutes, and a month of q0's.
PAST = """
    INSERT INTO error_tally
    SELECT at, at, 1000, 1000, 0, 0, 1, id, 'P0001', format('HTTP %s for request ?', status)
      FROM generate_series(now() - interval '23 hours', now() - interval '1 hour', '1 hour') at,
           queue, generate_series(502, 504) status;

    INSERT INTO sample
    SELECT at, id, extract(epoch FROM period) / 60, 9, 0, 0, 9, 1, 0, 5, 5, 0, 0, 1, 0, 0, 0, at,
           histogram, histogram
      FROM (VALUES (interval '6 hours', interval '30 days', interval '8 days 6 hours'),
                   ('1 hour', '8 days', '27 hours'), ('10 min', '26 hours', '190 min'),
                   ('1 min', '3 hours', '61 min'), ('1 min', '1 hour', '1 min'))
               v (period, old, new),
           generate_series(date_bin(period, now() - old, 'epoch'), now() - new, period) at,
           queue, array_fill(1::real, '{12}', '{20}') histogram
     WHERE name = 'q0' OR new = '1 min'"""

# Each returns true.
CALLS = {
    "queue_stats": "SELECT count(*) > 1 FROM queue_stats",
    "health()": "SELECT NOT ok FROM health() WHERE check_name = 'failing_queues'",
    "metrics()": "SELECT metrics() LIKE '%retry_queue_failed_total%'",
    "explain_queue": "SELECT explain_queue('q0') LIKE '%mostly failing%HTTP 50%'",
    "error_summary":
        "SELECT count(*) = 3 * count(DISTINCT queue) FROM error_summary",
    "failing_queues": "SELECT count(pattern) > 1 FROM failing_queues",
    "queue_chart, all queues, an hour": "SELECT sum(done) > 0 FROM queue_chart()",
    "queue_chart, one queue, 30 days":
        "SELECT sum(done) > 0 FROM queue_chart('q0', now() - interval '30 days')",
}
BACKLOG = """SELECT count(ready) = count(*), sum(scheduled + ready + running + retrying)
               FROM queue_stats"""


def measure(run, db, column):
    for name, query in CALLS.items():
        seconds = []
        for _ in range(run.scaled(7, least=1)):
            seconds.append(db.timed(query))
            expect(query, db.cursor.fetchall(), [(True,)])
        run.record(name, column, 1000 * statistics.median(seconds))


def measure_restart(run, db, jobs):
    server.restart()
    db.connect()
    db.execute("SET search_path = retry_queue, public")
    seconds = []
    while True:
        seconds.append(db.timed(BACKLOG))
        counted, backlog = db.cursor.fetchone()
        if counted:
            break
        db.execute("SELECT pg_sleep(0.2)")
    expect("jobs counted", backlog, jobs)
    run.record("queue_stats", RESTARTED, 1000 * seconds[0])
    run.record("queue_stats, the slowest until all is counted", RESTARTED, 1000 * max(seconds))


def slowest(*columns):
    return lambda table: max(ms for (_, column), ms in table.items() if column in columns)


@scenario("outage", "Watching an outage",
          Bar("slowest view or explanation in an outage: ms", slowest(DURING, AFTER), most=200),
          Bar("slowest queue_stats after a restart: ms", slowest(RESTARTED), most=100))
def outage(run):
    """Milliseconds, as the client sees them: the median of seven calls. A thousand queues hold ten
    million jobs, half of them in one. A million of the jobs fail, in every queue, each with one of
    three errors and a request id of its own. Those errors have also been counted in every queue for
    each hour of the last day, and each queue has been busy in each minute of the last hour."""
    queues, each = run.scaled(1000, least=2), run.scaled(500, least=100)
    with RetryQueue.deployed(queues=queues, handler="call", options=ONE_ATTEMPT_EACH,
                             set_up=HANDLER) as system:
        db = system.db
        db.execute("SET search_path = retry_queue, public")
        db.execute(PAST)

        def add(queue, jobs, delay):
            db.execute("SELECT count(enqueue_batch(%s, array_fill('{}'::jsonb, ARRAY[%s]), "
                       "delay => %s))", queue, jobs, delay)

        for queue in system.queues:
            for name in (queue, "q0"):
                add(name, 9 * each, "1 day")
                add(name, each, "0")
        db.execute("VACUUM ANALYZE")

        system.start()
        db.wait_until("SELECT count(*) = %s FROM failing_queues", queues, seconds=1200)
        measure(run, db, DURING)
        system.wait(1200)
        expect("failures counted",
               db.value("SELECT sum(failures) FROM error_summary") - queues * 23 * 3 * 1000,
               2 * queues * each)
        measure(run, db, AFTER)
        measure_restart(run, db, 20 * queues * each)
