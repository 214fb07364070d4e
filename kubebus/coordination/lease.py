"""Runs one replica's lease on NATS: it takes a share of the shards, and later hands it over.

The rules are in `lease_state`, `shards` and `standby`. This module applies them, and tells the
lease's holder when it has to start or stop work.
"""

import asyncio
import contextlib
import logging
import secrets
import socket
import time
from collections.abc import Callable, Iterable
from typing import Protocol

from kubebus.bus.connection import Bus
from kubebus.bus.errors import BusError
from kubebus.coordination.assignment import Assignment, assign_evenly
from kubebus.coordination.heartbeat import LeaseRenewer, Requirements
from kubebus.coordination.lease_state import LeaseMachine, LeaseSnapshot, LeaseState
from kubebus.coordination.presence import Presence
from kubebus.coordination.standby import Standby
from kubebus.runtime.clock import tick
from kubebus.runtime.errors import KubebusError
from kubebus.runtime.tasks import alongside, wait_up_to
from kubebus.telemetry.health import Health
from kubebus_schemas.core.objects import Key
from kubebus_schemas.wire.presence import Activity, ReplicaPhase, Retained

log = logging.getLogger(__name__)

_START_UP_SECONDS = 10.0
_LATE_RENEWAL_SECONDS = 0.5
_ANNOUNCE_SECONDS = 3.0


class NotHolder(KubebusError):
    """This replica may have lost the shard, so it must not write."""


def surplus_warning(service: str, replicas: int, shards: int) -> str:
    return (
        f"{service} has {replicas} replicas but only {shards} shards, so {replicas - shards} "
        f"can only stand by; more than {shards} add no speed"
    )


class Holder(Protocol):
    """Whatever does the work that a lease permits."""

    def lease_changed(self) -> None:
        """Called when `owned`, `active` or `valid` changes. It must stop work that is not held."""

    def busy(self, shard: int) -> bool:
        """Whether work is running in the shard, so that its handover should wait."""

    def activity(self) -> Activity:
        """Returns what to publish in the next heartbeat."""


class Lease:
    def __init__(
        self,
        bus: Bus,
        service: str,
        holder: Holder,
        shards: int,
        *,
        requirements: Requirements | None = None,
        observe_all: bool = False,
        assignment: Assignment = assign_evenly,
        unfinished: Callable[[], Iterable[tuple[str, Key]]] = tuple,
    ) -> None:
        """With `observe_all`, it also sees and evicts the replicas of other services.

        `unfinished` gives the resource and key of each object whose work has outlasted its shard.
        """
        self._unfinished = unfinished
        self._service = service
        self._holder = holder
        self._shard_count = shards
        self._assignment = assignment
        self._settings = settings = bus.settings
        self._machine = LeaseMachine(_new_name, settings.lease_seconds, settings.drain_seconds)
        self._wake = asyncio.Event()
        self._presence = Presence(bus, service, shards, observe_all=observe_all)
        self._reflector = self._presence.reflector
        self.peers = self._presence.peers
        self.peers.observer = self.replica
        self.peers.on_change.append(self._wake.set)
        self._renewer = LeaseRenewer(
            bus,
            service,
            self._machine,
            shards=shards,
            requirements=requirements or Requirements(),
            activity=holder.activity,
            on_change=self._after_heartbeat,
        )
        self._notified: LeaseSnapshot | None = None
        self._notified_retained: tuple[Retained, ...] = ()
        self._surplus_replicas = 0
        self._standby = Standby()
        self._awaited_expiry = 0.0

    @property
    def replica(self) -> str:
        """The replica's name. It changes after an eviction."""
        return self._machine.replica

    @property
    def owned(self) -> frozenset[int]:
        """The replica's shards. It may work in them only while the lease is `valid`."""
        return self._machine.shards.owned

    @property
    def active(self) -> frozenset[int]:
        """The owned shards that are not draining, so new work may start in them."""
        return self._machine.shards.active

    @property
    def valid(self) -> bool:
        """Whether the lease is held, so that no peer can have taken this replica's shards."""
        return self._machine.state(self._now()) is LeaseState.HELD

    def _now(self) -> float:
        """Returns the time, after giving a lease that has just expired one chance of renewal.

        The renewer's thread may only have been kept from running, as by a C function that held the
        GIL. Blocking lets it run, and is safe because no reconcile runs meanwhile. Without this,
        the reconcile that caused the expiry would be cancelled, and then cause another.
        """
        machine = self._machine
        expired = machine.state(time.monotonic()) is LeaseState.EXPIRED
        if expired and self._awaited_expiry != machine.expires_at:
            self._awaited_expiry = machine.expires_at
            with contextlib.suppress(TimeoutError):
                self._renewer.renew_now().result(_LATE_RENEWAL_SECONDS)
        return time.monotonic()

    def gauges(self) -> tuple[int, Activity]:
        """Returns the number of shards held and the replica's activity, for its metrics."""
        return len(self.owned) if self._seems_held() else 0, self._holder.activity()

    def _seems_held(self) -> bool:
        """Unlike `valid`, it never blocks for a late renewal."""
        return self._machine.state(time.monotonic()) is LeaseState.HELD

    def holds(self, shard: int) -> bool:
        return self._machine.may_write(shard, self.replica, self._now())

    def retainer(self, resource: str, key: Key) -> str:
        """Returns the other replica that still works on the object, or "" if none does."""
        for each in self._presence.retained():
            if (each.resource, each.key) == (resource, key) and each.replica != self.replica:
                return each.replica
        return ""

    def rebalance_soon(self) -> None:
        self._wake.set()

    def guard(self, shard: int) -> Callable[[], None]:
        """Returns a check to call just before each write. It raises `NotHolder` if that is unsafe.

        After an eviction it always raises, even if the replica gets the shard again.
        """
        replica = self.replica

        def check() -> None:
            if not self._machine.may_write(shard, replica, self._now()):
                raise NotHolder(f"this replica of {self._service} no longer holds shard {shard}")

        return check

    def unjoined(self) -> list[str]:
        if self._seems_held() and self.peers.has_synced:
            return []
        return [str(self._reflector.last_error or "joining the service's other replicas")]

    def unready(self) -> list[str]:
        if reasons := self.unjoined():
            return reasons
        if self._standby.standing_by:
            return [self._standby_reason()]
        return [] if self._presence.has_table else ["waiting to take shards"]

    async def run(self, health: Health, stopping: asyncio.Event) -> None:
        """Holds a share of the shards until `stopping` is set, then drains and releases them."""
        self._update_standby(health.obstacle())
        async with alongside(self._renewer.run(health), self._reflector.run()):
            async with alongside(self._keep_balanced(health), self._watch_for_expiry()):
                async with alongside(self._watch_obstacles(health)):
                    await stopping.wait()
                self._wake.set()
                await self._announce(ReplicaPhase.LEAVING)
                deadline = time.monotonic() + self._settings.drain_seconds + 0.5
                while self.owned and self.valid and time.monotonic() < deadline:
                    await asyncio.sleep(0.01)
                await self._until_finished()
            self._machine.shards.drop_all()
            self._notify_holder()
            await self._until_finished()
            await self._announce(ReplicaPhase.GONE)

    async def _until_finished(self) -> None:
        """Keeps the heartbeat going, since peers ignore what a replica that is gone retains."""
        while list(self._unfinished()):
            await asyncio.sleep(0.01)

    async def _announce(self, phase: ReplicaPhase) -> None:
        self._machine.phase, self._machine.obstacle = phase, ""
        await asyncio.wait(
            [asyncio.wrap_future(self._renewer.renew_now())], timeout=_ANNOUNCE_SECONDS
        )

    async def _watch_obstacles(self, health: Health) -> None:
        while True:
            before = self._machine.phase
            self._update_standby(health.obstacle())
            if self._machine.phase is not before:
                self._renewer.renew_now()
            if self._standby.seconds(self.peers.bus_time) > _START_UP_SECONDS:
                health.problem("standby", self._standby_reason())
            else:
                health.resolved("standby")
            await tick(0.05 if self._standby.standing_by else 0.5)

    def _standby_reason(self) -> str:
        return f"leaving the shards to other replicas: {self._machine.obstacle}"

    def _update_standby(self, obstacle: str) -> None:
        others = [h for h in self.peers.replicas(self._service) if h.replica != self.replica]
        known = others if self.peers.has_synced else None
        self._standby.update(obstacle, known, bool(self.owned), self.peers.bus_time)
        self._machine.obstacle = obstacle
        standing_by = self._standby.standing_by
        self._machine.phase = ReplicaPhase.LEAVING if standing_by else ReplicaPhase.RUNNING

    def _after_heartbeat(self) -> None:
        if self._machine.state(time.monotonic()) is LeaseState.EVICTED:
            log.warning("replica %s was evicted or the bus was wiped; rejoining", self.replica)
            self._machine.rejoin(self.peers.bus_time)
            self._renewer.renew_now()
            self.peers.observer = self.replica
            self._notify_holder()
            self._reflector.relist()  # NATS does not tell consumers of a purge
            self._wake.set()
        # If nothing has changed, rebalancing wakes when the heartbeat comes back from the stream.
        if self._notified != self._machine.snapshot(time.monotonic()):
            self._wake.set()

    async def _watch_for_expiry(self) -> None:
        """Wakes when the lease would expire, so that the holder hears of its loss at once."""
        while True:
            self._notify_holder()
            await asyncio.sleep(max(self._machine.expires_at - time.monotonic(), 0.2))

    def _notify_holder(self) -> None:
        """Tells the holder of any change. This is how a lost lease stops running reconciles."""
        before, snapshot = self._notified, self._machine.snapshot(self._now())
        retained = self._presence.retained()
        if snapshot == before and retained == self._notified_retained:
            return
        if snapshot.owned != (before.owned if before else frozenset()):
            count = len(snapshot.owned)
            log.info("replica %s holds %d of %d shards", self.replica, count, self._shard_count)
        self._notified, self._notified_retained = snapshot, retained
        self._holder.lease_changed()

    async def _keep_balanced(self, health: Health) -> None:
        while True:
            health.mark_alive("shards")
            self._wake.clear()
            self._notify_holder()
            # Our own heartbeat in `peers` proves that it is a copy of the stream that we joined.
            sees_itself = self._renewer.subject in self.peers.by_subject
            if self.valid and self.peers.has_synced and sees_itself:
                with contextlib.suppress(BusError):
                    await self._presence.evict_silent_peers()
                    await self._rebalance()
                    await self._presence.delete_old_messages()
            await wait_up_to(self._wake, 0.02 if self.owned != self.active else 2.0)

    async def _rebalance(self) -> None:
        """Moves this replica's shards one step towards its assignment."""
        if not self.valid or not await self._presence.repair_table():
            return
        shards = self._machine.shards
        owners, sequence = self._presence.current_owners()
        if not shards.may_claim(bool(sequence), self.peers.bus_time):
            alone = len(self.peers.replicas(self._service)) == 1
            if alone and await self._presence.is_older_than_a_lease():
                shards.skip_claim_delay()
                self._wake.set()
            return
        shards.apply_table(owners, sequence, self._assigned_shards(owners), time.monotonic())
        self._notify_holder()
        proposed = shards.next_table(self._holder.busy, time.monotonic())
        self._notify_holder()
        listed = self._presence.retained()
        others = [each for each in listed if each.replica != self.replica]
        own = [Retained(resource, key, self.replica) for resource, key in self._unfinished()]
        retained = tuple(sorted([*others, *own]))
        if proposed is not None or retained != listed:
            await self._presence.store_table(proposed or tuple(owners), retained, sequence)
            self._wake.set()

    def _assigned_shards(self, owners: list[str]) -> frozenset[int]:
        if self._machine.phase is not ReplicaPhase.RUNNING:
            return frozenset()
        heartbeats = self.peers.replicas(self._service)
        running = [each.replica for each in heartbeats if each.state is ReplicaPhase.RUNNING]
        surplus = len(running) - self._shard_count if self._shard_count > 1 else 0
        if surplus > 0 and surplus != self._surplus_replicas:
            log.warning("%s", surplus_warning(self._service, len(running), self._shard_count))
        self._surplus_replicas = surplus
        return frozenset(self._assignment(owners, heartbeats).get(self.replica, ()))


def _new_name() -> str:
    return f"{socket.gethostname()[:63]}-{secrets.token_hex(3)}"
