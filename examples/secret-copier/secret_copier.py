"""Copies a Secret into every namespace that matches a selector.

A SecretCopy is cluster-scoped, so only an administrator can move a Secret between namespaces, and
the copies can name it as their owner.
"""

from typing import ClassVar

import kubebus as kb
from kubebus_schemas.crd_hints import Column
from kubebus_schemas.kinds import Namespace, Secret

# Such a token belongs to one ServiceAccount, and Kubernetes deletes a copy at once.
TOKEN = "kubernetes.io/service-account-token"


class Source(kb.Struct):
    namespace: str
    name: str


class SecretCopySpec(kb.Struct):
    source: Source
    namespace_selector: kb.LabelSelector


class SecretCopyStatus(kb.Status):
    copies: int = 0


class SecretCopy(kb.Object):
    """Keeps copies of a Secret, under its own name, in other namespaces."""

    api: ClassVar = kb.Api("example.dev", "v1", "SecretCopy", "secretcopies", namespaced=False)
    columns: ClassVar = (Column("Copies", ".status.copies", "integer"),)
    spec: SecretCopySpec
    status: SecretCopyStatus = SecretCopyStatus()


copies = kb.Controller(
    SecretCopy,
    owns=[Secret],
    reads=[Secret, kb.Watched(Namespace, wakes_on=lambda each: (each.labels, each.deleting))],
)


@copies.reconciler
async def reconcile(copy: SecretCopy, ctx: kb.Context) -> SecretCopyStatus:
    wanted = copy.spec.source
    source = await ctx.get(Secret, wanted.name, wanted.namespace)
    if source is None:  # The copies stay, since pods may be using them.
        raise kb.Waiting("SourceMissing", f"there is no Secret {wanted.namespace}/{wanted.name}")
    if source.type == TOKEN:
        raise kb.Stalled("InvalidSpec", "spec.source is a ServiceAccount's token; name another")

    namespaces = await ctx.list(Namespace, copy.spec.namespace_selector)
    targets = [each.name for each in namespaces if not each.deleting]
    keys = [kb.Key(name, source.name) for name in targets if name != wanted.namespace]
    await ctx.prune(Secret, keep=keys)
    # `together` makes every other copy before it raises for a name that is taken.
    await kb.together(*(ctx.apply(copy_of(source, key)) for key in keys))
    return SecretCopyStatus(copies=len(keys))


def copy_of(source: Secret, key: kb.Key) -> Secret:
    metadata = kb.ObjectMeta(namespace=key.namespace, name=key.name)
    return Secret(metadata=metadata, type=source.type, data=source.data)
