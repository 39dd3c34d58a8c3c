"""The server as the operating system sees it, and the programs that drive it."""

import os
import re
import subprocess
import threading
from contextlib import closing
from pathlib import Path

from psycopg2 import sql

from .database import Session, administer

PROC = Path("/proc")


def restart(settings=()):
    """Restarts the server with these (name, value) pairs; a value of None resets."""
    for name, value in settings:
        administer(sql.SQL("ALTER SYSTEM SET {} = {}").format(
            sql.Identifier(name), sql.DEFAULT if value is None else sql.Literal(value)))
    subprocess.run(["pg_ctl", "restart", "--silent", "--timeout=300",
                    "--log", os.environ["CLUSTER_LOG"]], check=True)


def pgbench(session, *arguments, script=None):
    """Returns the number of transactions and their rate."""
    command = ["pgbench", "--no-vacuum", "--protocol=prepared", *map(str, arguments)]
    if script:
        command.append("--file=-")
    output = subprocess.run([*command, session.database], input=script, text=True,
                            stdout=subprocess.PIPE, check=True).stdout
    return (int(re.search(r"actually processed: (\d+)", output)[1]),
            float(re.search(r"tps = ([\d.]+)", output)[1]))


def _read(pid, name):
    try:
        return (PROC / str(pid) / name).read_text()
    except (FileNotFoundError, ProcessLookupError):
        return ""


def _postmaster():
    return int((Path(os.environ["PGDATA"]) / "postmaster.pid").read_text().split()[0])


def _status_field(pid, name):
    match = re.search(rf"^{name}:\s*(\d+)", _read(pid, "status"), re.M)
    return int(match[1]) if match else 0


def _children():
    parent = _postmaster()
    return [int(entry) for entry in os.listdir(PROC)
            if entry.isdigit() and _status_field(entry, "PPid") == parent]


def workers():
    parent = _postmaster()
    return [int(entry) for entry in os.listdir(PROC)
            if entry.isdigit() and "retry_queue worker" in _read(entry, "cmdline")
            and _status_field(entry, "PPid") == parent]


def cpu_seconds():
    """CPU time used so far by all the server's processes, past and present."""
    parent = _postmaster()
    reaped = _read(parent, "stat").rpartition(")")[2].split()[13:15]
    living = [_read(pid, "schedstat").partition(" ")[0] or 0 for pid in [parent, *_children()]]
    return sum(map(int, reaped)) / os.sysconf("SC_CLK_TCK") + sum(map(int, living)) / 1e9


class MemoryWatch:
    """Samples the private memory, in MB, of the largest of some processes."""

    def __init__(self, find_pids=workers):
        self.samples = []
        self._find_pids = find_pids
        self._stop = threading.Event()
        self._thread = threading.Thread(target=self._watch)

    def __enter__(self):
        self._thread.start()
        return self

    def __exit__(self, *_):
        self._stop.set()
        self._thread.join()

    def _watch(self):
        stopped = False
        while not stopped:
            stopped = self._stop.wait(0.2)
            sizes = [_status_field(pid, "RssAnon") for pid in self._find_pids()]
            if any(sizes):
                self.samples.append(max(sizes) / 1024)

    @property
    def peak(self):
        return max(self.samples, default=None)


def describe(settings):
    model = re.search(r"^model name\s*: (.*)", (PROC / "cpuinfo").read_text(), re.M)
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30
    with closing(Session()) as session:
        version = session.value("SHOW server_version").split()[0]
    changed = ", ".join(f"{name} = {value}" for name, value in settings) or "default settings"
    return (f"{os.cpu_count()} cores ({model[1] if model else os.uname().machine}), "
            f"{memory:.0f} GB of memory, PostgreSQL {version}, {changed}")
