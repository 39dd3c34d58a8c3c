"""Scenarios, their bars, and the figures that one run of a scenario collects.

A scenario is a function that fills a table: run.record(row, column, value) adds
a sample to a cell, and the cell's figure is the median of its samples.  Its
docstring describes the table in docs/performance.md.
"""

import inspect
import statistics
import sys
import time
import traceback
from collections.abc import Callable
from dataclasses import dataclass

SCENARIOS = {}


@dataclass
class Bar:
    """A claim about a table.  measure takes the table as {(row, column): figure}."""

    claim: str
    measure: Callable
    least: float = None
    most: float = None
    goal: float = None

    def judge(self, table):
        try:
            value = self.measure(table)
        except KeyError:
            value = None
        met = value is not None and (
            value >= self.least if self.most is None else value <= self.most)
        return {"claim": self.claim, "value": value, "met": met,
                "least": self.least, "most": self.most, "goal": self.goal}


def cell(row, column):
    return lambda table: table[row, column]


def ratio(row, other_row, column):
    return lambda table: table[row, column] / table[other_row, column]


@dataclass
class Scenario:
    name: str
    title: str
    function: Callable
    bars: tuple


def scenario(name, title, *bars):
    def register(function):
        SCENARIOS[name] = Scenario(name, title, function, bars)
        return function
    return register


class Run:
    def __init__(self, chosen, options, systems):
        self.scenario = chosen
        self.options = options
        self._systems = systems
        self.samples = {}
        self.series = {}
        self.notes = {}
        self.failures = []

    @property
    def tiny(self):
        """Such a run only shows that the scenarios work, perhaps on a busy machine."""
        return self.options.scale < 0.05

    def scaled(self, jobs, least=20):
        return max(least, round(jobs * self.options.scale))

    def seconds(self, seconds):
        return seconds * self.options.scale

    def chosen(self, items):
        return [item for item in items if self.options.only.search(item.name)]

    def systems(self, role):
        """The systems that take part in this kind of scenario."""
        systems = self.chosen(system for system in self._systems if role in system.roles)
        self.notes |= {system.name: inspect.getdoc(system) for system in systems}
        return systems

    def record(self, row, column, value):
        if value is not None:
            self.samples.setdefault((row, column), []).append(value)

    def table(self):
        return {place: statistics.median(values) for place, values in self.samples.items()}

    def rounds(self):
        return range(self.options.rounds)

    def interleave(self, items, measure, rounds=None):
        """Calls measure(item) for each item in each round, every other round backwards."""
        for number in range(rounds or self.options.rounds):
            for item in reversed(items) if number % 2 else items:
                self._attempt(getattr(item, "name", item), measure, item)

    def _attempt(self, name, function, argument):
        try:
            function(argument)
        except Exception as error:
            traceback.print_exc()
            self.failures.append(f"{name}: {str(error).strip()}")

    def perform(self):
        """Runs the scenario, and returns all that a report needs."""
        print(f"Running {self.scenario.name}...", file=sys.stderr)
        start = time.monotonic()
        self._attempt(self.scenario.name, self.scenario.function, self)
        table = self.table()
        return {
            "name": self.scenario.name,
            "place": list(SCENARIOS).index(self.scenario.name),
            "title": self.scenario.title,
            "about": inspect.getdoc(self.scenario.function),
            "scale": self.options.scale,
            "rounds": self.options.rounds,
            "only": self.options.only.pattern,
            "seconds": time.monotonic() - start,
            "cells": [{"row": row, "column": column, "figure": table[row, column],
                       "samples": values} for (row, column), values in self.samples.items()],
            "series": self.series,
            "notes": self.notes,
            "bars": [bar.judge(table) for bar in self.scenario.bars],
            "failures": self.failures,
        }
