"""The worker: concurrency, leases, fairness to other workers, starting and stopping."""

import signal
import time

from harness import eventually, same
from middlemen import Pooler


def until_it_has_run(case, job_id, seconds):
    query = "SELECT clock_timestamp() > %s + %s * interval '1 s'"
    case.until(query, case.job(job_id).started_at, seconds)


def keeps_its_leases(case, run):
    """Calls run, which has a new worker do some jobs and returns them, until none was retried.

    A stall of the machine can outlast a short lease once.  A worker that does not renew its
    leases loses them every time.
    """
    for _ in range(3):
        jobs = run()
        attempts = [case.job(job_id).attempts for job_id in jobs]
        if attempts == [1] * len(jobs):
            return
        for code, message, _ in (failure for job_id in jobs for failure in case.failures(job_id)):
            assert code == "RQ005" or "could not be renewed" in message, (code, message)
    raise AssertionError(f"leases lapsed every time, and the last jobs took {attempts} attempts")


def test_concurrency(case):
    """a worker runs so many jobs at once over a few connections, and leaves the rest to others"""
    gate = case.gate()
    case.enqueue_many("a", 30, gate.step)
    case.enqueue_many("b", 30, gate.step)
    first = case.worker("--concurrency", 20)
    first.reports("start", times=20)
    same(case.states(), {"running": 20, "ready": 40})
    same({start["queue"] for start in first.events("start")}, {"a", "b"})
    assert case.sessions() <= 3

    second = case.worker("--concurrency", 3, "--queue", "b")
    second.reports("start", times=3)
    same(case.states(), {"running": 23, "ready": 37})
    gate.open()
    eventually(lambda: case.states() == {"done": 60}, "every job to be done")
    for worker in (first, second):
        worker.stop()
    same({start["queue"] for start in second.events("start")}, {"b"})
    same(len(first.events("start")) + len(second.events("start")), 60)


def test_default_concurrency(case):
    """a queue whose jobs wait briefly gets more than ten slots, unless threads would be needed"""

    def most_at_once(queue):
        return max(start["running"] for start in worker.events("start") if start["queue"] == queue)

    def has_widened():
        drain("a", 1000, ["sleep", 0.002])
        return most_at_once("a") > 10 or not case.library.widens

    def drain(queue, count, *steps):
        case.enqueue_many(queue, count, *steps)
        eventually(lambda: case.states().keys() == {"done"}, "every job to be done")

    worker, gate = case.worker(), case.gate()
    drain("tx", 100, ["sleep", 0.002])
    eventually(has_widened, "more than ten jobs at once")
    assert most_at_once("a") <= (500 if case.library.widens else 10)

    case.enqueue_many("a", 1000, ["sleep", 0.002])
    case.enqueue_many("b", 100, gate.step)
    eventually(
        lambda: sum(e["queue"] == "b" for e in worker.events("start")) == 10, "ten slow jobs"
    )
    eventually(lambda: case.states()["running"] == 10, "the rest to go back")
    assert max(most_at_once("b"), most_at_once("tx")) <= 10


def test_no_hoarding(case):
    """jobs that were taken ahead go back, uncharged, when the ones before them turn out slow"""
    gate = case.gate()
    case.enqueue_many("a", 1000)
    slow = case.enqueue_many("a", 100, gate.step)
    worker = case.worker("--concurrency", 2)

    # Jobs that go back may be overtaken, so it is not known which have run.
    eventually(
        lambda: sum(start["id"] in slow for start in worker.events("start")) == 2,
        "two slow jobs to start",
    )
    eventually(lambda: case.states().get("running") == 2, "only those to be held")
    same(case.value("SELECT sum(attempts) FROM retry_queue.jobs WHERE state = 'ready'"), 0)
    gate.open()
    eventually(lambda: case.states() == {"done": 1100}, "every job to be done")
    worker.stop()
    same(len(worker.events("start")), 1100)


def test_rate_limit(case):
    """jobs that were taken ahead and go back leave their starts to the rate limit"""
    case.rows("SELECT retry_queue.alter_queue('a', rate_limit => 1100, rate_period => '1 day')")
    test_no_hoarding(case)


def test_last_attempts(case):
    """no job is taken ahead on its last attempt, which the worker's death would cost it"""
    case.rows("SELECT retry_queue.alter_queue('a', max_attempts => 1)")
    case.enqueue_many("a", 1500)
    worker = case.worker("--concurrency", 2)
    eventually(lambda: len(worker.lines) > 500, "the worker to be busy")
    worker.send(signal.SIGKILL)
    worker.exit_status()
    eventually(lambda: case.sessions() == 0, "its sessions to end")
    assert case.value("SELECT sum(attempts) FROM retry_queue.jobs") <= len(worker.lines) + 2


def test_renewal(case):
    """leases are renewed while jobs run, whatever the role's isolation level and timeouts"""
    case.rows(f"ALTER DATABASE {case.name} SET default_transaction_isolation = 'repeatable read'")
    case.rows(f"ALTER DATABASE {case.name} SET statement_timeout = '3s'")

    def outlast_the_lease():
        worker, gate = case.worker("--lease", 3), case.gate()
        case.until_idle()
        case.rows("DELETE FROM effects")
        jobs = [
            case.enqueue("a", gate.step),
            case.enqueue("tx", case.write("once"), ["checkpoint", 1], gate.step),
        ]
        for job_id in jobs:
            worker.reports("start", job_id)
        until_it_has_run(case, jobs[1], 3.5)
        gate.open()
        for job_id in jobs:
            case.reaches(job_id, "done")
        same(case.effects(), ["once"])
        case.reaches(case.enqueue("a"), "done")
        worker.stop()
        return jobs

    keeps_its_leases(case, outlast_the_lease)


def test_blocking(case):
    """a handler that blocks its thread or event loop for longer than the lease loses no job"""

    def block():
        worker, gate = case.worker("--lease", 3, "--concurrency", 2), case.gate()
        blocker = case.enqueue("a", gate.blocking_step, later=[])
        worker.reports("start", blocker)
        jobs = [blocker, *case.enqueue_many("b", 5)]
        until_it_has_run(case, blocker, 3.5)
        gate.open()
        for job_id in jobs:
            case.reaches(job_id, "done")
        worker.stop()
        starts[:] = [len(worker.events("start", job_id)) for job_id in jobs[1:]]
        return jobs

    starts = []
    if case.library.renews_while_blocked:
        keeps_its_leases(case, block)
    else:
        block()
    same(starts, [1] * 5)


def test_locked_job(case):
    """an open transaction that has locked one job holds up no other"""
    worker, gate = case.worker("--concurrency", 1), case.gate()
    locked = case.enqueue("a", gate.step, ["mark"])
    worker.reports("start")
    operator = case.connect()
    operator.execute("SELECT retry_queue.abort_job(%s::bigint)", [locked])
    gate.open()
    worker.reports("mark")
    for _ in range(3):
        case.reaches(case.enqueue("b"), "done")
    operator.rollback()
    same(case.reaches(locked, "done").attempts, 1)


def test_locked_renewal(case):
    """a job that is locked when its lease is due for renewal is not taken for lost"""
    worker, gate = case.worker("--lease", 8), case.gate()
    locked = case.enqueue("a", gate.step)
    worker.reports("start")
    operator = case.connect()
    operator.execute("SELECT retry_queue.abort_job(%s::bigint)", [locked])
    until_it_has_run(case, locked, 3.6)
    operator.rollback()
    gate.open()
    same(case.reaches(locked, "done").attempts, 1)


def test_pgbouncer(case):
    """everything works through PgBouncer's transaction mode"""
    through = Pooler(case, size=4).environment
    worker = case.worker("--concurrency", 4, "--lease", 9, environment=through)
    produce = case.producer(through)
    for n in range(12):
        produce("enqueue", "tx", {"steps": [case.write(n), ["checkpoint", n], ["return", n]]}, {})
        produce("enqueue", "a", {"steps": [["checkpoint", n], ["raise", ""]], "later": []}, {})
    case.enqueue_many("b", 300)
    eventually(lambda: case.states() == {"done": 324}, "every job to be done")
    same(case.effects(), sorted(map(str, range(12))))
    same(case.value("SELECT sum(attempts) FROM retry_queue.jobs"), 336)

    aborted = case.enqueue("a", ["await_abort"], later=[])
    worker.reports("start", aborted)
    case.rows("SELECT retry_queue.abort_job(%s::bigint)", aborted)
    worker.reports("aborted")
    case.reaches(aborted, "done")
    worker.stop()
    same(case.job(case.enqueue("a")).attempts, 0)


def test_bad_start(case):
    """a missing queue, right, extension or database, or a bad option, ends the worker"""
    case.rows("SELECT retry_queue.drop_queue('b')")
    case.rows(f"CREATE ROLE {case.name} LOGIN")
    for arguments, environment, reason in (
        ((), {}, 'queue "b" does not exist'),
        (("--queue", "a"), {"PGUSER": case.name}, "permission denied"),
        (("--database", "postgresql:///postgres"), {}, "retry_queue"),
        ((), {"PGDATABASE": "mistyped"}, 'database "mistyped" does not exist'),
        (("--queue", "unheard_of"), {}, "unheard_of"),
        (("--concurrency", 0), {}, "concurrency"),
    ):
        worker = case.worker(*arguments, environment=environment)
        assert worker.exit_status() in (1, 2) and reason in worker.log, reason
        assert "stopping" not in worker.log


def test_dropped_queue(case):
    """a queue that is dropped under a worker does not stop the others, and may come back"""
    url = {"DATABASE_URL": f"postgresql:///{case.name}", "PGDATABASE": "postgres"}
    worker, gate = case.worker(environment=url), case.gate()
    worker.reports("start", case.enqueue("b", gate.step, ["mark"]))
    case.rows("SELECT retry_queue.drop_queue('b', force => true)")
    gate.open()
    worker.reports("mark")
    case.reaches(case.enqueue("a"), "done")
    case.rows("SELECT retry_queue.create_queue('b')")
    case.reaches(case.enqueue("b"), "done")


def test_idle_stop(case):
    """SIGTERM stops an idle worker without waiting out its wait, and leaves no session"""

    def stops_promptly():
        worker = case.worker()
        case.until_idle()
        start = time.monotonic()
        worker.stop()
        return time.monotonic() - start < 2.5

    # A wait lasts for seconds.  A busy machine may slow one stop, but not all of them.
    assert any(stops_promptly() for _ in range(5))
    eventually(lambda: case.sessions() == 0, "its sessions to end")


def test_graceful_stop(case):
    """after SIGTERM running jobs finish and no other starts; a second signal ends the grace"""
    gate, never = case.gate(), case.gate()
    finishing = [case.enqueue("a", gate.step), case.enqueue("tx", case.write("kept"), gate.step)]
    stuck = case.enqueue("a", never.step)
    worker = case.worker("--grace", 600)
    worker.reports("start", times=3)
    case.until_idle()
    worker.send(signal.SIGTERM)
    eventually(lambda: case.sessions("state = 'active'") == 0, "its wait to end")
    late = case.enqueue("a")
    gate.open()
    for job_id in finishing:
        case.reaches(job_id, "done")
    same((worker.alive, case.job(stuck).state), (True, "running"))

    worker.send(signal.SIGINT)
    same(worker.exit_status(), 0)
    same([(job.state, job.attempts) for job in map(case.job, (stuck, late))], [("ready", 0)] * 2)
    same((case.effects(), len(worker.events("start"))), (["kept"], 3))


def test_end_of_grace(case):
    """at the end of the grace handlers are told, and their jobs released uncharged"""
    case.enqueue("a", ["await_abort"])
    case.enqueue("a", case.gate().step)
    case.enqueue("tx", case.write("undone"), ["mark"], ["sql", "SELECT pg_sleep(999)"])
    worker = case.worker("--grace", 0.2)
    worker.reports("start", times=3)
    eventually(lambda: case.sessions("wait_event = 'PgSleep'"), "the handler's query")
    worker.stop()
    worker.reports("aborted")
    same(case.rows("SELECT DISTINCT state, attempts FROM retry_queue.jobs"), [("ready", 0)])
    eventually(lambda: case.sessions() == 0, "its sessions to end")
    same(case.effects(), [])


def test_stop_under_load(case):
    """workers that are stopped under load leave no job leased, charged or run twice"""
    case.enqueue_many("a", 10_000)
    started = []
    for _ in range(2):
        worker = case.worker()
        eventually(lambda: len(worker.lines) > 500, "the worker to be busy")  # noqa: B023
        worker.stop()
        started += [start["id"] for start in worker.events("start")]
        assert "running" not in case.states()
    same(len(set(started)), len(started))
    same(case.states()["done"], len(started))
    same(case.value("SELECT sum(attempts) FROM retry_queue.jobs"), len(started))
