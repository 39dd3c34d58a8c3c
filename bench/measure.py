"""Runs scenarios on the cluster that bench/run has started, and prints their figures."""

import argparse
import json
import math
import os
import re
import sys
from pathlib import Path

from harness import database, markdown, server
from harness.run import SCENARIOS, Run
from scenarios import load_scenarios
from systems import find_systems


def positive(kind):
    def number(text):
        if not 0 < kind(text) < math.inf:
            raise ValueError(text)
        return kind(text)
    number.__name__ = f"positive {kind.__name__}"
    return number


def pattern(text):
    try:
        return re.compile(text)
    except re.error as error:
        raise argparse.ArgumentTypeError(error) from None


def setting(text):
    name, value = text.split("=", 1)
    return name.strip(), value.strip()


def parse_arguments():
    parser = argparse.ArgumentParser(
        prog="bench/run", formatter_class=argparse.RawDescriptionHelpFormatter,
        epilog="scenarios:\n" + "\n".join(f"  {s.name:<14}{s.title}" for s in SCENARIOS.values()))
    parser.add_argument("scenarios", nargs="*", metavar="SCENARIO", help="default: all")
    parser.add_argument("--rounds", type=positive(int), default=3, metavar="N",
                        help="how many times each figure is measured (3)")
    parser.add_argument("--scale", type=positive(float), default=1.0, metavar="X",
                        help="multiplies numbers of jobs and durations (1)")
    parser.add_argument("--only", type=pattern, default="", metavar="REGEX",
                        help="just the systems or shapes whose names match")
    parser.add_argument("--skip", action="append", default=[], metavar="SCENARIO",
                        help="leave this scenario out")
    parser.add_argument("--peers", type=Path, metavar="DIR",
                        help="absolute path of a directory with more peers, as *.py")
    parser.add_argument("--set", type=setting, action="append", default=[], dest="settings",
                        metavar="NAME=VALUE", help="a server setting")
    parser.add_argument("--results-fd", type=int, help=argparse.SUPPRESS)
    options = parser.parse_args()

    for name in options.scenarios + options.skip:
        if name not in SCENARIOS:
            parser.error(f'no scenario "{name}"; there are: {" ".join(SCENARIOS)}')
    if options.peers and not any(options.peers.glob("*.py")):
        parser.error(f'no *.py file can be read in "{options.peers}"')
    return options


def main():
    load_scenarios()
    options = parse_arguments()
    if options.settings:
        server.restart(options.settings)
    systems = find_systems(options.peers)
    machine = server.describe(options.settings)

    failed = False
    for name in options.scenarios or SCENARIOS:
        if name in options.skip:
            continue
        result = Run(SCENARIOS[name], options, systems).perform() | {"machine": machine}
        database.drop_scratch_databases()
        print(markdown.summary(result), flush=True)
        if options.results_fd:
            os.write(options.results_fd, json.dumps(result).encode() + b"\n")
        failed = failed or bool(result["failures"])
    return failed


if __name__ == "__main__":
    sys.exit(main())
