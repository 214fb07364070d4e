"""One set's share of a ResourceContext."""

from dataclasses import dataclass
from typing import TypeAlias

from kubebus_schemas.collaset import CollaSet, ResourceContext
from kubebus_services.collaset.vocabulary import OWNER

Entries: TypeAlias = dict[int, dict[str, str]]


def context_name(collaset: CollaSet) -> str:
    return collaset.spec.scale_strategy.context or collaset.name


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
