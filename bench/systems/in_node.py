"""Peers whose workers are Node programs; node/consumer.js is the other end."""

import select
import shutil
import subprocess
import time
from pathlib import Path

from harness.database import expect

from .base import PATIENCE, System

PROGRAM = Path(__file__).with_name("node") / "consumer.js"


class NodeSystem(System):
    package = None

    @classmethod
    def available(cls):
        return shutil.which("node") and subprocess.run(
            ["node", "-e", f"require('{cls.package}')"], capture_output=True).returncode == 0

    def _launch(self):
        self._node = subprocess.Popen(
            ["node", PROGRAM, self.package, self.db.database, str(self.loaded)],
            stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0)
        expect(f"first word from {self.name}", self._node.stdout.readline(), b"ready\n")

    def install(self):
        self._launch()
        self.stop()

    def start(self):
        self._launch()
        start = time.time()
        self._node.stdin.write(b"go\n")
        return start

    def wait(self, seconds):
        select.select([self._node.stdout], [], [], seconds)

    def stop(self):
        self._node.communicate(timeout=PATIENCE)
        expect(f"exit status of {self.name}", self._node.returncode, 0)


class GraphileWorker(NodeSystem):
    """One Node process with 24 jobs at a time and, for a backlog, a local queue of 500 and batched
    completion. Each job calls the handler through a prepared statement. It keeps no history, and
    the handler commits apart from the job, so its effects are at least once."""

    name = "Graphile Worker"
    package = "graphile-worker"
    roles = ("drain", "enqueue", "latency")
    share = 0.06
    payload_type = "json"
    enqueue_one = "SELECT graphile_worker.add_job('handle', {payload})"
    enqueue_many = """
        SELECT count(*) FROM graphile_worker.add_jobs(ARRAY(
            SELECT ('handle', p, NULL, NULL, NULL, NULL, NULL, NULL)::graphile_worker.job_spec
              FROM unnest($1) p))"""
    count_backlog = "SELECT count(*) FROM graphile_worker._private_jobs"


class PgBoss(NodeSystem):
    """One Node process with two workers that fetch 1,000 jobs at a time without pause, and call the
    handler for a whole batch in one statement, so one bad job would fail its batch. It keeps
    history. The handler commits apart from the job, so its effects are at least once."""

    name = "pg-boss"
    package = "pg-boss"
    roles = ("drain",)
    share = 0.06
    enqueue_many = "INSERT INTO pgboss.job (name, data) SELECT 'q0', unnest($1)"
    count_backlog = "SELECT count(*) FROM pgboss.job WHERE state <> 'completed'"
