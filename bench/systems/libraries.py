"""Workers whose handlers are application code.  node/library.mjs is the other end."""

import json
import os
import subprocess
import threading
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from harness.database import expect, scratch_database

from .base import PATIENCE
from .in_node import GraphileWorker

HERE = Path(__file__).parent


class Extension:
    """The statements for retry_queue, named as the peers' classes name theirs."""

    package = "retry-queue"
    payload_type = "jsonb"
    enqueue_one = "SELECT retry_queue.enqueue('q0', {payload})"
    enqueue_many = "SELECT cardinality(retry_queue.enqueue_batch('q0', $1))"
    count_backlog = "SELECT count(*) FROM retry_queue.jobs WHERE state IN ('ready', 'running')"

    @classmethod
    def available(cls):
        return "NODE_MODULES" in os.environ


class ExtensionInPython(Extension):
    @classmethod
    def available(cls):
        return Path(os.environ.get("PYTHON_BIN", ""), "python").exists()


@dataclass
class Library:
    name: str
    system: type
    settings: dict

    def command(self, job):
        if self.system is ExtensionInPython:
            program = [Path(os.environ["PYTHON_BIN"], "python"), "-B", HERE / "library.py"]
        else:
            program = ["node", HERE / "node/library.mjs", self.system.package]
        return [*program, job, json.dumps(self.settings)]

    @contextmanager
    def deployed(self, job):
        with scratch_database() as db:
            if issubclass(self.system, Extension):
                db.execute("CREATE EXTENSION retry_queue; SELECT retry_queue.create_queue('q0')")
            environment = os.environ | {"PGDATABASE": db.database, "DATABASE_URL": "",
                                        "PYTHONPATH": str(HERE.parents[1] / "clients/python/src")}
            with subprocess.Popen(self.command(job), env=environment, text=True, bufsize=1,
                                  stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
                try:
                    yield Deployment(self, db, process)
                finally:
                    process.kill()


class Deployment:
    """A worker's process, and the session that produces its jobs, which are numbered from 1."""

    def __init__(self, library, db, process):
        self.name, self.system, self.db, self._process = library.name, library.system, db, process
        self.sent = self._handled = 0
        self._totals = None
        self._progress = threading.Condition()
        expect(f"first word from {self.name}", process.stdout.readline(), "ready\n")
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()

    def _read(self):
        for line in map(json.loads, self._process.stdout):
            with self._progress:
                if isinstance(line, dict):
                    self._totals = line
                else:
                    self._handled = line
                self._progress.notify()

    def start(self):
        self._process.stdin.write("go\n")

    def send_batch(self, jobs):
        payloads = (f"ARRAY(SELECT {self.system.payload_type}_build_object('n', n)"
                    f" FROM generate_series({self.sent + 1}, {self.sent + jobs}) n)")
        self.db.execute(self.system.enqueue_many.replace("$1", payloads))
        self.sent += jobs

    def wait_for_backlog(self, jobs):
        """Until no more than so many are waiting, give or take the 500 between two reports."""
        with self._progress:
            if not self._progress.wait_for(lambda: self.sent - self._handled < jobs + 500,
                                           PATIENCE):
                expect(f"jobs run by {self.name}", self._handled, self.sent)

    def drain(self):
        self.wait_for_backlog(0)
        self.db.wait_until(f"SELECT ({self.system.count_backlog}) = 0")

    def stop(self):
        """Checks that each job ran once, and returns how long the timed ones waited."""
        self._process.stdin.close()
        expect(f"exit status of {self.name}", self._process.wait(PATIENCE), 0)
        self._reader.join()
        expect(f"jobs run by {self.name}, and the sum of their numbers",
               (self._totals["jobs"], self._totals["sum"]),
               (self.sent, self.sent * (self.sent + 1) // 2))
        return self._totals["waits"]


def graphile(name, at_once, **settings):
    return Library(name, GraphileWorker, {"concurrentJobs": at_once, "maxPoolSize": 25, **settings})


def batching(size, delay):
    return {"localQueue": {"size": size},
            "completeJobBatchDelay": delay, "failJobBatchDelay": delay}
