"""What "python -m retry_queue" and Django's worker command share."""

import argparse
import gc
import logging
import os
import sys
import threading
from collections.abc import Mapping
from typing import Any, NoReturn

import psycopg

from ._engine import WorkerStuck
from ._worker import Worker

# How long the interpreter may take to exit, once the worker has stopped.
EXIT_PATIENCE = 2.0


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--queue", action="append", metavar="NAME", help="run only this queue; may be repeated")
    add("--concurrency", type=int, metavar="N", help="jobs that run at once (10, or more if brief)")
    add("--lease", type=float, metavar="SECONDS", help="how long a dead worker holds a job (30)")
    add("--grace", type=float, metavar="SECONDS", help="how long jobs go on after SIGTERM (25)")


def log_to_stderr(level: int | str) -> None:
    """Show the worker's log, unless the application has arranged for it already."""
    logger = logging.getLogger("retry_queue")
    if not logger.hasHandlers():
        logging.basicConfig(format="%(asctime)s %(levelname)s %(name)s: %(message)s")
    if logger.level == logging.NOTSET:
        logger.setLevel(level)


def run(worker: Worker, options: Mapping[str, Any]) -> NoReturn:
    for name in ("concurrency", "lease", "grace"):
        if options[name] is not None:
            setattr(worker, name, options[name])

    status = 0
    try:
        worker.run(options["queue"])
    except (psycopg.Error, WorkerStuck, ValueError) as error:
        print(f"retry_queue: {_explain(error)}", file=sys.stderr)
        status = 1

    # At exit Python waits for the threads of executors, in which a handler may be stuck.
    sys.stdout.flush()
    last_resort = threading.Timer(EXIT_PATIENCE, os._exit, [status])
    last_resort.daemon = True
    last_resort.start()

    # Collecting the garbage of a process that is about to end takes longer than the stop did.
    gc.freeze()
    sys.exit(status)


def _explain(error: Exception) -> str:
    if not isinstance(error, psycopg.Error) or error.diag.message_primary is None:
        return str(error).strip()
    hint = error.diag.message_hint
    if error.sqlstate in ("3F000", "42883"):
        hint = "The database needs the extension retry_queue, at version 0.2.0 or later."
    return error.diag.message_primary + (f"\nHint: {hint}" if hint else "")
