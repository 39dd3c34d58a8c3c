"""The ledger's invariants, under seeded random events and a clock of the test's own."""

import itertools
import random

from harness import same
from retry_queue._job import Job
from retry_queue._ledger import MAX_AHEAD, MAX_WAIT_AHEAD, Lease, Ledger
from retry_queue._slots import MOST_SLOTS, Slots
from retry_queue._verdict import ACK, PUT_BACK

LEASE = 3.0
TIMEOUT = 8.0


class Simulation:
    def __init__(self, seed):
        self.chance = random.Random(seed)
        self.now = 0.0
        self.concurrency = self.chance.choice([1, 2, 10, None])
        self.limits = Slots(self.concurrency, {"q"})
        self.submitted, self.running, self.all, self.sent = [], [], [], {}
        self.ledger = Ledger(self.limits, LEASE, self.submitted.append, lambda: self.now)
        self.ids = itertools.count()

    def deliver(self, wanted):
        leases, max_attempts = [], self.chance.choice([1] + [20] * 9)
        for number in itertools.islice(self.ids, self.chance.choice([0, wanted, wanted])):
            row = ["q", number, str(number), 1, max_attempts, *[None] * 15, TIMEOUT]
            leases.append(Lease(Job(row, None), self.now + LEASE))
        self.all += leases
        self.ledger.received(leases)

    def wait(self):
        if self.ledger._room(0) and not self.ledger._batch:
            self.deliver(self.ledger.next_wait())

    def errand(self, failure_rate=0.2):
        ledger = self.ledger
        if not (ledger._batch or ledger._to_renew or ledger._alone):
            return
        errand = ledger.next_errand()
        leases = errand.batch + [errand.alone] * bool(errand.alone)
        failed = self.chance.random() < failure_rate
        if failed and self.chance.random() < 0.3:
            for lease in leases:
                ledger.put_off(lease)
        elif failed:
            ledger.resend(leases, alone=self.chance.random() < 0.5)
        else:
            extended = [lease for lease, verdict in errand.renewals if verdict.action == "extend"]
            ledger.extended(extended, self.now)
            for lease in leases:
                assert lease not in self.sent
                self.sent[lease] = lease.verdict
            ledger.settled(leases)
        if errand.wanted:
            self.deliver(0 if failed else errand.wanted)

    def start(self):
        if self.submitted:
            lease = self.submitted.pop(0)
            if self.ledger.begin(lease):
                assert self.now < lease.good_until and lease.verdict is None
                self.running.append(lease)
            else:
                self.ledger.finish(lease, PUT_BACK)

    def finish(self):
        if self.running:
            lease = self.running.pop(self.chance.randrange(len(self.running)))
            told = lease.job.aborted.is_set()
            self.ledger.finish(lease, ACK)
            assert not (told and lease.verdict is ACK)

    def pause(self):
        """Time passes, perhaps without a tick, as in a process that is frozen."""
        self.now += self.chance.choice([0.001] * 30 + [0.05] * 8 + [1.0, 4.0])
        if self.chance.random() < 0.8:
            self.ledger.tick()
            assert all(self.now - lease.since <= MAX_WAIT_AHEAD for lease in self.ledger._ahead)

    def abort(self):
        if self.running:
            self.ledger.lost(self.chance.choice(self.running), "aborted")

    def run(self):
        events = [self.wait, self.errand, self.start, self.finish, self.pause, self.abort]
        for event in self.chance.choices(events, [5, 8, 25, 20, 3, 0.3], k=1500):
            event()
            assert all(lease.job.max_attempts > 1 for lease in self.ledger._ahead)
            at_work = len(self.submitted) + len(self.running) - self.ledger.abandoned
            assert at_work <= (self.concurrency or MOST_SLOTS)
            assert len(self.ledger._ahead) <= MAX_AHEAD + (0 if self.concurrency else MOST_SLOTS)

        self.ledger.stop()
        started = sum(lease.started for lease in self.all)
        for _ in range(1000):
            self.start()
            self.finish()
            self.errand(failure_rate=0)
            self.now += 0.001
            self.ledger.tick()
        assert not self.ledger.busy and not self.ledger.receiving
        same(sum(lease.started for lease in self.all), started)
        for lease in self.all:
            if lease in self.sent:
                same(self.sent[lease] is PUT_BACK, not lease.started)
            else:
                assert lease.job.abort_reason is not None


def test_invariants(case):
    """every lease is settled once or lost, none starts late, and the concurrency holds"""
    actions = set()
    for seed in range(40):
        simulation = Simulation(seed)
        simulation.run()
        actions |= {verdict.action for verdict in simulation.sent.values()}
    assert actions >= {"ack", "put_back"}, actions


def test_slots(case):
    """only the queue that has earned them gets more slots, and never past a given number"""
    chance = random.Random(1)
    for concurrency in (None, 1, 40):
        slots, seen = Slots(concurrency, {"a", "b"}), set()
        for queue in chance.choices(["a", "b", "on threads"], k=50_000):
            if chance.random() < 1 / 20_000:
                slots.reset()
            elif chance.random() < 1 / 3000:
                slots.note_failure(queue)
            elif chance.random() < 1 / 500:
                slots.tick()
            else:
                slots.earn(queue)
            same(slots.most, max(slots.of("a"), slots.of("b")))
            same((slots.of("heavy"), slots.of("on threads")), (concurrency or 10,) * 2)
            seen.add(slots.of(queue))
        same((min(seen), max(seen)), (concurrency or 10, concurrency or 500))

        for _ in range(2):
            slots.earn("a")
            slots.tick()
        same(slots.of("b"), concurrency or 10)
