"""Peers that run inside the database, and the limits that no queue can pass."""

from contextlib import closing

from harness.database import Session

from .base import CONSUMERS, ProcedureSystem, System


class PgQ(ProcedureSystem):
    """Two queues with a connection each, looping over batches of 5,000 events and calling the
    handler in an `EXCEPTION` block. The ticks are made beforehand and are not timed. Its batch
    enqueue is an `INSERT` into `current_event_table`. PgQ has no priority, delay, time-out,
    cancellation or state for each job."""

    name = "PgQ"
    roles = ("drain", "enqueue", "snapshot")
    schema = "pgq"
    payload_type = "text"
    enqueue_one = "SELECT pgq.insert_event('q0', 'job', {payload})"
    events_per_tick = 5000
    work = """
        FOR event IN SELECT ev_id, ev_data FROM {schema}.get_batch_events(batch) LOOP
            BEGIN
                PERFORM handle(event.ev_data::jsonb);
            EXCEPTION WHEN OTHERS THEN
                PERFORM {schema}.event_retry(batch, event.ev_id, 60);
            END;
        END LOOP"""

    @classmethod
    def available(cls):
        with closing(Session()) as session:
            return session.value("SELECT 'pgq' IN (SELECT name FROM pg_available_extensions)")

    def _insert_events(self, queue):
        table = self.db.value(f"SELECT {self.schema}.current_event_table(%s)", queue)
        return f"""INSERT INTO {table} (ev_time, ev_type, ev_data)
                   SELECT now(), 'job', unnest($1::text[])"""

    @property
    def enqueue_many(self):
        return self._insert_events("q0")

    @property
    def count_backlog(self):
        """The events numbered since each consumer's last tick."""
        return f"""
            SELECT coalesce(sum(pg_sequence_last_value(q.queue_event_seq::regclass)
                                - CASE t.tick_id WHEN 1 THEN 0 ELSE t.tick_event_seq END), 0)
              FROM {self.schema}.queue q
              JOIN {self.schema}.subscription s ON s.sub_queue = q.queue_id
              JOIN {self.schema}.tick t ON (t.tick_queue, t.tick_id) = (q.queue_id, s.sub_last_tick)
        """

    def install_schema(self):
        self.db.execute("CREATE EXTENSION pgq")

    def install(self):
        self.install_schema()
        for part in range(CONSUMERS):
            self.db.execute(f"SELECT {self.schema}.create_queue('q{part}');"
                            f"SELECT {self.schema}.register_consumer('q{part}', 'bench')")
        self.db.execute(f"""
            CREATE PROCEDURE consume(part int) LANGUAGE plpgsql AS $$
            DECLARE
                batch bigint;
                event record;
            BEGIN
                LOOP
                    batch := {self.schema}.next_batch('q' || part, 'bench');
                    EXIT WHEN batch IS NULL;
                    {self.work.format(schema=self.schema)};
                    PERFORM {self.schema}.finish_batch(batch);
                    COMMIT;
                END LOOP;
            END
            $$""")

    def load(self, jobs):
        size = min(self.events_per_tick, -(-jobs // CONSUMERS))
        seconds = 0
        for number, first in enumerate(range(0, jobs, size)):
            queue = f"q{number % CONSUMERS}"
            seconds += super().load(min(size, jobs - first), self._insert_events(queue))
            self.db.execute(f"SELECT {self.schema}.force_tick(%s)", queue)
            self.db.execute(f"SELECT {self.schema}.ticker(%s)", queue)
        return seconds


class PgQBatches(PgQ):
    """The same, but each batch goes to the `jsonb[]` handler in one call, and is never retried."""

    name = "PgQ, jsonb[] handler"
    roles = ("drain",)
    work = "PERFORM handle_many(array_agg(ev_data::jsonb)) FROM {schema}.get_batch_events(batch)"


class SkipLocked(ProcedureSystem):
    """A table with one index on the due time, and two connections that each delete 500 jobs with
    `FOR UPDATE SKIP LOCKED`, call the handler in an `EXCEPTION` block, and commit. It retries, but
    has no history, priority, time-out or wake-up."""

    name = "SKIP LOCKED"
    roles = ("drain", "enqueue", "snapshot")
    enqueue_one = "INSERT INTO job (payload) SELECT {payload}"
    enqueue_many = "INSERT INTO job (payload) SELECT unnest($1)"
    count_backlog = "SELECT count(*) FROM job"
    claim = """
        DELETE FROM job
         WHERE ctid = ANY (ARRAY(SELECT ctid FROM job WHERE run_at <= now()
                                  ORDER BY run_at, id LIMIT {} FOR UPDATE SKIP LOCKED))
        RETURNING *"""
    work = f"""
        FOR claimed IN {claim.format(500)} LOOP
            BEGIN
                PERFORM handle(claimed.payload);
            EXCEPTION WHEN OTHERS THEN
                INSERT INTO job VALUES (claimed.id, now() + interval '1 min',
                                        claimed.attempts + 1, claimed.payload);
            END;
        END LOOP;
        EXIT WHEN NOT FOUND"""

    def install(self):
        self.db.execute(f"""
            CREATE TABLE job (
                id       bigserial,
                run_at   timestamptz NOT NULL DEFAULT now(),
                attempts int NOT NULL DEFAULT 0,
                payload  jsonb NOT NULL,
                PRIMARY KEY (run_at, id)
            );

            CREATE PROCEDURE consume(part int) LANGUAGE plpgsql AS $$
            DECLARE
                claimed job;
                payloads jsonb[];
            BEGIN
                SET enable_seqscan = off;
                SET enable_sort = off;
                LOOP
                    {self.work};
                    COMMIT;
                END LOOP;
            END
            $$""")


class SkipLockedBatches(SkipLocked):
    """The same, but 5,000 jobs go to the `jsonb[]` handler in one call, and are never retried."""

    name = "SKIP LOCKED, jsonb[] handler"
    roles = ("drain",)
    work = f"""
        WITH taken AS ({SkipLocked.claim.format(5000)})
        SELECT array_agg(payload) INTO payloads FROM taken;
        EXIT WHEN payloads IS NULL;
        PERFORM handle_many(payloads)"""


class HandlerAlone(ProcedureSystem):
    """No queue: two connections call the handler on stored arrays of payloads, each in one
    transaction with no subtransactions."""

    name = "the handler alone"
    roles = ("drain",)
    enqueue_many = "INSERT INTO batch (payloads) VALUES ($1)"
    count_backlog = "SELECT 0"
    work = "FOREACH payload IN ARRAY payloads LOOP PERFORM handle(payload); END LOOP"

    def install(self):
        self.db.execute(f"""
            CREATE TABLE batch (id serial, payloads jsonb[]);
            ALTER TABLE batch ALTER payloads SET STORAGE EXTERNAL;

            CREATE PROCEDURE consume(part int) LANGUAGE plpgsql AS $$
            DECLARE
                payloads jsonb[];
                payload jsonb;
            BEGIN
                FOR payloads IN SELECT b.payloads FROM batch b WHERE id % {CONSUMERS} = part LOOP
                    {self.work};
                END LOOP;
            END
            $$""")


class SetInsertAlone(HandlerAlone):
    """No queue: the same two connections call the `jsonb[]` handler on 1,000 payloads at a time."""

    name = "the jsonb[] handler alone"
    work = "PERFORM handle_many(payloads)"


class PlainInsert(System):
    """No queue: the payload goes into a table with a `bigserial` primary key."""

    name = "plain INSERT"
    roles = ("enqueue",)
    enqueue_one = "INSERT INTO plain (payload) SELECT {payload}"
    enqueue_many = "INSERT INTO plain (payload) SELECT unnest($1)"
    count_backlog = "SELECT count(*) FROM plain"

    def install(self):
        self.db.execute("CREATE TABLE plain (id bigserial PRIMARY KEY, payload jsonb NOT NULL)")
