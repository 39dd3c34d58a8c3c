"""The calls on the application's connection, trace context, and the test helper."""

from datetime import UTC, datetime, timedelta

from harness import same

AWKWARD = "o'hara \"\\ %s $1 ? :p0 {0} {} NULL, \n é 🦆"
TRACE_ID = "0af7651916cd43dd8448eb211c80319c"
TRACEPARENT = f"00-{TRACE_ID}-b7ad6b7169203331-01"


def test_transaction(case):
    """a job exists exactly when the producer's transaction commits, and its id is whole"""
    produce = case.producer()
    produce("sql", "BEGIN")
    same(produce("enqueue", "a", {"n": 1}, {}), "9007199254740993")
    same(case.states(), {})
    produce("sql", "COMMIT")
    same(case.states(), {"ready": 1})

    produce("sql", "BEGIN")
    produce("enqueue_batch", "a", [1, 2], {})
    same(produce("cancel", "9007199254740993"), "cancelled")
    produce("sql", "ROLLBACK")
    same(case.states(), {"ready": 1})

    same(produce("cancel", "9007199254740993"), "cancelled")
    same(produce("cancel", "9007199254740993"), "finished")
    same(produce("cancel", "1"), "not_found")


def test_options(case):
    """options and payloads of every kind reach the server as they were given"""
    produce = case.producer()
    keys = {name: AWKWARD + name for name in ("key", "unique_key", "ordering_key", "tenant")}
    options = {
        **keys,
        "run_at": "2100-01-01T01:00:00+01:00",
        "expires_at": "2101-01-01T00:00:00+00:00",
        "priority": 0,
        "max_attempts": 7,
        "timeout": 1.5,
        "backoff": "fixed(3s)",
        "headers": {"h": AWKWARD},
    }
    first = produce("enqueue", "a", {AWKWARD: AWKWARD}, options)
    job = case.job(first)
    same({name: getattr(job, name) for name in keys}, keys)
    same((job.payload, job.headers), ({AWKWARD: AWKWARD}, {"h": AWKWARD}))
    same((job.run_at, job.priority, job.max_attempts), (datetime(2100, 1, 1, tzinfo=UTC), 0, 7))

    again = {"unique_key": keys["unique_key"]}
    same(produce("enqueue", "a", {}, again), first)
    same(produce.ask("enqueue", "a", {}, {**again, "if_exists": "error"}), {"error": "23505"})
    same(produce.ask("enqueue", "nowhere", {}, {}), {"error": "42704"})
    assert "error" in produce.ask("enqueue", "a", {}, {"dealy": 5})

    job = case.job(produce("enqueue", "a", {}, {"delay": 90.5}))
    assert abs(job.run_at - job.enqueued_at - timedelta(seconds=90.5)) < timedelta(seconds=0.4)
    same(case.job(produce("enqueue", "a", {}, {"after": [first]})).state, "blocked")

    payloads = [[1, [2]], [], AWKWARD, "{}", 0, False, None, {"a": None}]
    same([case.job(produce("enqueue", "b", one, {})).payload for one in payloads], payloads)
    batch_keys = [AWKWARD, None, "NULL", *"abcde"]
    jobs = [*map(case.job, produce("enqueue_batch", "b", payloads, {"keys": batch_keys}))]
    same([(job.payload, job.key) for job in jobs], [*zip(payloads, batch_keys)])
    same(produce("enqueue_batch", "b", [], {}), [])


def test_publish_signal_wait(case):
    """publish, signal and wait_job, with the producer's trace context going to the handlers"""
    case.rows("SELECT retry_queue.create_topic('t')")
    case.rows("SELECT retry_queue.subscribe(q, 't') FROM unnest('{a,b}'::text[]) q")
    produce, worker = case.producer(), case.worker()
    untraced = produce("enqueue", "a", {"steps": [["give_up", "no"]]}, {})
    produce("trace", TRACEPARENT)

    published = produce("publish", "t", {}, {"message_id": "m", "resource": "r"})
    same(published, {"message_id": "m", "jobs": 2})
    steps = {"steps": [["suspend", {"signal": "go"}]], "later": [["return", [1]]]}
    waiter = produce("enqueue", "a", steps, {"key": "k", "headers": {"mine": 1}})
    case.reaches(waiter, "suspended")
    same(produce("wait_job", waiter, 0.01), {"state": "suspended", "result": None, "error": None})
    same(produce("signal", "a", "k", "go", [AWKWARD]), 1)
    same(produce("wait_job", waiter, 60), {"state": "done", "result": [1], "error": None})
    same(produce("wait_job", untraced, 60)["state"], "dead")

    woken = worker.reports("start", waiter, times=2)
    same((woken["woken_by"], woken["signal"], woken["headers"]["mine"]), ("signal", [AWKWARD], 1))
    worker.reports("start", times=5)
    for start in worker.events("start"):
        same(start["trace_id"], None if start["id"] == untraced else TRACE_ID)

    own = {"traceparent": f"00-{'1' * 32}-{'2' * 16}-01"}
    same(case.job(produce("enqueue", "a", {}, {"headers": own})).headers, own)
    for bad in ("7", '"junk"', '["x"]', "null"):
        case.reaches(
            case.enqueue("a", options=f"""headers => '{{"traceparent": {bad}}}'"""), "done"
        )


def test_run_due(case):
    """the test helper runs due jobs in the test's transaction, and a rollback undoes it all"""
    produce = case.producer()

    def enqueue(queue, *steps, **options):
        return produce("enqueue", queue, {"steps": steps}, options)

    def exercise():
        produce("sql", "BEGIN")
        follow_up = ["sql", "SELECT retry_queue.enqueue('b')"]
        enqueue("tx", case.write("kept"), follow_up)
        enqueue("tx", case.write("undone"), ["sql", "SELECT 1 / 0"], max_attempts=2)
        first = enqueue("a", ["checkpoint", 1], ["return", 5])
        last = enqueue("a", ["outcomes"], after=[first])
        enqueue("a", ["return_odd", "nul"])
        enqueue("a", delay=3600)
        same(produce("run_due"), 7)
        same(produce("run_due"), 0)
        same(case.states(), {})
        return last

    exercise()
    produce("sql", "ROLLBACK")
    same((case.states(), case.effects()), ({}, []))

    last = exercise()
    produce("sql", "COMMIT")
    same((case.states(), case.effects()), ({"done": 5, "dead": 1, "scheduled": 1}, ["kept"]))
    same(case.job(last).result, [5])
