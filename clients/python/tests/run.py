"""The tests that are Python's own.  Run them with test/suites/python."""

import logging
import sys

import calls
import ledger
import manual
import workers

import harness

logging.getLogger("retry_queue").addHandler(logging.NullHandler())
tests = harness.tests_of(manual, workers, calls, ledger)
sys.exit(harness.run(("Python", test, harness.Case) for test in tests))
