"""A durable subscriber's position, and the rules by which its processes share it. No I/O.

The position is one message, which each process updates by compare-and-set. Objects are hashed into
shards, and a process hands out the events of its own shards in the order of the history.

An event counts as done from the moment at which it is handed out. Until it is acknowledged, the
process's entry names it. If the process fails or vanishes, the event is returned to its shard, and
its object is deferred: that object then has a position of its own, and the others go on.
"""

import copy
import hashlib
import secrets
from collections.abc import Sequence
from datetime import datetime
from typing import Annotated, Self

import msgspec
from msgspec import Meta

from kubebus.feed.history import Entry
from kubebus_schemas.core.objects import Struct
from kubebus_schemas.wire.subjects import is_well_formed

SHARDS = 16
LEASE_SECONDS = 6.0
MAX_TRIES = 5
MAX_FAILING = 50
"""So many failing objects mean an outage. They are then retried first, and none is set aside."""
MAX_SET_ASIDE = 50
"""Past this many, one that is set aside takes the place of its shard's oldest."""

_Count = Annotated[int, Meta(ge=0, le=2**62)]


def rank_of(subject: str) -> int:
    """A hash that gives an object its shard, and its place in a snapshot. It is never 0."""
    return int.from_bytes(hashlib.blake2b(subject.encode(), digest_size=6).digest()) + 1


class Cursor(Struct, omit_defaults=True):
    """Where one object's events go on."""

    subject: str
    """It is empty for a `Gap`."""
    sequence: _Count = 0
    listed: bool = False
    """If the history has no event from `sequence` on, its latest status is due."""
    tries: _Count = 0
    error: str = ""
    """How the last try failed."""

    def __post_init__(self) -> None:
        if self.subject and not is_well_formed(self.subject):
            raise ValueError("its subject is not that of an object")


class Shard(msgspec.Struct, rename="camel", omit_defaults=True):
    done: _Count
    """Every event through this sequence has been handed out, or is in `deferred`."""
    listed: int | None = None
    """While a snapshot is being handed out, the rank of the last object that was."""
    owner: str = ""
    crashed: bool = False
    """Its last owner vanished, perhaps because of one of the next events."""
    deferred: dict[str, Cursor] = {}
    set_aside: dict[str, Cursor] = {}


class Process(Struct, omit_defaults=True):
    heartbeat: int
    handling: Cursor | None = None
    slow: bool = False
    """Its event is taking long, so other processes get its shards."""


class Position(msgspec.Struct, rename="camel", omit_defaults=True):
    filters: list[str]
    history: Annotated[datetime, Meta(tz=True)]
    """The creation time of the stream that the sequences refer to."""
    epoch: str
    """It changes with each gap."""
    shards: Annotated[list[Shard], Meta(min_length=SHARDS, max_length=SHARDS)]
    gap: str = ""
    """The reason of a `Gap` that has to be acknowledged before any event is handed out."""
    processes: dict[str, Process] = {}
    returned: list[Cursor] = []
    """Only a shard's owner changes the shard, so others leave its unfinished events here."""
    renewed: Annotated[datetime, Meta(tz=True)] | None = None

    def __post_init__(self) -> None:
        for shard in self.shards:
            for subject, cursor in shard.deferred.items():
                if cursor.subject != subject or self.shard_of(subject) is not shard:
                    raise ValueError("a deferred object is in the wrong place")

    @classmethod
    def at(cls, filters: list[str], history: datetime, sequence: int, gap: str = "") -> Self:
        """With a `gap`, a snapshot comes before the events after `sequence`."""
        shards = [Shard(sequence, 0 if gap else None) for _ in range(SHARDS)]
        return cls(filters, history, secrets.token_hex(4), shards, gap)

    def restarted(self, history: datetime, sequence: int, gap: str) -> Self:
        """Shards keep their owners, which may hand out more before they learn of the gap."""
        new = self.at(self.filters, history, sequence, gap)
        for shard, old in zip(new.shards, self.shards, strict=True):
            shard.owner, shard.set_aside = old.owner, old.set_aside
        new.processes = {
            name: msgspec.structs.replace(each, handling=_after_gap(each.handling, sequence))
            for name, each in self.processes.items()
        }
        return new

    def shard_of(self, subject: str) -> Shard:
        return self.shards[rank_of(subject) % SHARDS]

    @property
    def retrying(self) -> list[Cursor]:
        deferred = (each for shard in self.shards for each in shard.deferred.values())
        return [each for each in (*deferred, *self.returned) if each.tries and each.subject]

    @property
    def set_aside(self) -> list[Cursor]:
        requeued = {each.subject for each in self.returned}
        found = (each for shard in self.shards for each in shard.set_aside.values())
        return [each for each in found if each.subject not in requeued]

    @property
    def is_failing(self) -> bool:
        return len(self.retrying) >= MAX_FAILING

    def requeue_set_aside(self) -> None:
        self.returned += [Cursor(each.subject, listed=True) for each in self.set_aside]


def _after_gap(handling: Cursor | None, sequence: int) -> Cursor | None:
    """An event from before a gap cannot be read again, so the object's status takes its place."""
    if handling is None:
        return None
    return msgspec.structs.replace(handling, sequence=sequence + 1, listed=True)


class Member:
    """One process's part in a position.

    To store its progress, write what `propose` returns, and pass that to `commit` once it is
    stored. Take nothing between the two.
    """

    def __init__(self, sets_aside: bool = True) -> None:
        self._sets_aside = sets_aside
        self.name = secrets.token_hex(6)
        self.position: Position | None = None
        self.owned: dict[int, Shard] = {}
        self.handling: Cursor | None = None
        self.resumes = False
        """Whether the last proposal goes on from the local progress, with no further shard."""
        self.inherited_crash = False
        """Whether the last proposal takes a shard from a process that vanished."""
        self._heartbeats: dict[str, tuple[int, float]] = {}

    def propose(self, stored: Position, now: float, *, slow: bool = False) -> Position:
        position = self._with_progress(stored)
        self._evict(position, now)
        heartbeat = position.processes.get(self.name, Process(0)).heartbeat + 1
        position.processes[self.name] = Process(heartbeat, self.handling, slow)
        self._rebalance(position)
        self._take_back(position)
        return position

    def propose_leaving(self, stored: Position, error: str) -> Position:
        """An event in progress is returned, and counts as failed if there is an `error`."""
        position = self._with_progress(stored)
        _remove(position, self.name, self.handling, error)
        return position

    def commit(self, position: Position) -> None:
        self.position, self.handling = position, position.processes[self.name].handling
        self.owned = {n: each for n, each in enumerate(position.shards) if each.owner == self.name}

    def forget_heartbeats(self) -> None:
        """Call it after an outage of the bus, in which no process could renew its lease."""
        self._heartbeats.clear()

    @property
    def is_waiting(self) -> bool:
        """Whether another process is about to change something that this one needs."""
        position = self.position
        return not position or bool(position.gap) or len(self.owned) < self._quota(position)

    def take_gap(self) -> str:
        assert self.position
        if 0 not in self.owned or self._is_handled_elsewhere(""):
            return ""
        self.handling = Cursor("")
        return self.position.gap

    def take(self, entry: Entry) -> bool:
        """Moves past the next entry of the snapshot or the history. Returns whether it is due."""
        rank = rank_of(entry.subject)
        shard, listed = self.owned.get(rank % SHARDS), not entry.sequence
        if not listed:
            is_new = shard is not None and entry.sequence > shard.done
            for each in self.owned.values():
                each.done = max(each.done, entry.sequence)
        elif is_new := shard is not None and shard.listed is not None and rank > shard.listed:
            assert shard
            shard.listed = rank
        if not (shard and is_new and is_well_formed(entry.subject)):
            return False
        if entry.subject in shard.deferred:
            return False
        cursor = Cursor(entry.subject, entry.sequence or shard.done + 1, listed)
        if self._is_handled_elsewhere(entry.subject):
            shard.deferred[entry.subject] = cursor
            return False
        self._begin(shard, cursor)
        return True

    def end_snapshot(self) -> None:
        for shard in self.owned.values():
            shard.listed = None

    def deferred(self) -> list[Cursor]:
        """Those that this process may go on with."""
        cursors = (each for shard in self.owned.values() for each in shard.deferred.values())
        return [each for each in cursors if not self._is_handled_elsewhere(each.subject)]

    def take_deferred(
        self, cursor: Cursor, events: Sequence[Entry], latest: Entry | None
    ) -> Entry | None:
        """`events` are the first two that the object has from the cursor on.

        `latest` is its status from before they were read.
        """
        assert self.position
        shard = self.position.shard_of(cursor.subject)
        del shard.deferred[cursor.subject]
        passed = [each for each in events if each.sequence <= shard.done]
        if passed:
            if passed[1:]:
                shard.deferred[cursor.subject] = Cursor(cursor.subject, passed[1].sequence)
            sequence = passed[0].sequence
            self._begin(shard, msgspec.structs.replace(cursor, sequence=sequence, listed=False))
            return passed[0]
        if latest and cursor.listed and not events:
            self._begin(shard, cursor)
            return latest
        return None

    def acknowledge(self) -> None:
        if self.position and self.handling and not (self.handling.subject or self.handling.listed):
            self.position.gap = ""
        self.handling = None

    def _begin(self, shard: Shard, cursor: Cursor) -> None:
        self.handling = cursor
        shard.set_aside.pop(cursor.subject, None)

    def _is_handled_elsewhere(self, subject: str) -> bool:
        assert self.position
        return any(
            each.handling and each.handling.subject == subject and name != self.name
            for name, each in self.position.processes.items()
        )

    def _with_progress(self, stored: Position) -> Position:
        position, local = copy.deepcopy(stored), self.position
        own = position.processes.get(self.name)
        self.resumes = self.inherited_crash = False
        if local is None or own is None:
            self.handling = None  # whoever evicted this process has returned its event
        elif local.epoch != position.epoch:
            at = next((each.done for each in position.shards if each.owner == self.name), None)
            # With no shard it can have taken nothing since its last write, which the gap adjusted.
            adjusted = own.handling if at is None else _after_gap(self.handling, at)
            self.handling = self.handling and adjusted
        else:
            position.gap = position.gap and local.gap
            # A later heartbeat is from a write whose reply was lost, and has this progress already.
            if own.heartbeat == local.processes[self.name].heartbeat:
                self.resumes = True
                for number, shard in self.owned.items():
                    position.shards[number] = copy.deepcopy(shard)
        return position

    def _evict(self, position: Position, now: float) -> None:
        earlier, self._heartbeats = self._heartbeats, {}
        for name, process in list(position.processes.items()):
            heartbeat, since = earlier.get(name, (-1, now))
            since = since if heartbeat == process.heartbeat else now
            self._heartbeats[name] = process.heartbeat, since
            if name != self.name and now - since > LEASE_SECONDS:
                for shard in position.shards:
                    shard.crashed |= shard.owner == name
                _remove(position, name, process.handling, "its process vanished")

    def _quota(self, position: Position) -> int:
        able = sorted(name for name, each in position.processes.items() if not each.slow)
        if not able:
            return sum(shard.owner == self.name for shard in position.shards)
        if self.name not in able:
            return 0
        return SHARDS // len(able) + (able.index(self.name) < SHARDS % len(able))

    def _rebalance(self, position: Position) -> None:
        quota = self._quota(position)
        own = [each for each in position.shards if each.owner == self.name]
        free = [each for each in position.shards if not each.owner]
        for shard in own[quota:]:
            shard.owner = ""
        for shard in free[: max(0, quota - len(own))]:
            self.resumes = False
            self.inherited_crash |= shard.crashed
            shard.owner, shard.crashed = self.name, False

    def _take_back(self, position: Position) -> None:
        sets_aside = self._sets_aside and not position.is_failing
        returned, position.returned = position.returned, []
        for cursor in returned:
            shard, subject = position.shard_of(cursor.subject), cursor.subject
            if shard.owner != self.name:
                position.returned.append(cursor)
            elif not cursor.sequence:
                shard.set_aside.pop(subject, None)
                shard.deferred.setdefault(subject, Cursor(subject, shard.done + 1, listed=True))
            elif sets_aside and cursor.tries >= MAX_TRIES:
                if shard.set_aside and len(position.set_aside) >= MAX_SET_ASIDE:
                    del shard.set_aside[next(iter(shard.set_aside))]
                shard.set_aside[subject] = cursor
            else:
                shard.deferred[subject] = cursor


def _remove(position: Position, name: str, handling: Cursor | None, error: str) -> None:
    position.processes.pop(name, None)
    for shard in position.shards:
        if shard.owner == name:
            shard.owner = ""
    if handling and handling.subject:
        failed = msgspec.structs.replace(handling, tries=handling.tries + 1, error=error)
        position.returned.append(failed if error else handling)
