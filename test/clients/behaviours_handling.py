"""What a handler can do, and what becomes of its job."""

import json
from datetime import timedelta
from decimal import Decimal

from harness import eventually, same


def test_results_and_errors(case):
    """a return is an ack with its result, and an exception a nack with its trace"""
    worker = case.worker()
    for queue in ("a", "tx"):
        for value in ({"a": [1, None]}, [1, 2], "text", 0, False):
            same(case.reaches(case.enqueue(queue, ["return", value]), "done").result, value)

        flaky = case.enqueue(queue, ["raise", "boom"], later=[])
        same(case.reaches(flaky, "done").attempts, 2)
        [(code, message, trace)] = case.failures(flaky)
        same((code, message.endswith("boom"), "\n" in message), ("RQ006", True, False))
        assert "worker." in trace, trace

        doomed = case.enqueue(queue, ["raise", "always"])
        case.reaches(doomed, "dead")
        worker.reports("start", doomed, times=3)
        same([start["attempt"] for start in worker.events("start", doomed)], [1, 2, 3])
    assert doomed in worker.log and "always" in worker.log
    assert case.job(doomed).attempted_by.endswith(f":{worker.popen.pid}")


def test_steps(case):
    """give up, retry in, snooze, suspend and checkpoint"""
    worker = case.worker()
    for queue in ("a", "tx"):
        job = case.reaches(case.enqueue(queue, ["give_up", "never"], ["mark"]), "dead")
        same((job.attempts, "never" in job.last_error), (1, True))

        job = case.reaches(case.enqueue(queue, ["retry_in", 3600], ["mark"]), "retrying")
        assert timedelta(minutes=59) < job.run_at - job.updated_at < timedelta(minutes=61)

        job = case.reaches(
            case.enqueue(queue, ["raise", ""], later=[["snooze", 3600]]), "scheduled"
        )
        same(job.attempts, 0)
        assert timedelta(minutes=59) < job.run_at - job.updated_at < timedelta(minutes=61)

        child = case.enqueue("b", ["return", "child"], options="delay => '1 day'")
        steps = (["checkpoint", {"at": 1}], ["suspend", {"jobs": [child]}])
        parent = case.enqueue(queue, *steps, later=[["outcomes"]])
        case.reaches(parent, "suspended")
        case.rows("SELECT retry_queue.reschedule(%s::bigint, now())", child)
        same(case.reaches(parent, "done").result, ["child"])
        woken = worker.reports("start", parent, times=2)
        same((woken["checkpoint"], woken["woken_by"]), ({"at": 1}, "jobs"))

        napper = case.enqueue(queue, ["suspend", {"timeout": 0.01}], later=[])
        same(worker.reports("start", napper, times=2)["woken_by"], "timeout")

        # The server refuses these: a signal needs a key, and a delay cannot be negative.
        for step in (["suspend", {"signal": "s"}], ["snooze", -5], ["retry_in", -5]):
            case.reaches(case.enqueue(queue, step), "dead")
    same(worker.events("mark"), [])

    resumed = case.enqueue("a", ["checkpoint", [1]], ["raise", "after it"], later=[])
    same(worker.reports("start", resumed, times=2)["checkpoint"], [1])


def test_transactional(case):
    """a transactional handler's writes commit with its ack, snooze or suspend, or not at all"""
    case.rows("ALTER TABLE effects ADD UNIQUE (what) INITIALLY DEFERRED")
    case.rows("SELECT retry_queue.alter_queue('tx', max_attempts => 1)")
    worker, gate = case.worker(), case.gate()
    held = case.enqueue("tx", case.write("acked"), ["mark"], gate.step)
    worker.reports("mark")
    same(case.effects(), [])
    gate.open()
    case.reaches(held, "done")

    case.reaches(case.enqueue("tx", case.write("snoozed"), ["snooze", 3600]), "scheduled")
    case.reaches(case.enqueue("tx", case.write("waits"), ["suspend", {"timeout": 99}]), "suspended")
    for ending, code in (
        (["raise", "no"], "RQ006"),
        (["give_up", "no"], "RQ001"),
        (["retry_in", 1], "RQ002"),
        (["sql", "SELECT 1 / 0"], "22012"),
        (["try_sql", "SELECT 1 / 0"], "25P02"),
        (case.write("acked"), "23505"),
    ):
        job_id = case.enqueue("tx", case.write("undone"), ["checkpoint", 1], ending)
        same(case.reaches(job_id, "dead").checkpoint, None)
        same(case.failures(job_id)[0].sqlstate, code)
    same(case.effects(), ["acked", "snoozed", "waits"])


def test_odd_payloads(case):
    """payloads arrive whole, and one that the language cannot parse harms no other job"""
    texts = [
        '{"id": 9007199254740993, "price": 0.12345678901234567890123}',
        '{"__proto__": {"steps": [["raise", "polluted"]]}}',
        "null",
        '"\\ud83e\\udd86 \\\\u0000 \\" \\u2028"',
        json.dumps("x" * 3_000_000),
    ]
    unparsable = ["9" * 5000, "[" * 5000 + "]" * 5000]
    ids = case.value(
        "SELECT retry_queue.enqueue_batch('a', %s::jsonb[])::text[]", unparsable + texts
    )
    worker = case.worker("--concurrency", 1)
    case.until("SELECT bool_and(state IN ('done', 'dead')) FROM retry_queue.jobs")
    for job_id, text in zip(ids[len(unparsable) :], texts):
        seen = worker.reports("start", job_id)["payload_json"]
        same(json.loads(seen, parse_float=Decimal), json.loads(text, parse_float=Decimal))
        same(case.reaches(job_id, "done").attempts, 1)
    worker.stop()


def test_odd_endings(case):
    """an error that cannot be stored is still a nack, and such a result still an ack"""
    errors = [
        case.enqueue("a", ["raise_odd", kind], later=[]) for kind in ("nul", "surrogate", "huge")
    ]
    results = [
        case.enqueue(queue, *[case.write(kind)] * (queue == "tx"), ["return_odd", kind])
        for queue in ("a", "tx")
        for kind in ("not_json", "nul", "huge")
    ]
    others = case.enqueue_many("a", 10, ["return", "JOB"])
    worker = case.worker("--concurrency", 20)
    eventually(lambda: case.states() == {"done": 19}, "every job to be done")

    for job_id in errors:
        [(code, message, trace)] = case.failures(job_id)
        same(code, "RQ006")
        assert len(message) <= 8192 and "worker." in trace, (message, trace)
        assert message.endswith(("b", "x")) or "xxx" in message, message
    for job_id in results:
        same((case.job(job_id).attempts, case.job(job_id).result), (1, None))
        assert job_id in worker.log
    same([case.job(job_id).result for job_id in others], [f"a {n}" for n in range(10)])
    same(case.effects(), ["huge", "not_json", "nul"])


def test_carried_settings(case):
    """a transactional handler runs with its producer's settings, and with no other job's"""
    for queue in ("a", "tx"):
        case.rows("SELECT retry_queue.alter_queue(%s, carry_settings => '{app.who}')", queue)
    look = ["sql", "INSERT INTO effects VALUES (current_setting('app.who'))"]
    for who in ("o'hara é", "", "bo"):
        case.rows("SELECT set_config('app.who', %s, false)", who)
        case.enqueue("tx", look)
    plain, bare = case.enqueue("a"), case.enqueue("b")
    worker = case.worker("--concurrency", 1)
    eventually(lambda: case.states() == {"done": 5}, "every job to be done")
    same(case.effects(), ["", "bo", "o'hara é"])
    same(worker.reports("start", plain)["settings"], {"app.who": "bo"})
    same(worker.reports("start", bare)["settings"], None)


def test_inherited_tenant(case):
    """what a transactional handler enqueues has its job's tenant, and no other job's"""
    for key, tenant in (("1", "'o''hara é'"), ("2", "NULL"), ("3", "'bo'")):
        child = ["sql", f"SELECT retry_queue.enqueue('b', key => '{key}')"]
        case.enqueue("tx", child, options=f"tenant => {tenant}")
    case.worker("--concurrency", 1)
    eventually(lambda: case.states() == {"done": 6}, "every job to be done")
    children = case.rows("SELECT key, tenant FROM retry_queue.jobs WHERE queue = 'b' ORDER BY key")
    same(children, [("1", "o'hara é"), ("2", None), ("3", "bo")])


def test_abort(case):
    """abort_job reaches the handler, and keeps a transactional one from committing"""
    worker, gate = case.worker("--lease", 9), case.gate()
    listener = case.enqueue("a", ["await_abort"], later=[])
    deaf = case.enqueue(
        "tx", case.write("first"), ["mark"], gate.step, later=[case.write("second")]
    )
    worker.reports("start", listener)
    worker.reports("mark")
    case.rows("SELECT retry_queue.abort_job(id) FROM retry_queue.jobs")
    gate.open()
    worker.reports("aborted", listener)
    for job_id in (listener, deaf):
        case.reaches(job_id, "done")
        same([failure.sqlstate for failure in case.failures(job_id)], ["RQ003"])
    same(case.effects(), ["second"])


def test_timeout(case):
    """a handler that overruns the timeout is told and charged, and loses its slot and locks"""
    case.rows("ALTER TABLE effects ADD UNIQUE (what)")
    worker, never = case.worker("--concurrency", 2), case.gate()
    options = "timeout => '0.3s', max_attempts => 1"

    def overrun(*jobs):
        for job_id in [case.enqueue(*job, options=options) for job in jobs]:
            case.reaches(job_id, "dead")
            same([failure.sqlstate for failure in case.failures(job_id)], ["57014"])

    # The deaf ones come last: beside them, a third that is slow to stop would end the worker.
    overrun(("a", ["await_abort"]), ("tx", case.write("slept"), ["sql", "SELECT pg_sleep(999)"]))
    worker.reports("aborted")
    overrun(("a", never.step), ("tx", case.write("locked"), never.step))
    case.reaches(case.enqueue("tx", case.write("locked"), case.write("slept")), "done")
    same(case.effects(), ["locked", "slept"])
    worker.stop()
