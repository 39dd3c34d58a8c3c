"""What the tests of the client libraries stand on: a database each, processes, and a runner.

The cluster is that of cluster_start in scripts/lib.sh.  A test is a function of a Case.  It
waits for conditions and never for a time, so PATIENCE matters only when it fails.
"""

import itertools
import json
import os
import re
import signal
import subprocess
import tempfile
import threading
import time
import traceback
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path

import psycopg
from psycopg.rows import namedtuple_row

PATIENCE = float(os.environ.get("PATIENCE", 60))
AT_ONCE = 6

# The first job's id is one that a double would round.
SCHEMA = """
CREATE EXTENSION retry_queue;
SELECT setval('retry_queue.job_id', 9007199254740993, false);
CREATE TABLE effects (what text);
"""

JOB = """
SELECT state, priority, attempts, max_attempts, nullif(run_at, 'infinity') AS run_at, enqueued_at,
       updated_at, started_at, attempted_by, key, unique_key, ordering_key, tenant, payload,
       headers, result, last_error, checkpoint
  FROM retry_queue.jobs WHERE id = %s"""

_numbers = itertools.count()


def eventually(condition, what):
    deadline = time.monotonic() + PATIENCE
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise AssertionError(f"gave up waiting for {what}")
        time.sleep(0.02)
    return value


def same(seen, wanted):
    assert seen == wanted, f"expected {wanted!r:.2000}, found {seen!r:.2000}"


@contextmanager
def raises(kind, text):
    try:
        yield
    except kind as error:
        assert text in str(error), f"expected {text!r} in {error!r}"
    else:
        raise AssertionError(f"expected {kind.__name__}: {text}")


def administer(statement):
    with psycopg.connect(dbname="postgres", autocommit=True) as conn:
        conn.execute(statement)


class Process:
    """A program under test, whose output is collected."""

    def __init__(self, command, environment, directory=None):
        self.lines = []
        self._log = tempfile.TemporaryFile("a+", errors="replace")
        self.popen = subprocess.Popen(
            command,
            env={**os.environ, **environment},
            cwd=directory,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._log,
            text=True,
        )
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()

    def _read(self):
        for line in self.popen.stdout:
            self.lines.append(line)

    @property
    def log(self):
        descriptor = self._log.fileno()
        return os.pread(descriptor, os.fstat(descriptor).st_size, 0).decode(errors="replace")

    @property
    def alive(self):
        return self.popen.poll() is None

    def send(self, number):
        self.popen.send_signal(number)

    def exit_status(self):
        eventually(lambda: not self.alive, "the process to exit")
        self._reader.join()
        return self.popen.returncode

    def stop(self):
        self.send(signal.SIGTERM)
        same(self.exit_status(), 0)

    def close(self):
        self.popen.kill()
        self.exit_status()
        for stream in (self.popen.stdin, self.popen.stdout, self._log):
            stream.close()


class Case:
    """One test's database and processes."""

    def __init__(self, stack):
        self.stack = stack
        self.name = f"case_{os.getpid()}_{next(_numbers)}"
        self.directory = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        self.processes = []
        administer(f"CREATE DATABASE {self.name}")
        stack.callback(administer, f"DROP DATABASE {self.name} WITH (FORCE)")
        self.reconnect()
        self.conn.execute(SCHEMA)

    def connect(self, **options):
        conn = psycopg.connect(dbname=self.name, **options)
        self.stack.callback(conn.close)
        return conn

    def reconnect(self):
        self.conn = self.connect(
            autocommit=True, row_factory=namedtuple_row, application_name="test"
        )

    def start(self, command, environment=(), directory=None, kind=Process):
        process = kind(command, {"PGDATABASE": self.name, **dict(environment)}, directory)
        self.stack.callback(process.close)
        self.processes.append(process)
        return process

    def rows(self, query, *parameters):
        cursor = self.conn.execute(query, parameters or None)
        return cursor.fetchall() if cursor.description else None

    def value(self, query, *parameters):
        return self.rows(query, *parameters)[0][0]

    def until(self, query, *parameters):
        eventually(lambda: self.value(query, *parameters), f"{query} {parameters}")

    def job(self, job_id):
        [job] = self.rows(JOB, int(job_id))
        return job

    def reaches(self, job_id, state):
        def job_in_state():
            job = self.job(job_id)
            return job if job.state == state else None

        return eventually(job_in_state, f"job {job_id} to be {state}")

    def failures(self, job_id):
        return self.rows(
            """SELECT sqlstate, message, context FROM retry_queue.job_events
                WHERE job_id = %s AND event IN ('failed', 'dead') ORDER BY at""",
            int(job_id),
        )

    def states(self):
        return dict(self.rows("SELECT state, count(*) FROM retry_queue.jobs GROUP BY 1"))

    def effects(self):
        return [what for (what,) in self.rows("SELECT what FROM effects ORDER BY 1")]

    def diagnosis(self):
        yield from (process.log[-3000:] for process in self.processes)
        if not self.conn.closed:
            query = (
                "SELECT id, state, attempts, left(last_error, 200) FROM retry_queue.jobs LIMIT 20"
            )
            yield from (json.dumps(row) for row in self.rows(query))


def alone(test):
    """Marks a test to run after the others, and on the main thread."""
    test.alone = True
    return test


def tests_of(*modules):
    for module in modules:
        yield from (test for name, test in vars(module).items() if name.startswith("test_"))


def run(entries):
    """Runs (label, test, make a Case) entries, and returns the exit status.

    A test's name is its docstring.  $SCENARIO is a pattern that selects among them.
    """

    def run_one(entry):
        label, test, make_case = entry
        start, case = time.monotonic(), None
        with ExitStack() as stack:
            try:
                case = make_case(stack)
                test(case)
            except Exception:
                report = [traceback.format_exc(), *(case.diagnosis() if case else ())]
                details = "".join(f"# {line}\n" for line in "\n".join(report).splitlines())
                print(f"not ok - {label}: {test.__doc__}\n{details}", end="", flush=True)
                return False
        print(
            f"ok - {label}: {test.__doc__} ({time.monotonic() - start:.1f} s)\n", end="", flush=True
        )
        return True

    pattern = os.environ.get("SCENARIO", "")
    chosen = [entry for entry in entries if re.search(pattern, f"{entry[0]}: {entry[1].__doc__}")]
    loners = [entry for entry in chosen if hasattr(entry[1], "alone")]
    with ThreadPoolExecutor(AT_ONCE) as threads:
        passed = list(threads.map(run_one, (entry for entry in chosen if entry not in loners)))
    passed += map(run_one, loners)
    return 0 if all(passed) else 1
