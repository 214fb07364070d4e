"""Plans the Works to create, update and delete for a MultiClusterService. No I/O.

A provider's slices come from its report or, while it has none, from the slices already collected.
So an offline provider keeps its endpoints, and a consumer that joins meanwhile gets them too.

A member may have its own Service under the same name. So it exchanges slices only after it has
reported on the hub's Service, and not if it has reported a conflict.

There is a copy for each pair of a slice and a consumer, so the copies to write are planned only as
the reconciler asks for them. All else is linear in the clusters, the slices and the stored Works.
"""

from collections import Counter, defaultdict, deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Set
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import kubebus as kb
from kubebus_schemas.apis.karmada.cluster import NAMESPACE_PREFIX
from kubebus_schemas.apis.karmada.service import MultiClusterService, Slice, SliceReport
from kubebus_schemas.apis.karmada.work import CONFLICT_REASON, MISSING_PORT_REASON, Work
from kubebus_schemas.kinds import Service
from kubebus_services.multiclusterservice import works
from kubebus_services.multiclusterservice.clusters import SelectedClusters
from kubebus_services.multiclusterservice.works import Purpose, cluster_of, provider_of, purpose_of

SlicesByProvider = Mapping[str, Sequence[Slice]]
Skip = Callable[[str, str], bool]
"""Whether to leave out the copies from a provider to a consumer."""

MAX_SLICES = 1000
"""For one provider of one Service. With Kubernetes' defaults they hold 100,000 endpoints."""


@dataclass(frozen=True)
class ObservedState:
    """Everything that a plan is made from."""

    mcs: MultiClusterService
    service: Service | None
    clusters: SelectedClusters
    stored: Sequence[Work]
    reports: Mapping[str, SliceReport]
    """Each agent's last report, which may be out of date."""

    @cached_property
    def _applied_reasons(self) -> dict[str, str]:
        """The reason of each member's last Applied condition for the Service."""
        return {
            cluster_of(work): applied.reason
            for work in works.live(self.stored, Purpose.SERVICE)
            if (applied := works.last_applied(work))
        }

    @cached_property
    def excluded(self) -> frozenset[str]:
        """The clusters that must neither provide nor consume slices."""
        if self.service is None:
            return self.clusters.providers | self.clusters.consumers
        return frozenset(n for n, why in self._applied_reasons.items() if why == CONFLICT_REASON)

    @cached_property
    def syncing(self) -> frozenset[str]:
        """The clusters whose slices are kept up to date.

        A failed apply does not show whose Service the member has, so it starts and stops no sync.
        """
        started = works.clusters_with(self.stored, Purpose.COLLECTED_SLICE)
        started |= works.clusters_with(self.stored, Purpose.DISPATCHED_SLICE)
        compatible = {
            name
            for name, reason in self._applied_reasons.items()
            if reason in ("AppliedSuccessful", MISSING_PORT_REASON) or name in started
        }
        return (self.clusters.usable & compatible) - self.excluded

    @cached_property
    def providers(self) -> frozenset[str]:
        return self.clusters.providers - self.excluded

    @cached_property
    def oversized(self) -> frozenset[str]:
        """The providers whose reports are ignored, because they have too many slices."""
        return frozenset(n for n, report in self.reports.items() if len(report.slices) > MAX_SLICES)


class Change(NamedTuple):
    """A create if `stored` is None, a delete if `wanted` is None, and otherwise an update."""

    stored: Work | None
    wanted: Work | None

    @property
    def work(self) -> Work:
        work = self.wanted or self.stored
        assert work is not None
        return work


class Plan(NamedTuple):
    """The providers take turns in each sequence, so that one with many changes delays no other."""

    changes: Sequence[Change]
    """The changes of all Works but the copies."""
    copies: Callable[[Skip], Iterable[Change]]
    """Yields the copies to create, update or replace."""
    surplus_copies: Sequence[Change]
    slice_count: int


def plan_works(state: ObservedState) -> Plan:
    reported = _reported_slices(state)
    slices = _collected_slices(state, state.providers - reported.keys()) | reported
    stored = {work.key: work for work in state.stored}
    wanted = {work.key: work for work in _wanted_works(state, reported)}
    changes = [change for key in wanted if (change := _change(stored.get(key), wanted[key]))]
    copies = _Copies(state, slices, stored)
    deletes = [
        Change(work, None)
        for key, work in stored.items()
        if not (key in wanted or key in copies or work.deleting)
        and not _is_retained(work, state, reported)
    ]
    return _plan([*changes, *deletes], copies.changes, sum(map(len, slices.values())))


def plan_deletion(stored: Sequence[Work]) -> Plan:
    return _plan([Change(work, None) for work in stored if not work.deleting], lambda _: (), 0)


def _plan(
    changes: Sequence[Change], copies: Callable[[Skip], Iterable[Change]], slice_count: int
) -> Plan:
    def by_turns(*, of_copies: bool) -> list[Change]:
        by_provider = defaultdict(list)
        for each in changes:
            if (purpose_of(each.work) == Purpose.DISPATCHED_SLICE) == of_copies:
                by_provider[provider_of(each.work)].append(each)
        return list(_round_robin(by_provider.values()))

    return Plan(by_turns(of_copies=False), copies, by_turns(of_copies=True), slice_count)


def _round_robin(groups: Iterable[Iterable[Change]]) -> Iterator[Change]:
    waiting = deque(map(iter, groups))
    while waiting:
        group = waiting.popleft()
        if change := next(group, None):
            yield change
            waiting.append(group)


class _Copies:
    """The wanted copies: one of each slice for each consumer other than its provider."""

    def __init__(
        self, state: ObservedState, slices: SlicesByProvider, stored: Mapping[kb.Key, Work]
    ) -> None:
        self._stored = stored
        self._consumers = dict.fromkeys(sorted(state.clusters.consumers & state.syncing))
        self._by_provider = defaultdict[str, list[Work]](list)
        self._providers: dict[str, str] = {}
        for provider, slice, name in _named_copies(slices):
            work = works.dispatched_slice(state.mcs, provider, slice, name)
            self._by_provider[provider].append(work)
            self._providers[work.name] = provider
        self._last_written = defaultdict[str, dict[str, int]](dict)
        for key, work in stored.items():
            if key in self:
                versions, consumer = self._last_written[self._providers[key.name]], cluster_of(work)
                version = int(work.metadata.resource_version or 0)
                versions[consumer] = max(version, versions.get(consumer, 0))

    def __contains__(self, key: kb.Key) -> bool:
        consumer = key.namespace.removeprefix(NAMESPACE_PREFIX)
        is_consumer = consumer != key.namespace and consumer in self._consumers
        return is_consumer and self._providers.get(key.name, consumer) != consumer

    def changes(self, skip: Skip) -> Iterator[Change]:
        return _round_robin(self._changes_of(provider, skip) for provider in self._by_provider)

    def _longest_waiting_first(self, provider: str) -> Iterator[str]:
        """In a fixed order, endpoints that keep changing would never reach the last consumers."""
        versions = self._last_written[provider]
        yield from (consumer for consumer in self._consumers if consumer not in versions)
        yield from sorted(versions, key=lambda consumer: (versions[consumer], consumer))

    def _changes_of(self, provider: str, skip: Skip) -> Iterator[Change]:
        for consumer in self._longest_waiting_first(provider):
            for copy in self._by_provider[provider]:
                if consumer == provider or skip(provider, consumer):
                    break
                wanted = works.for_cluster(copy, consumer)
                if change := _change(self._stored.get(wanted.key), wanted):
                    yield change


def _reported_slices(state: ObservedState) -> dict[str, Sequence[Slice]]:
    """A report counts only if a syncing provider sent it for the current collection order."""
    orders = works.live(state.stored, Purpose.COLLECTION_ORDER)
    uids = {cluster_of(order): order.metadata.uid for order in orders}
    senders = (state.clusters.providers & state.syncing) - state.oversized
    return {
        sender: report.slices
        for sender, report in state.reports.items()
        if sender in senders and uids.get(sender) in report.orders
    }


def _collected_slices(state: ObservedState, providers: Set[str]) -> dict[str, Sequence[Slice]]:
    slices: dict[str, list[Slice]] = {provider: [] for provider in providers}
    for work in works.live(state.stored, Purpose.COLLECTED_SLICE):
        if cluster_of(work) in providers:
            slices[cluster_of(work)].append(works.slice_of(work))
    return dict(slices)


def _wanted_works(state: ObservedState, reported: SlicesByProvider) -> Iterator[Work]:
    """All but the copies."""
    mcs, clusters = state.mcs, state.clusters
    for cluster in sorted(clusters.usable):
        if state.service:
            yield works.service_work(mcs, cluster, state.service)
        if cluster in clusters.providers:
            yield works.collection_order(mcs, cluster)
        for slice in reported.get(cluster, ()):
            yield works.collected_slice(mcs, cluster, slice)


def _named_copies(slices: SlicesByProvider) -> Iterator[tuple[str, Slice, str]]:
    """Names each copy `<provider>-<slice>`, with a digest if that is too long or not unique."""
    distinct = {(p, slice.name): slice for p in sorted(slices) for slice in slices[p]}
    copies = [(p, slice, f"{p}-{name}") for (p, name), slice in distinct.items()]
    uses = Counter(name for _, _, name in copies)
    for provider, slice, name in copies:
        fits = uses[name] == 1 and len(name) <= works.MAX_NAME_LENGTH
        yield provider, slice, name if fits else works.with_digest(name, provider)


def _is_retained(work: Work, state: ObservedState, reported: SlicesByProvider) -> bool:
    """Whether a Work that is not in the plan is kept, because too little is known to delete it."""
    clusters, cluster = state.clusters, cluster_of(work)
    match purpose_of(work):
        case Purpose.SERVICE:
            # If the hub's Service is gone, the garbage collector deletes this Work.
            paused = cluster not in clusters.usable or state.service is None
            return (cluster in clusters.providers or cluster in clusters.consumers) and paused
        case Purpose.COLLECTION_ORDER:
            return cluster in clusters.providers and cluster not in clusters.usable
        case Purpose.COLLECTED_SLICE:
            return cluster in state.providers and cluster not in reported
        case Purpose.DISPATCHED_SLICE:
            paused = not (cluster in state.syncing or cluster in state.excluded)
            return cluster in clusters.consumers and paused and provider_of(work) in state.providers
    return False


def _change(stored: Work | None, wanted: Work) -> Change | None:
    if stored is None:
        return Change(None, wanted)
    if stored.deleting:
        return None  # it is recreated by the reconcile that its removal triggers
    if not wanted.spec.suspend_dispatching and _immutables(stored) != _immutables(wanted):
        return Change(stored, None)
    return None if is_up_to_date(stored, wanted) else Change(stored, wanted)


def is_up_to_date(stored: Work, wanted: Work) -> bool:
    return (
        stored.spec == wanted.spec
        and wanted.labels.items() <= stored.labels.items()
        and wanted.metadata.annotations.items() <= stored.metadata.annotations.items()
        and set(wanted.metadata.finalizers) <= set(stored.metadata.finalizers)
    )


def _immutables(work: Work) -> list[tuple[object, bool]]:
    """What a member cannot update: a slice's address type, and whether a Service is headless."""
    return [(each.get("addressType"), _is_headless(each)) for each in work.spec.workload.manifests]


def _is_headless(manifest: kb.Json) -> bool:
    spec = manifest.get("spec")
    return isinstance(spec, dict) and spec.get("clusterIP") == "None"
