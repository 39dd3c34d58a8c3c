"""The manual's examples, taken from the pages and run outside the checkout."""

import os
import re
import shutil
import sys
from pathlib import Path

import retry_queue
from harness import eventually, same

TESTS = Path(__file__).resolve().parent
DOCS = TESTS.parents[2] / "docs"

SHOP = """
from sqlalchemy import create_engine
from sqlalchemy.orm import DeclarativeBase, Mapped, mapped_column, sessionmaker

class Base(DeclarativeBase): ...

class Order(Base):
    __tablename__ = "orders"
    id: Mapped[int] = mapped_column(primary_key=True)
    state: Mapped[str]

class RateLimited(Exception):
    retry_after = 3600

async def send(url, idempotency_key):
    if url == "busy":
        raise RateLimited
    return url

Session = sessionmaker(create_engine("postgresql+psycopg://"))
"""


def extract(page, directory):
    """Writes out the blocks that follow a line <!-- file: NAME -->."""
    pattern = r"^<!-- file: (\S+) -->\n```\w+\n(.*?)^```"
    for name, text in re.findall(pattern, (DOCS / page).read_text(), re.MULTILINE | re.DOTALL):
        (directory / name).write_text(text)


def succeeds(case, *command, **environment):
    process = case.start(command, environment, case.directory)
    same(process.exit_status(), 0)
    return "".join(process.lines).strip()


def test_quick_start(case):
    """the wheel runs the quick start of docs/clients.md"""
    package = Path(retry_queue.__file__).parent
    assert not package.is_relative_to(DOCS.parent) and (package / "py.typed").exists()
    extract("clients.md", case.directory)
    case.rows((case.directory / "queue.sql").read_text())

    environment = {
        "DATABASE_URL": f"postgresql:///{case.name}",
        "PGDATABASE": "postgres",
        "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}",
        "PYTHONPATH": "",
    }
    *before, last = (case.directory / "python.sh").read_text().splitlines()
    worker = case.start(
        ["sh", "-ec", "\n".join([*before, f"exec {last}"])], environment, case.directory
    )
    eventually(lambda: case.states() == {"done": 1}, "the job to be done")
    worker.stop()
    same(worker.lines, ["Hello, Ann\n"])
    assert "is running the jobs of ['mail']" in worker.log


def test_python_page(case):
    """the examples of docs/clients/python.md work, with SQLAlchemy"""
    extract("clients/python.md", case.directory)
    (case.directory / "shop.py").write_text(SHOP)
    case.rows("CREATE TABLE orders (id int PRIMARY KEY, state text)")
    case.rows("SELECT retry_queue.create_queue(unnest('{webhooks,refunds,order_timeout}'::text[]))")

    test = "import test_handlers as t; t.test_an_unpaid_order_is_cancelled()"
    succeeds(case, sys.executable, "-c", test)
    same((case.states(), case.rows("TABLE orders")), ({}, []))
    succeeds(case, sys.executable, "with_sqlalchemy.py")
    same(case.states(), {"scheduled": 1})

    case.rows("SELECT retry_queue.reschedule(id, now()) FROM retry_queue.jobs")
    case.rows("INSERT INTO orders VALUES (7, 'paid'), (8, 'paid')")
    refunds = [{"order_id": 7, "notify": "idle"}, {"order_id": 8, "notify": "busy"}]
    retry_queue.enqueue_batch(case.conn, "refunds", refunds)
    worker = case.start([sys.executable, "-m", "retry_queue", "handlers"], {}, case.directory)
    eventually(lambda: case.states() == {"done": 4, "retrying": 1}, "the jobs to run")
    same(
        case.rows("TABLE orders ORDER BY 1"), [(7, "refunded"), (8, "refunded"), (42, "cancelled")]
    )
    worker.stop()


def test_django_page(case):
    """Django: the examples of docs/clients/django.md, the backend's own tests, and the command"""
    shutil.copytree(TESTS / "django_site", case.directory, dirs_exist_ok=True)
    extract("clients/django.md", case.directory)
    succeeds(case, "psql", "--no-psqlrc", "--set=ON_ERROR_STOP=1", "--file=roles.sql")
    django = [sys.executable, "-W", "error", "-m", "django"]
    environment = {"PGUSER": "shop_owner", "DJANGO_SETTINGS_MODULE": "settings"}
    succeeds(case, *django, "migrate", **environment)
    tests = case.start([*django, "test", "--noinput", "shop"], environment, case.directory)

    case.name = "shop"
    case.reconnect()
    worker = case.start(
        [*django, "retry_queue_worker", "--concurrency=1"], environment, case.directory
    )
    script = """
from shop import odd_tasks, tasks
tasks.place_order()
odd_tasks.lose_connection.enqueue()
odd_tasks.trouble_at_commit.enqueue()
for queue in ("default", "ledger"):
    odd_tasks.write_then_fail_once.using(queue_name=queue).enqueue(queue)
"""
    succeeds(case, *django, "shell", "--command", script, **environment)
    eventually(lambda: case.states() == {"done": 5}, "the tasks to run")
    same(
        case.rows("SELECT note, receipt_sent FROM shop_order ORDER BY 1"),
        [("", True), ("default", False), ("default", False), ("ledger", False)],
    )
    worker.stop()
    same(worker.lines, ["FAILED\n", "SUCCESSFUL\n"])
    assert "on_commit callback" in worker.log and "failed: 'ZeroDivision" not in worker.log
    same(tests.exit_status(), 0)
    assert re.search(r"^Ran \d\d tests", tests.log, re.MULTILINE), tests.log
