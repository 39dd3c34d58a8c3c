"""Sessions, and the scratch database in which each measurement is made."""

import itertools
import time
from contextlib import closing, contextmanager
from pathlib import Path

import psycopg2

_numbers = itertools.count()


class WrongResult(Exception):
    """The work that was timed was not done correctly, so its figure is void."""


def expect(what, seen, wanted):
    if seen != wanted:
        raise WrongResult(f"{what}: expected {wanted}, found {seen}")


class Session:
    """A connection in autocommit mode."""

    def __init__(self, database="postgres"):
        self.database = database
        self.connect()

    def connect(self):
        self.connection = psycopg2.connect(dbname=self.database)
        self.connection.autocommit = True
        self.cursor = self.connection.cursor()

    def close(self):
        self.connection.close()

    def another(self):
        """A second session in this database, for a with statement."""
        return closing(Session(self.database))

    def execute(self, statement, *parameters):
        self.cursor.execute(statement, parameters or None)

    def source(self, path):
        self.execute(Path(path).read_text())

    def row(self, query, *parameters):
        self.execute(query, *parameters)
        return self.cursor.fetchone()

    def value(self, query, *parameters):
        return self.row(query, *parameters)[0]

    def column(self, query, *parameters):
        self.execute(query, *parameters)
        return [row[0] for row in self.cursor]

    def timed(self, statement, *parameters):
        """Returns the seconds that the statement took, as its client sees it."""
        start = time.perf_counter()
        self.execute(statement, *parameters)
        return time.perf_counter() - start

    def wait_until(self, condition, *parameters, seconds=300):
        deadline = time.monotonic() + seconds
        while not self.value(condition, *parameters):
            if time.monotonic() > deadline:
                raise WrongResult(f"still false after {seconds} s: {condition}")
            time.sleep(0.05)

    def wal_position(self):
        return int(self.value("SELECT pg_current_wal_insert_lsn() - '0/0'"))

    @contextmanager
    def old_snapshot(self):
        with self.another() as holder:
            holder.execute("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT")
            yield
            holder.execute("COMMIT")


def administer(statement):
    with closing(Session()) as session:
        session.execute(statement)


@contextmanager
def scratch_database():
    """Dropping it makes a checkpoint, so every measurement starts just after one."""
    name = f"bench_{next(_numbers)}"
    administer(f"CREATE DATABASE {name}")
    try:
        with closing(Session(name)) as session:
            session.source(Path(__file__).with_name("workload.sql"))
            yield session
    finally:
        administer(f"DROP DATABASE {name} WITH (FORCE)")


def drop_scratch_databases():
    """Clears up after a measurement that was cut short by a server crash."""
    with closing(Session()) as session:
        for name in session.column("SELECT datname FROM pg_database WHERE datname ~ '^bench_'"):
            session.execute(f"DROP DATABASE {name} WITH (FORCE)")
