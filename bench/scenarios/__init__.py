"""The scenarios, a group to a module."""

import importlib

GROUPS = ("throughput", "latency", "old_snapshot", "shapes", "messaging", "stored", "footprint",
          "tenants", "workflows", "schedules")


def load_scenarios():
    for group in GROUPS:
        importlib.import_module(f"{__name__}.{group}")
