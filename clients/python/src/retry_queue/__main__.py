"""python -m retry_queue MODULE: run the Worker that a module defines."""

import argparse
import importlib
import logging

from . import _command
from ._worker import Worker


def find_worker(target: str, parser: argparse.ArgumentParser) -> Worker:
    path, _, name = target.partition(":")
    path = path.removesuffix(".py").removeprefix("./").replace("/", ".")
    if not all(path.split(".")):
        parser.error(f"{target!r} is not a module; name it as you would in an import")
    try:
        module = importlib.import_module(path)
    except ModuleNotFoundError as error:
        # If the module itself imports one that is missing, the traceback says where.
        if not f"{path}.".startswith(f"{error.name}."):
            raise
        parser.error(f"there is no module {path!r} in this directory or on Python's path")

    workers = {
        value
        for key, value in vars(module).items()
        if isinstance(value, Worker) and name in ("", key)
    }
    if not workers:
        parser.error(f"{target!r} has no retry_queue.Worker")
    if len(workers) > 1:
        parser.error(f"{path!r} has several workers; choose one with {path}:NAME")
    return workers.pop()


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="python -m retry_queue",
        description="Runs a module's retry_queue.Worker until SIGTERM or SIGINT."
        " Options override the worker's own settings.",
    )
    parser.add_argument("module", metavar="MODULE", help="such as shop.tasks, or shop.tasks:worker")
    parser.add_argument("--database", metavar="URL", help="default: $DATABASE_URL, then $PGHOST...")
    _command.add_arguments(parser)
    parser.add_argument("--verbose", action="store_true", help="log the start and end of each job")
    options = parser.parse_args()

    worker = find_worker(options.module, parser)
    if options.database is not None:
        worker.database = options.database
    _command.log_to_stderr(logging.DEBUG if options.verbose else logging.INFO)
    _command.run(worker, vars(options))


if __name__ == "__main__":
    main()
