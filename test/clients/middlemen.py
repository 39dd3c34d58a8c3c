"""What can stand between a worker and the test's server: PgBouncer, or a faulty network.

Each listens on a Unix socket in the test's own directory, which "environment" names.
"""

import contextlib
import os
import re
import socket
import threading

from harness import eventually

SOCKET = ".s.PGSQL.5432"


class Pooler:
    """PgBouncer in transaction mode.  It takes its server connections in turn."""

    def __init__(self, case, size):
        settings = case.directory / "pgbouncer.ini"
        settings.write_text(
            f"""[databases]
{case.name} = host={os.environ["PGHOST"]} port={os.environ["PGPORT"]} user=postgres
[pgbouncer]
listen_port = 5432
unix_socket_dir = {case.directory}
auth_type = any
pool_mode = transaction
default_pool_size = {size}
server_round_robin = 1
server_reset_query_always = 1
"""
        )
        process = case.start(["pgbouncer", settings])
        eventually(lambda: "process up" in process.log, "PgBouncer to start")
        self.environment = {"PGHOST": str(case.directory), "PGPORT": "5432"}


class Network:
    """Passes bytes on, until it is told to go wrong."""

    def __init__(self, case):
        self.environment = {"PGHOST": str(case.directory), "PGPORT": "5432"}
        self.refused = 0
        self.replies_lost = 0
        self._down = False
        self._silent = False
        self._fatal_request = None
        self._sockets = []
        self._listener = socket.socket(socket.AF_UNIX)
        self._listener.bind(str(case.directory / SOCKET))
        self._listener.listen()
        case.stack.callback(self._close)
        threading.Thread(target=self._accept, daemon=True).start()

    def go_down(self):
        """Close every connection, and any new one."""
        self._down = True
        self._hang_up(*self._sockets)

    def go_silent(self):
        """Keep the connections, and deliver nothing."""
        self._silent = True

    def come_back(self):
        self._down = False

    def lose_reply_to(self, pattern):
        """The next request that matches arrives, and its connection closes at the reply."""
        self._fatal_request = re.compile(pattern.encode())

    def _accept(self):
        with contextlib.suppress(OSError):
            while True:
                client, _ = self._listener.accept()
                if self._down:
                    self.refused += 1
                    client.close()
                    continue
                server = socket.socket(socket.AF_UNIX)
                self._sockets += client, server
                server.connect(f"{os.environ['PGHOST']}/.s.PGSQL.{os.environ['PGPORT']}")
                doomed = threading.Event()
                for ends in ((client, server, doomed, True), (server, client, doomed, False)):
                    threading.Thread(target=self._carry, args=ends, daemon=True).start()

    def _carry(self, source, target, doomed, is_request):
        with contextlib.suppress(OSError):
            while (data := source.recv(1 << 16)) and not self._down:
                if is_request and (fatal := self._fatal_request) and fatal.search(data):
                    self._fatal_request = None
                    doomed.set()
                elif not is_request and doomed.is_set():
                    self.replies_lost += 1
                    break
                if not self._silent:
                    target.sendall(data)
        if not self._silent:
            self._hang_up(source, target)

    @staticmethod
    def _hang_up(*ends):
        for end in ends:
            with contextlib.suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)

    def _close(self):
        ends = (self._listener, *self._sockets)
        self._hang_up(*ends)
        for end in ends:
            end.close()
