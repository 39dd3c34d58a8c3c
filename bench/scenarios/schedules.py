"""Many schedules that tick at once."""

import time
from datetime import UTC, datetime

from harness.database import expect, scratch_database
from harness.run import Bar, cell, scenario

SCHEDULES = 10_000
ENQUEUED, WAL = "tick to last commit, ms", "WAL, bytes a tick"
SHAPES = {"1 queue": (1, "NULL"), "1 queue, with unique keys": (1, "n::text"),
          "1,000 queues": (1000, "NULL")}


def one_tick(db, count, queues, unique_key, seconds_ahead):
    """Returns the milliseconds from the tick until all its jobs show, and the WAL written."""
    db.execute("CREATE EXTENSION retry_queue")
    db.execute(f"SELECT retry_queue.create_queue('q' || n) FROM generate_series(1, {queues}) n")

    # An interval ticks at its multiples since 1970, so this one's first tick is the one we want.
    tick = int(time.time()) + seconds_ahead
    db.execute(f"""
        SELECT retry_queue.schedule('s' || n, '{tick} seconds', 'q' || n % {queues} + 1,
                                    jsonb_build_object('n', n), unique_key => {unique_key})
          FROM generate_series(1, {count}) n""")
    expect("schedules made before the tick", time.time() < tick, True)

    wal = db.wal_position()
    time.sleep(max(tick - time.time(), 0))
    while db.value("SELECT count(*) FROM retry_queue.job") < count and time.time() < tick + 60:
        time.sleep(0.01)
    milliseconds = 1000 * (time.time() - tick)
    expect("jobs of the tick", db.value("SELECT count(*) FROM retry_queue.job WHERE run_at = %s",
                                        datetime.fromtimestamp(tick, UTC)), count)
    return milliseconds, db.wal_position() - wal


@scenario("schedules", "Schedules that tick together",
          *(Bar(f"10,000 schedules in {shape}: ms from the tick until all are enqueued",
                cell(shape, ENQUEUED), most=1000) for shape in SHAPES))
def schedules(run):
    """10,000 schedules tick in the same second. The time runs from the tick until a client sees
    all their jobs, in queues that have no handler."""
    count = run.scaled(SCHEDULES)
    for _ in run.rounds():
        for shape, (queues, unique_key) in SHAPES.items():
            with scratch_database() as db:
                milliseconds, wal = one_tick(db, count, run.scaled(queues, least=1), unique_key,
                                             seconds_ahead=3 + count // 2500)
            run.record(shape, ENQUEUED, milliseconds)
            run.record(shape, WAL, wal / count)
