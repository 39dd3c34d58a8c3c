"""The scenarios, a group to a module."""

import importlib
import pkgutil

# These come first, in this order; any other module follows by its name.
FIRST = ("throughput", "latency", "old_snapshot", "shapes", "messaging", "stored", "footprint",
         "tenants", "workflows", "schedules")


def load_scenarios():
    for group in (*FIRST, *sorted(module.name for module in pkgutil.iter_modules(__path__))):
        importlib.import_module(f"{__name__}.{group}")
