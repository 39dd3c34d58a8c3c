"""Each feature through each call that reaches it, at two sizes."""

import time
from dataclasses import dataclass
from pathlib import Path

from harness.database import expect, scratch_database
from harness.run import Bar, Run, scenario

SMALL, LARGE, GROWTH = "µs each", "at 10×", "10× ÷ usual"


@dataclass
class Feature:
    """Statements use features.sql, and :n for the size.  "count" must then give that size."""

    name: str
    size: int
    before: str
    work: str
    count: str = "SELECT count(*) FROM sink"


def in_state(state: str) -> str:
    return f"SELECT count(*) FROM jobs WHERE state = '{state}' AND payload ? 'n'"


EACH = "FROM generate_series(1, :n) n"
TENANTS = "tenants => scattered(:n, :n / 20)"
RUN, READY = "SELECT resume_queue('q')", in_state("ready")
TENANT_JOBS = f"SELECT enqueue_batch('q', payloads(:n), {TENANTS})"
KEYED_JOBS = "SELECT enqueue_batch('q', payloads(:n), unique_keys => scattered(:n))"
SCHEDULES = f"SELECT schedule('s' || n, n % 60 || ' 3 * * *', 'q', payload(n, '')) {EACH}"
ROOT = "CREATE TABLE root AS SELECT enqueue('pull') AS id"
FAN_OUT = "SELECT enqueue_batch('q', payloads(:n), after => ARRAY(TABLE root))"
WAITING = """SELECT enqueue_batch('pull', payloads(:n), keys => scattered(:n));
             CREATE TABLE leased AS SELECT receipt FROM receive('pull', :n, '1h')"""
SUSPEND = "SELECT suspend(signal => 'go', timeout => '1h', receipt => receipt) FROM leased"

FEATURES = [
    Feature("tenants: enqueue", 10_000, "",
            f"SELECT enqueue('q', payload(n, ''), tenant => md5((n % 997)::text)) {EACH}", READY),
    Feature("tenants: enqueue_batch", 20_000, "", TENANT_JOBS, READY),
    Feature("tenants: publish_batch", 20_000, "SELECT create_topic('t'), subscribe('q', 't')",
            f"SELECT count(*) FROM publish_batch('t', payloads(:n), {TENANTS})", READY),
    Feature("tenants: workers", 20_000, TENANT_JOBS, RUN),
    Feature("tenants: workers, with all three limits", 20_000,
            "SELECT alter_queue('q', tenant_concurrency => 1, tenant_rate_limit => 1000,"
            f" tenant_backlog => 1000); {TENANT_JOBS}", RUN),
    Feature("tenants: a jsonb[] handler", 20_000,
            f"SELECT alter_queue('q', handler => 'handle_many'); {TENANT_JOBS}", RUN),
    Feature("tenants: dispatch", 5_000, "",
            f"{RUN}; {TENANT_JOBS}; SELECT dispatch('q', max_jobs => :n)"),
    Feature("tenants: receive and ack_batch", 20_000, TENANT_JOBS.replace("'q'", "'pull'"),
            "CALL consume()", in_state("done")),
    Feature("tenants: alter_tenant", 500, "",
            f"SELECT alter_tenant('q', md5(n::text), weight => 2) {EACH}",
            "SELECT count(*) FROM tenants"),
    Feature("tenants: tenant_stats, for each job", 20_000, TENANT_JOBS,
            "CREATE TABLE seen AS SELECT * FROM tenant_stats WHERE queue = 'q'",
            "SELECT sum(waiting) FROM seen"),
    Feature("carried settings: workers", 20_000,
            f"""SELECT alter_queue('q', carry_settings => '{{app.who}}');
                SELECT set_config('app.who', md5(n::text), true), enqueue('q', payload(n, ''))
                {EACH}""", RUN),
    Feature("breaker: workers", 20_000,
            f"SELECT alter_queue('q', breaker_failures => 5); {TENANT_JOBS}", RUN),
    Feature("unique keys: replace", 10_000, KEYED_JOBS,
            KEYED_JOBS.replace("unique_keys", "if_exists => 'replace', unique_keys"), READY),
    Feature("unique keys: redrive", 10_000,
            f"""{KEYED_JOBS.replace("'q'", "'pull'")};
                SELECT nack(receipt, give_up => true) FROM receive('pull', :n, '1h')""",
            "SELECT redrive('pull')", READY),
    Feature("ordering keys: workers, once all are parked", 5_000,
            """SELECT pause_job(enqueue('q', ordering_key => 'k'));
               SELECT enqueue_batch('q', payloads(:n), ordering_keys => scattered(:n, 1, 'k'));
               SELECT resume_queue('q'), dispatch('q', max_jobs => :n), pause_queue('q')""",
            f"SELECT cancel(min(id)) FROM jobs; {RUN}"),
    Feature("after: enqueue a chain", 2_000, "", "CALL chain(:n)",
            "SELECT count(*) FROM jobs WHERE queue = 'q'"),
    Feature("after: run a chain", 2_000, "CALL chain(:n)", RUN),
    Feature("after: cancel a chain", 2_000, "CALL chain(:n)",
            "SELECT cancel(max(id), cascade => true) FROM jobs", in_state("cancelled")),
    Feature("after: explain the end of a chain, for each link", 2_000, "CALL chain(:n)",
            "SELECT explain_job((SELECT max(id) FROM job))", "SELECT count(*) FROM job"),
    Feature("after: run a random graph", 5_000, "CALL graph(:n)", RUN),
    Feature("after: job_graph, for each edge", 5_000, f"{ROOT}; {FAN_OUT}",
            "CREATE TABLE seen AS SELECT g.* FROM root, job_graph(id, :n) g",
            "SELECT count(*) FROM seen"),
    Feature("after: many wait for one", 10_000, f"{ROOT}; {FAN_OUT}",
            f"SELECT ack(receipt) FROM receive('pull'); {RUN}"),
    Feature("suspend, by receipt", 5_000, WAITING, SUSPEND, in_state("suspended")),
    Feature("checkpoint, by receipt", 5_000, WAITING,
            "SELECT checkpoint('1', receipt) FROM leased",
            "SELECT count(checkpoint) FROM jobs"),
    Feature("signal", 5_000, f"{WAITING}; {SUSPEND}",
            "SELECT signal('pull', key, 'go') FROM unnest(scattered(:n)) key", READY),
    Feature("suspend for a timeout: workers", 5_000,
            "SELECT alter_queue('q', handler => 'nap'), enqueue_batch('q', payloads(:n))", RUN),
    Feature("schedules: schedule", 500, "", SCHEDULES, "SELECT count(*) FROM schedules"),
    Feature("schedules: the same again", 500, SCHEDULES, SCHEDULES,
            "SELECT count(*) FROM schedules"),
    Feature("schedules: run_schedule", 500, SCHEDULES,
            f"SELECT run_schedule('s' || n) {EACH}", READY),
    Feature("schedules: definitions()", 500, SCHEDULES,
            "CREATE TABLE seen AS SELECT * FROM definitions() call",
            "SELECT count(*) FROM seen WHERE call ~ 'schedule'"),
    Feature("schedules: next_ticks in a time zone", 10_000, "",
            "CREATE TABLE seen AS SELECT next_ticks('30 2 * * 1-5', 'America/Santiago', n => :n)",
            "SELECT count(*) FROM seen"),
    Feature("subscribe", 300, "SELECT create_topic('t')",
            f"SELECT subscribe('q', 't', md5(n::text)) {EACH}",
            "SELECT count(*) FROM subscriptions"),
]


def worst_growth(table: dict[tuple[str, str], float]) -> float:
    return max(table[feature.name, GROWTH] for feature in FEATURES)


def microseconds_each(feature: Feature, size: int) -> float:
    def sized(statement: str) -> str:
        return statement.replace(":n", str(size))

    with scratch_database() as db:
        db.source(Path(__file__).with_suffix(".sql"))
        if feature.before:
            db.execute(sized(feature.before))
        start = time.time()
        db.execute(sized(feature.work))
        end = time.time()
        if feature.work.endswith(RUN):
            db.wait_until("SELECT count(*) = 0 FROM (SELECT FROM job LIMIT 1) j")
            end = db.value("SELECT extract(epoch FROM max(at))::float8 FROM sink")
        expect(feature.name, db.value(feature.count), size)
    return 1e6 * (end - start) / size


@scenario("features", "Features at two sizes",
          Bar("worst feature: time for each item at ten times the size ÷ usual", worst_growth,
              most=2))
def features(run: Run) -> None:
    """Microseconds for each job, or other item, of one statement, measured once. Keys and tenants
    are scattered, with 20 jobs to a tenant. Where workers run the jobs, the time includes starting
    them and ends with the last."""
    def measure(feature: Feature) -> None:
        size = run.scaled(feature.size)
        small, large = microseconds_each(feature, size), microseconds_each(feature, 10 * size)
        figures = {"items": size, SMALL: small, LARGE: large, GROWTH: large / small}
        for column, value in figures.items():
            run.record(feature.name, column, value)

    run.interleave(run.chosen(FEATURES), measure, rounds=1)
