import pytest
from secret_copier import SecretCopy, SecretCopySpec, Source, copies

import kubebus as kb
from kubebus.testing import Cluster, eventually
from kubebus_schemas.kinds import Namespace, Secret

pytestmark = pytest.mark.asyncio


def copy_of_login(cluster: Cluster) -> SecretCopy:
    selector = kb.LabelSelector({"wants": cluster.namespace})
    spec = SecretCopySpec(Source(cluster.namespace, "login"), selector)
    return SecretCopy.named(cluster.namespace, spec=spec)


async def namespace(cluster: Cluster, suffix: str, *, selected: bool) -> str:
    labels = {"wants": cluster.namespace} if selected else {}
    name = f"{cluster.namespace}-{suffix}"
    await cluster.apply(Namespace(metadata=kb.ObjectMeta(name=name, labels=labels)))
    return name


async def password_becomes(cluster: Cluster, namespace: str, expected: bytes | None) -> None:
    async def check() -> None:
        secret = await cluster.get(Secret, "login", namespace)
        assert (secret and secret.data["password"]) == expected

    await eventually(check)


async def test_copies_follow_the_source_and_the_labels(cluster: Cluster) -> None:
    first = await namespace(cluster, "first", selected=True)
    second = await namespace(cluster, "second", selected=False)
    await cluster.apply(Secret.named("login", data={"password": b"one"}))
    await cluster.settle(copies, copy_of_login(cluster), until=lambda it: it.status.copies == 1)
    await password_becomes(cluster, first, b"one")
    await password_becomes(cluster, second, None)

    await namespace(cluster, "second", selected=True)
    await cluster.apply(Secret.named("login", data={"password": b"two"}))
    await password_becomes(cluster, first, b"two")
    await password_becomes(cluster, second, b"two")

    await namespace(cluster, "first", selected=False)
    await password_becomes(cluster, first, None)
    await password_becomes(cluster, second, b"two")


async def test_a_namespaces_own_secret_is_left_alone(cluster: Cluster) -> None:
    taken = await namespace(cluster, "a", selected=True)
    free = await namespace(cluster, "b", selected=True)
    own = kb.ObjectMeta(namespace=taken, name="login")
    await cluster.apply(Secret(metadata=own, data={"password": b"theirs"}))
    await cluster.apply(Secret.named("login", data={"password": b"ours"}))
    await cluster.settle(
        copies,
        copy_of_login(cluster),
        until=lambda it: it.status.reason("Ready") == "ErrResourceExists",
    )
    await password_becomes(cluster, free, b"ours")
    await password_becomes(cluster, taken, b"theirs")
