"""Usage: receipts.py order ID EMAIL | receipts.py consume

psycopg 3. Connects as the PG* environment variables say.
"""

import sys
from datetime import timedelta

import psycopg
from psycopg.rows import namedtuple_row
from psycopg.types.json import Jsonb


def place_order(conn, order_id, email):
    """The order and its job commit together, or not at all."""
    with conn.transaction():
        conn.execute("INSERT INTO orders (id, email) VALUES (%s, %s)", (order_id, email))
        return conn.execute(
            "SELECT retry_queue.enqueue('receipts', %s, key => %s) AS job_id",
            (Jsonb({"email": email}), str(order_id)),
        ).fetchone().job_id


def send_receipt(email):
    if "@" not in email:
        raise ValueError(f"no such address: {email}")
    print(f"receipt sent to {email}")


def consume(conn):
    """Returns once the queue is idle. A service would loop for ever, with a longer wait."""
    # With autocommit, the lease is committed before the work starts.
    while jobs := conn.execute(
        "SELECT * FROM retry_queue.receive('receipts', max_jobs => %s, lease => %s, wait => %s)",
        (10, timedelta(minutes=1), timedelta(milliseconds=200)),
    ).fetchall():
        for job in jobs:
            try:
                send_receipt(job.payload["email"])
            except Exception as error:
                conn.execute("SELECT retry_queue.nack(%s, %s)", (job.receipt, str(error)))
                continue
            # If the lease has lapsed, ack raises and the update is undone.
            with conn.transaction():
                conn.execute("UPDATE orders SET receipt_sent = true WHERE id = %s", (job.key,))
                conn.execute("SELECT retry_queue.ack(%s)", (job.receipt,))


if __name__ == "__main__":
    with psycopg.connect(autocommit=True, row_factory=namedtuple_row) as connection:
        match sys.argv[1:]:
            case ["order", number, address]:
                print(place_order(connection, int(number), address))
            case ["consume"]:
                consume(connection)
            case _:
                sys.exit(__doc__)
