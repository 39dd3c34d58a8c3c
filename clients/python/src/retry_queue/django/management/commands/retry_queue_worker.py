import logging
from argparse import ArgumentParser
from typing import Any

from django.core.exceptions import ImproperlyConfigured
from django.core.management.base import BaseCommand, CommandError
from django.tasks import DEFAULT_TASK_BACKEND_ALIAS

from .... import _command
from ..._running import find_backend, make_worker

_LEVELS = (logging.WARNING, logging.INFO, logging.DEBUG, logging.DEBUG)  # by --verbosity


class Command(BaseCommand):
    help = "Runs the tasks of a retry_queue backend until SIGTERM or SIGINT."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument(
            "--backend", default=DEFAULT_TASK_BACKEND_ALIAS, help="its name in the setting TASKS"
        )
        _command.add_arguments(parser)

    def handle(self, *args: Any, **options: Any) -> None:
        try:
            worker = make_worker(find_backend(options["backend"]), options["queue"])
        except ImproperlyConfigured as error:
            raise CommandError(error) from error
        _command.log_to_stderr(_LEVELS[options["verbosity"]])
        _command.run(worker, options)
