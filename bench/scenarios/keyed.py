"""What a key or an ordering key costs a drain."""

from dataclasses import dataclass

from harness.run import Bar, Run, ratio, scenario
from systems.extension import RetryQueue

RATE = "jobs/s"


@dataclass
class Keying:
    name: str
    argument: str = ""  # of enqueue_batch
    key: str = ""       # of job n
    options: str = ""   # of the queue

    def statement(self) -> str:
        keys = f", {self.argument} => ARRAY(SELECT ({self.key})::text FROM unnest($2) n)"
        return f"SELECT retry_queue.enqueue_batch('q0', $1{keys if self.argument else ''})"


NO_KEY = Keying("no key")
KEY = Keying("a key each", "keys", "'order-' || n")
ONE_WORKER = Keying("no key, one worker", options="max_concurrency => 1")
ONE_KEY = Keying("one ordering key", "ordering_keys", "0")
KEYINGS = [
    NO_KEY, KEY, Keying("a random key each", "keys", "md5(n::text)"), ONE_WORKER, ONE_KEY,
    Keying("ten ordering keys, at random", "ordering_keys", "(hashint4(n) & 1023) % 10"),
]


@scenario("keyed", "Draining jobs with keys",
          Bar("jobs with a key: × without", ratio(KEY.name, NO_KEY.name, RATE),
              least=0.7, goal=0.9),
          Bar("one ordering key: × one worker with no key",
              ratio(ONE_KEY.name, ONE_WORKER.name, RATE), least=0.5, goal=0.8))
def keyed(run: Run) -> None:
    """A backlog of 300,000 quick jobs is drained."""
    def measure(keying: Keying) -> None:
        with RetryQueue.deployed(options=keying.options) as system:
            system.load(run.scaled(300_000), keying.statement())
            run.record(keying.name, RATE, system.drain())

    run.interleave(run.chosen(KEYINGS), measure)
