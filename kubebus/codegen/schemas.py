"""Finds a kind's OpenAPI schema, in a file of CRDs or on a cluster."""

from pathlib import Path
from typing import Any, Literal, NamedTuple

import msgspec
import yaml

from kubebus.kube.client import Kube
from kubebus.kube.names import resolve
from kubebus.kube.transport import Request
from kubebus.runtime.errors import KubebusError, one_line
from kubebus_schemas.core.objects import Api, Json, Struct

_MAX_FILE_BYTES = 64 * 2**20


class KindSchema(NamedTuple):
    api: Api
    schema: Json
    definitions: Json
    """The schemas to which `$ref`s lead."""
    name: str = ""
    """Its own name among those."""


class _Names(Struct):
    kind: str
    plural: str
    short_names: tuple[str, ...] = ()


class _Validation(Struct):
    root: Json = msgspec.field(name="openAPIV3Schema")


class _Version(Struct):
    name: str
    served: bool
    storage: bool
    schema: _Validation


class _Spec(Struct):
    group: str
    scope: Literal["Namespaced", "Cluster"]
    names: _Names
    versions: list[_Version]


class _Loader(yaml.SafeLoader):
    """It keeps a key as it is written, and reads `=`, which is common in enums, as a string."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode) and not key.tag.endswith(":merge"):
                key.tag = "tag:yaml.org,2002:str"
        return super().construct_mapping(node, deep)


_Loader.add_constructor("tag:yaml.org,2002:value", lambda loader, node: node.value)


def from_file(path: Path, version: str | None) -> list[KindSchema]:
    """Takes each CRD's stored version, unless `version` names another."""
    with path.open("rb") as file:
        text = file.read(_MAX_FILE_BYTES + 1)
    if len(text) > _MAX_FILE_BYTES:
        raise KubebusError(f"{path} has over {_MAX_FILE_BYTES >> 20} MiB; split it")
    try:
        documents = [each for each in yaml.load_all(text, _Loader) if isinstance(each, dict)]
    except (yaml.YAMLError, RecursionError) as error:
        raise KubebusError(f"{path} is not valid YAML or JSON: {one_line(error)}") from None
    lists = [each["items"] for each in documents if isinstance(each.get("items"), list)]
    listed = [*documents, *(item for items in lists for item in items)]
    crds = [
        c for c in listed if isinstance(c, dict) and c.get("kind") == "CustomResourceDefinition"
    ]
    if not crds:
        raise KubebusError(f"{path} has no CustomResourceDefinition; give a file that has one")
    return [_from_crd(path, each, version) for each in crds]


def _from_crd(path: Path, crd: Json, version: str | None) -> KindSchema:
    try:
        spec = msgspec.convert(crd.get("spec"), _Spec)
    except msgspec.ValidationError as error:
        raise KubebusError(
            f"a CRD's spec in {path} is not valid: {error}; give one of apiextensions.k8s.io/v1"
        ) from None
    served = sorted((v for v in spec.versions if v.served), key=lambda each: not each.storage)
    if (chosen := next((v for v in served if version in (None, v.name)), None)) is None:
        choices = ", ".join(each.name for each in served) or "none"
        raise KubebusError(f"{spec.names.kind} is not served as {version}; choose from {choices}")
    names, namespaced = spec.names, spec.scope == "Namespaced"
    api = Api(spec.group, chosen.name, names.kind, names.plural, namespaced, names.short_names)
    return KindSchema(api, chosen.schema.root, {})


async def from_cluster(kube: Kube, resources: list[str], version: str | None) -> list[KindSchema]:
    """Takes each resource's preferred version, unless `version` names another."""
    served, found = await kube.discovered(), []
    documents: dict[str, Json] = {}
    for resource in resources:
        if (api := resolve(resource, served)) is None:
            raise KubebusError(
                f"{resource!r} is neither a file nor a resource; see `kubectl api-resources`"
            )
        if version and (api := await kube.resolve(api.group, version, api.kind)) is None:
            raise KubebusError(f"{resource} is not served as {version}; leave out --api-version")
        path = f"/openapi/v3/{'apis' if api.group else 'api'}/{api.api_version}"
        if path not in documents:
            documents[path] = await kube.call(Request("GET", path))
        found.append(_in_document(api, documents[path]["components"]["schemas"]))
    return found


def _in_document(api: Api, definitions: Json) -> KindSchema:
    identity = {"group": api.group, "version": api.version, "kind": api.kind}
    for name, schema in definitions.items():
        if identity in schema.get("x-kubernetes-group-version-kind", ()):
            return KindSchema(api, schema, definitions, name)
    raise KubebusError(f"the API server has no schema of {api.resource} yet; try again")
