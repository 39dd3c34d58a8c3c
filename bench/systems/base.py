"""What the benchmark asks of a queue."""

import random
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cached_property

from harness.database import Session, expect, scratch_database

BATCH = 1000
CONSUMERS = 2
PATIENCE = 600   # seconds, for work that must run to its end


def note(payload_bytes=100):
    """Filler that brings a payload to about this size, and does not compress."""
    return random.Random(0).randbytes((payload_bytes - 24) // 2).hex()


class System:
    """A queue installed in a scratch database.

    A subclass's docstring is published as its set-up and what that leaves out.
    """

    name = None
    roles = ()              # of "drain", "enqueue", "latency", "snapshot" and "pull"
    share = 1               # of a scenario's backlog; less for a slow system
    payload_type = "jsonb"  # what it takes most cheaply
    enqueue_one = None      # a statement with {payload}, to which FROM can be added
    enqueue_many = None     # a statement with an array of payloads in $1
    count_backlog = None    # a query for the number of jobs not done

    def __init__(self, db):
        self.db = db
        self.loaded = 0

    @classmethod
    def available(cls):
        return True

    @classmethod
    @contextmanager
    def deployed(cls, **arguments):
        """Installs the system, with its consumers stopped."""
        with scratch_database() as db:
            system = cls(db, **arguments)
            system.install()
            yield system

    def install(self):
        raise NotImplementedError

    def start(self):
        """Starts the consumers, and returns the time from which they are charged."""
        raise NotImplementedError

    def wait(self, seconds):
        """Waits, at most that long, until the consumers have run every job loaded."""
        raise NotImplementedError

    def stop(self):
        """Stops the consumers."""

    def prepare(self):
        """Does, untimed, what a running installation would have done by now."""
        self.db.execute("ANALYZE")

    def load(self, jobs, statement=None, batch=BATCH, payload_bytes=100):
        """Enqueues jobs with consecutive numbers, and returns the seconds it took."""
        statement = statement or self.enqueue_many.replace("$1", f"$1::{self.payload_type}[]")
        seconds = self.db.timed("CALL load(%s, %s, %s, %s, %s)", statement,
                                self.loaded, jobs, batch, note(payload_bytes))
        self.loaded += jobs
        return seconds

    def drain(self):
        """Runs the whole backlog, checks the outcome, and returns jobs per second."""
        self.prepare()
        start = self.start()
        try:
            self.wait(PATIENCE)
        finally:
            self.stop()
        done, end = self.check()
        expect("jobs done", done, self.loaded)
        return done / (end - start)

    def check(self, copies=1):
        """Checks that no job is lost or doubled; returns how many ran, and when the last did."""
        done, end, backlog, doubled = self.db.row(f"""
            SET LOCAL work_mem = '512MB'; SET LOCAL enable_hashagg = off; SET LOCAL jit = off;
            SELECT count(*), extract(epoch FROM max(at))::float8, ({self.count_backlog}),
                   (SELECT count(*) FROM (SELECT FROM sink GROUP BY n HAVING count(*) > %s) s)
              FROM sink""", copies)
        expect("jobs done more than once", doubled, 0)
        expect("jobs done or waiting", done + backlog, self.loaded * copies)
        return done, end

    def forget(self):
        """Empties the sink, to measure another backlog in the same queue."""
        self.db.execute("TRUNCATE sink")
        self.loaded = 0


class ProcedureSystem(System):
    """Consumed by connections that each run a procedure until the queue is empty."""

    @cached_property
    def _sessions(self):
        """They stay warm between backlogs, and end with the database."""
        return [Session(self.db.database) for _ in range(CONSUMERS)]

    def start(self):
        sessions = self._sessions
        self._threads = ThreadPoolExecutor(CONSUMERS)
        start = time.time()
        self._calls = [self._threads.submit(session.execute, "CALL consume(%s)", part)
                       for part, session in enumerate(sessions)]
        return start

    def wait(self, seconds):
        for call in self._calls:
            call.result(seconds)

    def stop(self):
        for session, call in zip(self._sessions, self._calls):
            if not call.done():
                session.connection.cancel()
        self._threads.shutdown()
