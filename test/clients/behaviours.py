"""The one list of behaviours that every client library must have.

Usage: behaviours.py LIBRARY..., by way of test/suites/clients.

The list is the tests of the modules named in AREAS.  Each library brings two small programs.

Its worker is a module for the library's own command.  It handles the queues "a", "b" and, in a
transaction, "tx".  At the start of a job it prints a line of JSON with "event": "start" and
the job's fields.  Then it takes the payload's "steps", or its "later" ones if it has any and
the job has failed or waited before:

    [return, value]  [echo]  [return_odd, not_json | nul | huge]
    [raise, text]  [raise_odd, nul | surrogate | huge]
    [sql, text]  [try_sql, text]     on the transaction's connection; the second swallows errors
    [gate, path]  [block, path]      wait for the file, deaf to an abort; the second blocks
    [await_abort]                    wait to be told to stop, print "aborted", and raise
    [give_up, reason]  [retry_in, seconds]  [snooze, seconds]  [suspend, {jobs, signal, timeout}]
    [checkpoint, value]  [outcomes]  [mark]

Its producer has one connection.  It reads a call from each line, [name, arguments...], and
answers {"value": ...} or {"error": SQLSTATE}.  The calls are the library's, and sql, trace
and run_due.  Job ids are text, durations seconds, and options are named as in SQL.
"""

import itertools
import json
import sys
from functools import partial
from pathlib import Path
from typing import NamedTuple

import behaviours_faults
import behaviours_handling
import behaviours_producing
import behaviours_working
import harness
from harness import Case, Process, eventually

AREAS = (behaviours_faults, behaviours_working, behaviours_handling, behaviours_producing)

CLIENTS = Path(__file__).resolve().parents[2] / "clients"


class Library(NamedTuple):
    worker: list
    producer: list
    directory: Path
    environment: dict
    renews_while_blocked: bool
    widens: bool  # takes more slots for brief jobs


PYTHON = Library(
    [sys.executable, "-m", "retry_queue", "worker"],
    [sys.executable, "producer.py"],
    CLIENTS / "python/tests/shared",
    {},
    renews_while_blocked=True,
    widens=False,
)

LIBRARIES = {
    "python": PYTHON,
    "asyncio": PYTHON._replace(environment={"RQ_ASYNCIO": "yes"}, widens=True),
    "node": Library(
        ["node", "dist/cli.js", "test/shared/worker.mjs"],
        ["node", "test/shared/producer.mjs"],
        CLIENTS / "node",
        {},
        renews_while_blocked=False,
        widens=True,
    ),
}


class Worker(Process):
    def events(self, event, job_id=None):
        parsed = (json.loads(line) for line in self.lines[:] if line.endswith("\n"))
        return [e for e in parsed if e["event"] == event and job_id in (None, e["id"])]

    def reports(self, event, job_id=None, times=1):
        """Waits for so many such events, and returns the last."""
        eventually(lambda: len(self.events(event, job_id)) >= times, f"{times} of {event} {job_id}")
        return self.events(event, job_id)[times - 1]


class Producer(Process):
    def ask(self, *request):
        def reply():
            return next((r for r in map(json.loads, self.lines[seen:]) if "event" not in r), None)

        seen = len(self.lines)
        print(json.dumps(request), file=self.popen.stdin, flush=True)
        return eventually(reply, f"an answer to {request[0]}")

    def __call__(self, *request):
        reply = self.ask(*request)
        assert "error" not in reply, reply
        return reply.get("value")


class Gate:
    """A file that handlers wait for."""

    def __init__(self, path):
        self.step = ["gate", str(path)]
        self.blocking_step = ["block", str(path)]
        self.open = path.touch


class Behaviour(Case):
    def __init__(self, library, stack):
        super().__init__(stack)
        self.library = library
        self._gates = itertools.count()
        self.rows(
            """SELECT retry_queue.create_queue(q, max_attempts => 3,
                                               backoff => retry_queue.fixed_backoff('0'))
                 FROM unnest('{a,b,tx}'::text[]) q"""
        )

    def _start(self, command, kind, environment):
        environment = {**self.library.environment, "PGAPPNAME": "client", **(environment or {})}
        return self.start(command, environment, self.library.directory, kind)

    def worker(self, *arguments, environment=None):
        return self._start([*self.library.worker, *map(str, arguments)], Worker, environment)

    def producer(self, environment=None):
        return self._start(self.library.producer, Producer, environment)

    def gate(self):
        return Gate(self.directory / f"gate{next(self._gates)}")

    def enqueue(self, queue, *steps, later=None, options=""):
        payload = {"steps": steps} if later is None else {"steps": steps, "later": later}
        call = f"retry_queue.enqueue(%s, %s{options and ', '}{options})"
        return self.value(f"SELECT {call}::text", queue, json.dumps(payload))

    def enqueue_many(self, queue, count, *steps):
        """In the steps, JOB stands for a name that differs from job to job."""
        payload = json.dumps({"steps": steps})
        payloads = [payload.replace("JOB", f"{queue} {n}") for n in range(count)]
        query = "SELECT retry_queue.enqueue_batch(%s, %s::jsonb[])::text[]"
        return self.value(query, queue, payloads)

    @staticmethod
    def write(what):
        return ["sql", f"INSERT INTO effects VALUES ('{what}')"]

    def sessions(self, condition="true"):
        return self.value(
            f"""SELECT count(*) FROM pg_stat_activity
                 WHERE datname = current_database() AND application_name = 'client'
                   AND {condition}"""
        )

    def until_idle(self, workers=1):
        """Waits until so many workers are asleep in the server, waiting for a job."""
        waiting = "state = 'active' AND wait_event_type = 'Extension'"
        eventually(lambda: self.sessions(waiting) >= workers, "the worker to wait for jobs")


if __name__ == "__main__":
    sys.exit(
        harness.run(
            (name, test, partial(Behaviour, LIBRARIES[name]))
            for test in harness.tests_of(*AREAS)
            for name in sys.argv[1:]
        )
    )
