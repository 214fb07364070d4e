"""Keeps a CRD that is generated from a partial type from replacing another project's."""

from collections.abc import Iterable

from kubebus.kube.client import Kube
from kubebus.runtime.errors import KubebusError
from kubebus_schemas.core.crd import GENERATED, dropped_fields
from kubebus_schemas.core.documents import annotations_of
from kubebus_schemas.core.objects import Json, Key
from kubebus_schemas.kinds import CustomResourceDefinition

_MOST_SHOWN = 5


class ForeignCrd(KubebusError):
    """Applying a CRD would make the API server drop stored data."""


async def check_replaceable(kube: Kube, definitions: Iterable[Json]) -> None:
    for ours in definitions:
        installed = await kube.get(CustomResourceDefinition.api, Key.of(ours))
        if installed is None or GENERATED in annotations_of(installed):
            continue
        if lost := _lost(installed, ours):
            shown = ", ".join(lost[:_MOST_SHOWN]) + (" and more" if lost[_MOST_SHOWN:] else "")
            raise ForeignCrd(
                f"the cluster has a CRD {Key.of(ours)} that kubebus did not generate, and "
                f"replacing it would drop {shown}; set `external = True` on "
                f"{ours['spec']['names']['kind']} if it is another project's"
            )


def _lost(installed: Json, ours: Json) -> list[str]:
    kept = {each["name"]: each["schema"]["openAPIV3Schema"] for each in ours["spec"]["versions"]}
    lost: list[str] = []
    for version in installed["spec"]["versions"]:
        if version["name"] in kept:
            lost += dropped_fields(version["schema"]["openAPIV3Schema"], kept[version["name"]])
        else:
            lost.append(f"the version {version['name']}")
    return lost
