"""Searching jobs and listing changes, in a large installation."""

import statistics

from harness.database import Session, expect
from harness.run import Bar, Run, scenario
from systems.extension import RetryQueue

ONE, ALL = "one queue", "all queues"
PAGE = 20

# Each has its arguments, and whether one call must find something.
SEARCHES = [
    ("newest", "", True),
    ("oldest", "oldest_first => true,", True),
    ("dead", "states => '{dead}',", True),
    ("retrying", "states => '{retrying}',", True),
    ("scheduled", "states => '{scheduled}',", True),
    ("done", "states => '{done}',", True),
    ("by key", "key => 'failed',", True),
    ("by tenant, ready", "tenant => 'acme', states => '{ready}',", True),
    ("an error group", "states => '{dead}', error_pattern => 'no account ?', sqlstate => 'XX404',",
     True),
    ("running: none", "states => '{running}',", False),
    ("by payload: none", """payload_contains => '{"n": -1}',""", False),
    ("by payload, done: none", """states => '{done}', payload_contains => '{"n": -1}',""", False),
]

# A tenth of a queue's jobs at a time: three done, six ready and one scheduled.
FILL = """
    CREATE PROCEDURE fill(tenth int) LANGUAGE plpgsql AS $$
    DECLARE
        payloads jsonb[] := ARRAY(SELECT payload(n, repeat('x', 78))
                                    FROM generate_series(1, tenth) n);
        q text;
    BEGIN
        FOR q IN SELECT name FROM queues LOOP
            PERFORM resume_queue(q), enqueue(q, key => 'failed') FROM generate_series(1, 4);
            PERFORM nack(receipt, 'no account ' || job_id, code => 'XX404', retry_in => '1 day')
               FROM receive(q, 2);
            PERFORM nack(receipt, 'no account ' || job_id, code => 'XX404', give_up => true)
               FROM receive(q, 2);
            FOR i IN 1..3 LOOP
                PERFORM enqueue_batch(q, payloads);
                PERFORM ack_batch(array_agg(receipt)) FROM receive(q, tenth, '1 hour');
            END LOOP;
            PERFORM enqueue_batch(q, payloads, priority => i % 3) FROM generate_series(1, 6) i;
            PERFORM enqueue_batch(q, payloads, run_at => current_date + 2),
                    enqueue(q, tenant => 'acme');
            COMMIT;
        END LOOP;
    END
    $$"""


def milliseconds(db: Session, query: str) -> float:
    return 1000 * statistics.median(db.timed(query) for _ in range(5))


@scenario("search", "Searching ten million jobs",
          Bar("slowest call of find_jobs or page of changes: ms", lambda table: max(table.values()),
              most=200))
def search(run: Run) -> None:
    """Milliseconds for a call with the default timeout, the median of five. Each of 1,000 queues
    has 6,000 ready jobs, 1,000 scheduled, 3,000 done, two retrying and two dead. The log has
    500,000 changes."""
    queues = run.scaled(1000, least=3)
    with RetryQueue.deployed(queues=queues) as system:
        db = system.db
        db.execute("SET search_path = retry_queue, public")
        db.execute("SELECT alter_queue(name, reset => '{handler}') FROM queues")
        db.execute(FILL)
        db.execute("CALL fill(%s)", PAGE if run.tiny else 1000)
        db.execute("""
            INSERT INTO change (at, object_id, actor, event, queue, old_value, new_value)
            SELECT now() - n * interval '1 min' - id * interval '1 ms', id, 'shop', 'queue_altered',
                   name, '{"rate_limit": 1}', '{"rate_limit": 2}'
              FROM generate_series(500, 1, -1) n, queue""")
        db.execute("VACUUM ANALYZE change, job, history")

        for column, queue in {ONE: "'q1'", ALL: "NULL"}.items():
            for name, arguments, finds in SEARCHES:
                query = f"SELECT id FROM find_jobs({queue}, {arguments} max_jobs => {PAGE})"
                run.record(name, column, milliseconds(db, query))
                expect(query, any(db.column(query)), finds)

            query = f"""SELECT * FROM changes WHERE {queue} IS NULL OR queue = {queue}
                         ORDER BY at DESC LIMIT {PAGE}"""
            run.record("newest changes", column, milliseconds(db, query))
            expect(query, len(db.column(query)), PAGE)
