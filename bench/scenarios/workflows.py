"""Jobs that wait for jobs: one that waits for very many, and many short chains."""

import subprocess
import time
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path

from harness import server
from harness.database import expect, scratch_database
from harness.run import Bar, cell, ratio, scenario
from systems.base import PATIENCE
from systems.extension import RetryQueue
from systems.in_node import PROGRAM, NodeSystem

SET_UP = Path(__file__).with_suffix(".sql").read_text()
RATE, LINKED, MEMORY = "jobs/s", "edges added/s", "worker MB"
WORKFLOWS, STEPS, CLIENTS = "workflows/s", 5, 8


@dataclass
class FanIn:
    name: str
    jobs: int
    joined: bool = True
    old_snapshot: bool = False


PLAIN = FanIn("100,000 plain jobs", 100_000, joined=False)
SMALL = FanIn("fan-in of 100,000", 100_000)
PLAIN_LARGE = FanIn("1,000,000 plain jobs", 1_000_000, joined=False)
LARGE = FanIn("fan-in of 1,000,000", 1_000_000)
HELD = FanIn("fan-in of 1,000,000, old snapshot", 1_000_000, old_snapshot=True)


@scenario("fan_in", "A job that waits for many",
          Bar("fan-in of 100,000: × the plain rate", ratio(SMALL.name, PLAIN.name, RATE),
              least=0.6),
          Bar("fan-in of a million: × the rate of 100,000", ratio(LARGE.name, SMALL.name, RATE),
              least=0.7),
          Bar("the same under an old snapshot", ratio(HELD.name, SMALL.name, RATE), least=0.7),
          Bar("fan-in of a million: a worker's private MB", cell(LARGE.name, MEMORY), most=50))
def fan_in(run):
    """A backlog is drained, and one more job comes `after` all of it. The time runs until that job
    has run, and it must be the last to. The small backlogs are measured three times in each round,
    and the large ones once in all."""
    def measure(shape):
        with RetryQueue.deployed() as system:
            jobs = run.scaled(shape.jobs)
            system.load(jobs)
            if shape.joined:
                run.record(shape.name, LINKED, jobs / system.db.timed("""
                    SELECT retry_queue.enqueue('q0', payload(%s, ''), priority => 9,
                                               after => ARRAY(SELECT id FROM retry_queue.job))
                    """, jobs))
                system.loaded += 1
            with system.db.old_snapshot() if shape.old_snapshot else nullcontext():
                with server.MemoryWatch() as memory:
                    run.record(shape.name, RATE, system.drain())
            run.record(shape.name, MEMORY, memory.peak)
            if shape.joined:
                expect("the last job",
                       system.db.value("SELECT n FROM sink ORDER BY at DESC LIMIT 1"), jobs)

    run.interleave(run.chosen([PLAIN, SMALL]), measure, rounds=3 * run.options.rounds)
    run.interleave(run.chosen([PLAIN_LARGE, LARGE, HELD]), measure, rounds=1)


def finished_at(db, workflows):
    """Checks that each step ran once and in order, and returns when the last did."""
    rows, steps, early, end = db.row("""
        SELECT count(*), count(DISTINCT n), count(*) FILTER (WHERE early),
               extract(epoch FROM max(at))::float8
          FROM (SELECT *, at < lag(at) OVER (PARTITION BY n / %s ORDER BY n) AS early
                  FROM sink) s""", STEPS)
    expect("steps, distinct steps and early ones", (rows, steps, early),
           (workflows * STEPS, workflows * STEPS, 0))
    return end


@dataclass
class Ours:
    name: str
    start: str
    handler: str = None

    def seconds(self, workflows):
        with RetryQueue.deployed(handler=self.handler, set_up=SET_UP) as system:
            start = system.start()
            server.pgbench(system.db, "-c", CLIENTS, "-t", workflows // CLIENTS,
                           script=f"SELECT {self.start}()")
            system.db.wait_until("SELECT NOT EXISTS (TABLE retry_queue.job)")
            return finished_at(system.db, workflows) - start


class Dbos(NodeSystem):
    name = "DBOS"
    package = "@dbos-inc/postgres-datasource"

    @staticmethod
    def seconds(workflows):
        with scratch_database() as db:
            with subprocess.Popen(
                    ["node", PROGRAM.with_name("workflows.js"), db.database,
                     str(workflows), str(STEPS)],
                    stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0) as node:
                expect("first word from DBOS", node.stdout.readline(), b"ready\n")
                start = time.time()
                node.communicate(b"go\n", timeout=PATIENCE)
            expect("exit status of DBOS", node.returncode, 0)
            return finished_at(db, workflows) - start


CHAINS = Ours("retry_queue, a job for each step", "start_chain")
CHECKPOINTS = Ours("retry_queue, one job with a checkpoint", "start_one_job", "take_step")


@scenario("workflows", "Workflows of five steps",
          Bar("chains of jobs: × DBOS", ratio(CHAINS.name, Dbos.name, WORKFLOWS),
              least=5, goal=20),
          Bar("checkpoints: × DBOS", ratio(CHECKPOINTS.name, Dbos.name, WORKFLOWS),
              least=5, goal=20))
def workflows(run):
    """10,000 workflows, each of five steps that insert a row exactly once. The time runs from the
    start of the first to the last row, and each is started by a commit of its own. Ours are started
    by eight connections. DBOS has one Node process, which runs 64 workflows at a time without a
    queue, and transactional steps through its `postgres` data source."""
    count = run.scaled(10_000 // CLIENTS, least=2) * CLIENTS
    run.interleave(run.chosen([CHAINS, CHECKPOINTS] + [Dbos] * bool(Dbos.available())),
                   lambda way: run.record(way.name, WORKFLOWS, count / way.seconds(count)))
