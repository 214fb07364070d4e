"""One set's share of a ResourceContext."""

from dataclasses import dataclass
from typing import TypeAlias

from kubebus_schemas.collaset import ORIGIN_ID, OWNER, SCALING_IN, CollaSet, ResourceContext
from kubebus_services.collaset.vocabulary import EXCLUDING, INCLUDING, PARTNER_ID, PIN

Entries: TypeAlias = dict[int, dict[str, str]]


def context_name(collaset: CollaSet) -> str:
    return collaset.spec.scale_strategy.context or collaset.name


def partners(entries: Entries) -> dict[int, int]:
    """For each ID whose pod is being replaced, the ID of its replacement."""
    ids = {str(id): id for id in entries}
    named = ((id, ids.get(data.get(PARTNER_ID, ""))) for id, data in entries.items())
    return {
        origin: partner
        for origin, partner in named
        if partner is not None and entries[partner].get(ORIGIN_ID) == str(origin)
    }


def replica_pins(entries: Entries) -> dict[int, set[str]]:
    """The IDs that count as replicas, with their pins. A pair counts once, and has both pins."""
    pins = {
        id: {data.get(PIN, "")}
        for id, data in entries.items()
        if not data.keys() & {SCALING_IN, EXCLUDING, INCLUDING}
    }
    for origin, partner in partners(entries).items():
        pins.get(origin, set()).update(pins.pop(partner, ()))
    return pins


@dataclass(frozen=True)
class Pool:
    context: ResourceContext | None
    own: Entries
    foreign: Entries

    @classmethod
    def of(cls, collaset: CollaSet, context: ResourceContext | None) -> "Pool":
        own: Entries = {}
        foreign: Entries = {}
        for entry in context.spec.contexts if context else ():
            (own if entry.data.get(OWNER) == collaset.name else foreign)[entry.id] = entry.data
        return cls(context, own, foreign)

    def editable(self) -> Entries:
        return {id: dict(data) for id, data in self.own.items()}
