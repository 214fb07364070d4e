"""`collaset-scale`, except that each reconcile in the namespace `noisy` raises `Outdated`."""

import kubebus as kb
from kubebus_schemas.collaset import CollaSet
from kubebus_services.collaset.scale import service as original

service = original.service


async def scale(collaset: CollaSet, ctx: kb.Context) -> None:
    if collaset.key.namespace == "noisy":
        raise kb.Outdated
    await original.scale(collaset, ctx)


original.controller.reconcile = scale
