"""Workers, networks and servers that fail."""

import os
import signal
import subprocess

from harness import administer, alone, eventually, same
from middlemen import Network


def load(case, count):
    """Jobs with an effect each.  They have attempts to spare for the faults."""
    case.rows(
        "SELECT retry_queue.alter_queue(q, max_attempts => 50) FROM unnest('{a,tx}'::text[]) q"
    )
    case.enqueue_many("a", count)
    case.enqueue_many("tx", count, case.write("JOB"))


def progress(case):
    case.until("SELECT count(*) >= 30 FROM effects")


def all_done_once(case, count):
    eventually(lambda: case.states().keys() == {"done"}, "every job to be done")
    same(case.effects(), sorted(f"tx {n}" for n in range(count)))


def test_sigkill(case):
    """after SIGKILL another worker finishes every job, and each write has happened once"""
    gate = case.gate()
    load(case, 400)
    held = case.enqueue("b", gate.step, later=[], options="priority => 9")
    victim = case.worker("--lease", 2)
    victim.reports("start", held)
    progress(case)
    victim.send(signal.SIGKILL)
    same(victim.exit_status(), -signal.SIGKILL)

    case.worker()
    case.reaches(held, "done")
    same([failure.sqlstate for failure in case.failures(held)], ["RQ005"])
    all_done_once(case, 400)


@alone
def test_restart(case):
    """workers ride out a restart and a crash under load, and each write happens once"""
    workers = [case.worker("--lease", 2) for _ in range(2)]
    case.until_idle(2)
    for mode in ("fast", "immediate"):
        case.rows("TRUNCATE effects")
        load(case, 600)
        progress(case)
        log = os.environ["CLUSTER_LOG"]
        subprocess.run(["pg_ctl", "restart", "--silent", "--mode", mode, "--log", log], check=True)
        case.reconnect()
        all_done_once(case, 600)
    for worker in workers:
        worker.stop()


def test_outage_before_ack(case):
    """a worker waits for its server at the start, and an ack waits out an outage"""
    network, gate = Network(case), case.gate()
    network.go_down()
    jobs = [
        case.enqueue("a", gate.step, ["mark"], ["return", 1]),
        case.enqueue("a", gate.step, ["checkpoint", 2]),
    ]
    warm_up = case.enqueue("tx")
    worker = case.worker("--lease", 120, environment=network.environment)
    eventually(lambda: network.refused >= 2, "the worker to try again")
    network.come_back()
    worker.reports("start", times=3)
    case.reaches(warm_up, "done")

    network.go_down()
    gate.open()
    worker.reports("mark")
    refused = network.refused
    eventually(lambda: network.refused >= refused + 3, "the worker to try again")
    network.come_back()
    jobs.append(case.enqueue("tx", case.write("once")))
    same([case.reaches(job_id, "done").attempts for job_id in jobs], [1, 1, 1])
    same((case.job(jobs[0]).result, case.effects()), (1, ["once"]))


def test_refused_connections(case):
    """an ack waits out a server that refuses connections"""
    worker, gate = case.worker(), case.gate()
    job_id = case.enqueue("a", gate.step, ["return", 1])
    worker.reports("start")
    administer(f"ALTER DATABASE {case.name} ALLOW_CONNECTIONS false")
    case.rows(
        """SELECT pg_terminate_backend(pid, 60000) FROM pg_stat_activity
            WHERE datname = current_database() AND application_name = 'client'"""
    )
    gate.open()
    eventually(lambda: worker.log.count("not currently accepting") >= 5, "the worker to try again")
    administer(f"ALTER DATABASE {case.name} ALLOW_CONNECTIONS true")
    job = case.reaches(job_id, "done")
    same((job.attempts, job.result), (1, 1))


def test_lost_reply(case):
    """a reply that is lost after an ack or a commit does not run the job again"""
    network = Network(case)
    worker = case.worker(environment=network.environment)
    for losses, queue, steps, request in (
        (1, "a", [["return", "the reply is lost"]], "the reply is lost"),
        (2, "tx", [case.write("once")], r"COMMIT\b"),
    ):
        gate = case.gate()
        job_id = case.enqueue(queue, gate.step, *steps)
        worker.reports("start", job_id)
        network.lose_reply_to(request)
        gate.open()
        eventually(lambda: network.replies_lost == losses, "the reply")  # noqa: B023
        same(case.reaches(job_id, "done").attempts, 1)
    case.reaches(case.enqueue("tx"), "done")
    worker.stop()
    same((len(worker.events("start")), case.effects()), (3, ["once"]))


def test_silence(case):
    """a handler is told when its lease runs out in a silent network, and SIGTERM still works"""
    network = Network(case)
    job_id = case.enqueue("a", ["await_abort"])
    worker = case.worker("--lease", 2, "--grace", 0.1, environment=network.environment)
    worker.reports("start")
    network.go_silent()
    worker.reports("aborted", job_id)
    worker.stop()


def test_frozen(case):
    """a worker that was frozen past its leases starts no job of theirs, and commits nothing"""
    gate = case.gate()
    later = [case.write("fresh"), ["mark"]]
    case.enqueue("tx", case.write("stale"), ["mark"], gate.step, later=later)
    frozen = case.worker("--lease", 2, "--concurrency", 2)
    frozen.reports("mark")
    case.enqueue_many("a", 2500)
    eventually(lambda: len(frozen.lines) > 500, "the worker to be busy")
    frozen.send(signal.SIGSTOP)

    def all_is_done():
        # A call whose answer fills the socket holds its jobs until its session ends.
        case.value("""SELECT count(pg_terminate_backend(pid)) FROM pg_stat_activity
                       WHERE datname = current_database() AND wait_event = 'ClientWrite'
                         AND query_start < now() - interval '2 s'""")
        return case.states() == {"done": 2501}

    other = case.worker()
    eventually(all_is_done, "the other worker to do it all")
    before = len(frozen.events("start"))
    gate.open()
    frozen.send(signal.SIGCONT)
    other.stop()
    case.reaches(case.enqueue("b"), "done")
    frozen.stop()

    # One job may have been caught between the look at its lease and its first line.
    assert len(frozen.events("start")) <= before + 2
    same(case.effects(), ["fresh"])
