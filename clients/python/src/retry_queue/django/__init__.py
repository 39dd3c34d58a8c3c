"""A backend for django.tasks, and the command retry_queue_worker that runs its tasks."""

from ._backend import Backend
from ._running import JobContext, run_due

__all__ = ["Backend", "JobContext", "run_due"]
