"""retry_queue itself."""

import time

from .base import ProcedureSystem, System


class RetryQueue(System):
    """Default options: four workers, 24 hours of history, full durability."""

    name = "retry_queue"
    roles = ("drain", "enqueue", "latency", "snapshot")
    enqueue_one = "SELECT retry_queue.enqueue('q0', {payload})"
    enqueue_many = "SELECT retry_queue.enqueue_batch('q0', $1)"
    count_backlog = "SELECT count(*) FROM retry_queue.job"
    handler = "handle"

    def __init__(self, db, queues=1, handler=None, options="", set_up=""):
        """options are more arguments of create_queue, in which i is the queue's number."""
        super().__init__(db)
        self.queues = [f"q{i}" for i in range(queues)]
        self.handler = handler or self.handler
        self.options = options
        self.set_up = set_up

    def install(self):
        self.db.execute("CREATE EXTENSION retry_queue;" + self.set_up)
        self.db.execute(f"""
            SELECT retry_queue.create_queue('q' || i, %s {self.options and ','} {self.options})
              FROM generate_series(0, %s) i""", self.handler, len(self.queues) - 1)
        if self.handler:
            self.stop()

    def prepare(self):
        pass

    def start(self):
        start = time.time()
        self.db.execute("SELECT retry_queue.resume_queue(q) FROM unnest(%s) q", self.queues)
        return start

    def wait(self, seconds):
        """Sleeps in the client, since a long wait_idle would itself be an old snapshot."""
        deadline = time.monotonic() + seconds
        for queue in self.queues:
            while not self.db.value("SELECT retry_queue.wait_idle(%s, '0')", queue):
                if time.monotonic() >= deadline:
                    return
                time.sleep(0.02)

    def stop(self):
        self.db.execute("SELECT retry_queue.pause_queue(q) FROM unnest(%s) q", self.queues)


class RetryQueueBatches(RetryQueue):
    """The same, with a handler that takes `jsonb[]` and inserts its rows in one statement."""

    name = "retry_queue, jsonb[] handler"
    roles = ("drain",)
    handler = "handle_many"


class RetryQueuePull(ProcedureSystem, RetryQueue):
    """Two connections that commit `receive` of 100 jobs, then their rows and `ack_batch`."""

    name = "retry_queue, pulled"
    roles = ("pull",)
    handler = None

    def install(self):
        super().install()
        self.db.execute("""
            CREATE PROCEDURE consume(part int) LANGUAGE plpgsql AS $$
            DECLARE
                receipts text[];
                payloads jsonb[];
            BEGIN
                LOOP
                    SELECT array_agg(receipt), array_agg(payload) INTO receipts, payloads
                      FROM retry_queue.receive('q0', 100);
                    EXIT WHEN receipts IS NULL;
                    COMMIT;
                    PERFORM handle_many(payloads), retry_queue.ack_batch(receipts);
                    COMMIT;
                END LOOP;
            END
            $$""")
