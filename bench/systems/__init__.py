"""The queues that are measured."""

import runpy
import sys

from .base import System
from .extension import RetryQueue, RetryQueueBatches, RetryQueuePull
from .in_database import (
    HandlerAlone,
    PgQ,
    PgQBatches,
    PlainInsert,
    SetInsertAlone,
    SkipLocked,
    SkipLockedBatches,
)
from .in_node import GraphileWorker, PgBoss

BUILT_IN = [RetryQueue, RetryQueueBatches, RetryQueuePull, PgQ, PgQBatches, SkipLocked,
            SkipLockedBatches, GraphileWorker, PgBoss]
LIMITS = [HandlerAlone, SetInsertAlone, PlainInsert]

__all__ = ["System", "find_systems"]


def find_systems(directory):
    """Each *.py file in the directory lists more subclasses of System in PEERS."""
    extra = [peer for path in (sorted(directory.glob("*.py")) if directory else [])
             for peer in runpy.run_path(str(path))["PEERS"]]
    systems = []
    for system in BUILT_IN + extra + LIMITS:
        if system.available():
            systems.append(system)
        else:
            print(f"Leaving out {system.name}, which is not installed.", file=sys.stderr)
    return systems
