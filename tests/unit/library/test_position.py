"""Processes that share a durable position, under seeded crashes, lost replies and bad events."""

import itertools
import random
from collections import Counter, defaultdict

import msgspec
import pytest

from kubebus.feed.history import Entry
from kubebus.feed.position import (
    LEASE_SECONDS,
    MAX_FAILING,
    MAX_SET_ASIDE,
    MAX_TRIES,
    SHARDS,
    Member,
    Position,
    rank_of,
)
from kubebus.runtime.clock import now


class Group:
    """It takes the place of `DurableSubscriber`'s I/O, and checks what each process hands out."""

    def __init__(self, listed, subjects, poison=lambda entry: False):
        self.history = [Entry(n, subject, b"") for n, subject in enumerate(subjects, 1)]
        unchanged = (Entry(0, each, b"") for each in listed if each not in subjects)
        self.snapshot = sorted(unchanged, key=lambda each: rank_of(each.subject))
        self.position = Position.at([">"], now(), 0, "first run")
        self.poison, self.time = poison, 0.0
        self.queues, self.held, self.unsaved = {}, {}, set()
        self.handled, self.tries, self.gaps = defaultdict(list), Counter(), 0

    def store(self, position):
        self.position = msgspec.json.decode(msgspec.json.encode(position), type=Position)

    def join(self):
        self.queues[member := Member()] = None
        self.save(member)

    def save(self, member, slow=False, lose_reply=False):
        proposed = member.propose(self.position, self.time, slow=slow and member in self.held)
        self.store(proposed)
        if lose_reply:
            self.unsaved.add(member)
            return
        self.unsaved.discard(member)
        member.commit(proposed)
        if not member.resumes:
            after = min((each.done for each in member.owned.values()), default=0)
            self.queues[member] = iter([*self.snapshot, None, *self.history[after:]])

    def take(self, member):
        if member in self.held or member in self.unsaved:
            return
        if member.position.gap:
            if member.take_gap():
                self.held[member] = None
            return
        deferred = sorted(member.deferred(), key=lambda each: each.tries)
        entry = None
        if not (deferred and (member.position.is_failing or not deferred[0].tries)):
            entry = self.next_in_queue(member)
        if entry is None and deferred:
            cursor = deferred[0]
            events = [e for e in self.history[cursor.sequence - 1 :] if e.subject == cursor.subject]
            entry = member.take_deferred(cursor, events[:2], Entry(0, cursor.subject, b""))
        if entry:
            assert self.gaps, "an event came before the gap was acknowledged"
            assert entry.subject not in {each.subject for each in self.held.values() if each}
            self.held[member] = entry

    def next_in_queue(self, member):
        for entry in self.queues[member]:
            if entry is None:
                member.end_snapshot()
            elif member.take(entry):
                return entry
        return None

    def finish(self, member):
        if member not in self.held:
            return
        if (entry := self.held[member]) and self.poison(entry):
            self.tries[entry] += 1
            self.leave(member, "ValueError")
            self.join()
            return
        if self.held.pop(member):
            self.handled[entry.subject].append(entry.sequence)
        else:
            self.gaps += 1
        member.acknowledge()

    def leave(self, member, error=""):
        self.store(member.propose_leaving(self.position, error))
        self.vanish(member)

    def vanish(self, member):
        del self.queues[member]
        self.held.pop(member, None)

    def pass_a_lease(self):
        for _ in range(3):
            self.time += LEASE_SECONDS * 0.6
            for member in self.queues:
                self.save(member)

    def run(self, rounds):
        for _ in range(rounds):
            for member in list(self.queues):
                self.save(member)
                self.finish(member)
                if member in self.queues:
                    self.take(member)


@pytest.mark.parametrize("crashes", [False, True])
@pytest.mark.parametrize("seed", range(15))
def test_every_event_is_handled_in_order_and_twice_only_after_a_crash(seed, crashes):
    chance = random.Random(seed)
    subjects = [f"g.p.ns.n{chance.randrange(12)}" for _ in range(60)]
    listed = [f"g.p.ns.n{number}" for number in range(8, 20)]
    group = Group(
        listed, subjects, lambda entry: entry.sequence == 7 or entry.subject == listed[-1]
    )
    for _ in range(400):
        if len(group.queues) < chance.randint(1, 4):
            group.join()
        member, roll = chance.choice(list(group.queues)), chance.random()
        if roll < 0.02:
            group.leave(member)
        elif roll < 0.03 and crashes:
            group.vanish(member)
            group.pass_a_lease()
        elif roll < 0.35:
            group.save(member, slow=chance.random() < 0.3, lose_reply=chance.random() < 0.2)
        else:
            chance.choice([group.take, group.finish])(member)
    group.join()
    group.pass_a_lease()
    group.run(60)

    expected = defaultdict(list)
    for entry in itertools.filterfalse(group.poison, [*group.snapshot, *group.history]):
        expected[entry.subject].append(entry.sequence)
    if crashes:
        for subject, sequences in expected.items():
            handled = group.handled[subject]
            assert list(dict.fromkeys(handled)) == sequences
            assert handled[-1] == sequences[-1]
    else:
        assert (group.handled, group.gaps) == (expected, 1)
        assert list(group.tries.values()) == [MAX_TRIES] * 2
    assert listed[-1] in [each.subject for each in group.position.set_aside]


def test_an_outage_of_the_handler_sets_nothing_aside_and_loses_nothing():
    subjects = [f"g.p.ns.n{number}" for number in range(MAX_FAILING + 30)]
    group = Group([], subjects, lambda entry: True)
    group.join()
    group.run(MAX_FAILING * MAX_TRIES * 3)
    assert (group.position.set_aside, len(group.position.retrying)) == ([], MAX_FAILING)
    group.poison = lambda entry: False
    group.run(len(subjects) + 2)
    assert group.handled.keys() == set(subjects)


def test_bad_events_that_add_up_over_time_stop_nothing_and_stay_bounded():
    group = Group([], [], lambda entry: "bad" in entry.subject)
    group.join()
    for subject in [*(f"g.p.ns.bad{n}" for n in range(90)), "g.p.ns.a:b", "g.p.ns.good"]:
        group.history.append(Entry(len(group.history) + 1, subject, b""))
        group.leave(*group.queues)
        group.join()
        group.run(MAX_TRIES * 2 + 3)
    assert (list(group.handled), set(group.tries.values())) == (["g.p.ns.good"], {MAX_TRIES})
    assert MAX_SET_ASIDE <= len(group.position.set_aside) <= MAX_SET_ASIDE + SHARDS
