"""The state that the syncs of all Works on a member share."""

import asyncio
from collections.abc import Callable, Collection
from weakref import WeakValueDictionary

import kubebus as kb
from kubebus_services.membership.agent.manifests import Identity
from kubebus_services.membership.agent.ownership import Holder


class SharedState:
    def __init__(
        self, kube: kb.Kube, reserved: Collection[Identity], requeue: Callable[[Holder], None]
    ) -> None:
        self.kube = kube
        self.reserved = reserved
        """The agent's own objects, which no Work may hold."""
        self.requeue = requeue
        self.up_to_date: dict[Identity, tuple[str, str]] = {}
        """The resourceVersion at which an object last matched, and the hash of what it matched."""
        self.recreating: dict[Identity, int] = {}
        """The replica count of each workload that has been deleted and not yet created again."""
        self._locks = WeakValueDictionary[Identity, asyncio.Lock]()

    def lock(self, identity: Identity) -> asyncio.Lock:
        return self._locks.setdefault(identity, asyncio.Lock())
