"""Fleet's overrides, which change a placed object on some clusters, and their snapshots."""

from typing import Annotated, Any, ClassVar, Literal

from msgspec import UNSET, Meta

from kubebus_schemas.apis.fleet.meta import (
    AGE,
    NAME_IS_LABEL_VALUE,
    FleetObject,
    cluster_api,
    immutable,
    namespaced_api,
)
from kubebus_schemas.apis.fleet.policy import ClusterSelector
from kubebus_schemas.apis.fleet.snapshots import LATEST
from kubebus_schemas.apis.fleet.work import parse_number
from kubebus_schemas.core.objects import Json, Struct
from kubebus_schemas.core.selectors import LabelSelector
from kubebus_schemas.crd_hints import Column, Rule

OVERRIDE_FINALIZER = "kubernetes-fleet.io/override-cleanup"
OVERRIDE_LABEL = "kubernetes-fleet.io/parent-resource-override"
OVERRIDE_INDEX_LABEL = "kubernetes-fleet.io/override-index"

WELL_FORMED_PATH = r"^(/[^/]*[^/\s][^/]*)+$"
PROTECTED_PATH = r"^/(kind|apiVersion|status|metadata)(/|$)"
ALLOWED_METADATA_PATH = r"^/metadata/(labels|annotations)(/|$)"
PATH_RULE = (
    "a patch may not change /kind, /apiVersion, /status, or /metadata apart from its labels and "
    "annotations"
)


class PatchOperation(Struct, omit_defaults=True):
    """One operation of a JSON Patch (RFC 6902)."""

    op: Annotated[Literal["add", "remove", "replace"], Meta(description="What to do.")]
    path: Annotated[
        str, Meta(max_length=512, description="A JSON pointer. Write a / in a key as ~1.")
    ]
    value: Annotated[
        Any,
        Meta(
            description="Its text may have ${MEMBER-CLUSTER-NAME} and "
            "${MEMBER-CLUSTER-LABEL-KEY-<key>}."
        ),
    ] = UNSET

    rules: ClassVar = [
        Rule(
            f"self.path.matches(r'{WELL_FORMED_PATH}')",
            "path must start with / and have no blank segment",
        ),
        Rule(
            f"!self.path.matches('{PROTECTED_PATH}') || "
            f"self.path.matches('{ALLOWED_METADATA_PATH}')",
            PATH_RULE,
        ),
    ]


class OverrideRule(Struct, omit_defaults=True):
    """A change for some clusters. Without a clusterSelector it is for none."""

    cluster_selector: ClusterSelector | None = None
    override_type: Annotated[
        Literal["JSONPatch", "Delete"],
        Meta(description="Delete keeps the object off those clusters, and deletes their copies."),
    ] = "JSONPatch"
    json_patch_overrides: Annotated[
        tuple[PatchOperation, ...], Meta(max_length=20, description="For JSONPatch, in order.")
    ] = ()

    rules: ClassVar = [
        Rule(
            "(self.overrideType == 'JSONPatch') == "
            "(has(self.jsonPatchOverrides) && size(self.jsonPatchOverrides) > 0)",
            "JSONPatch needs jsonPatchOverrides, and Delete takes none",
        ),
        Rule(
            "!has(self.clusterSelector) || self.clusterSelector.clusterSelectorTerms.all(term, "
            "has(term.labelSelector) && !has(term.propertySelector) && !has(term.propertySorter))",
            "each of clusterSelectorTerms needs a labelSelector, and takes nothing else",
        ),
    ]


class OverridePolicy(Struct):
    """What to change on which clusters."""

    override_rules: Annotated[
        tuple[OverrideRule, ...],
        Meta(min_length=1, max_length=20, description="Every rule that matches runs, in order."),
    ]


class PlacementReference(Struct):
    """The one placement that an override is for."""

    name: Annotated[str, Meta(max_length=253, description="Its name.")]
    scope: Annotated[
        Literal["Cluster", "Namespaced"],
        Meta(description="Cluster is a ClusterResourcePlacement, Namespaced a ResourcePlacement."),
    ] = "Cluster"


class OverrideSelector(Struct, omit_defaults=True):
    """Names one placed object."""

    group: Annotated[str, Meta(max_length=253, description='The API group; "" for the core.')]
    version: Annotated[str, Meta(max_length=63, description="The API version.")]
    kind: Annotated[str, Meta(max_length=63, description="The kind.")]
    name: Annotated[str, Meta(max_length=253, description="The object's name.")] = ""
    label_selector: Annotated[LabelSelector | None, Meta(description="It is refused.")] = None
    selection_scope: Annotated[
        str, Meta(max_length=63, description="A Namespace covers what is in it, whatever this is.")
    ] = ""

    rules: ClassVar = [
        Rule(
            "has(self.name) && self.name != '' && !has(self.labelSelector)",
            "an override selects by name, and takes no labelSelector",
        )
    ]


Selectors = Annotated[
    tuple[OverrideSelector, ...], Meta(min_length=1, max_length=20, description="The objects.")
]


def _unique(selectors: str) -> Rule:
    same = " && ".join(f"a.{each} == b.{each}" for each in ("group", "version", "kind"))
    return Rule(
        f"self.{selectors}.all(a, !has(a.name) || "
        f"self.{selectors}.exists_one(b, {same} && has(b.name) && a.name == b.name))",
        f"{selectors} names an object twice; remove one",
    )


class ClusterOverrideSpec(Struct):
    """Which cluster-scoped objects to change, and how. A Namespace covers what is in it."""

    cluster_resource_selectors: Selectors
    policy: OverridePolicy
    placement: PlacementReference | None = None

    rules: ClassVar = [
        *immutable("placement"),
        _unique("clusterResourceSelectors"),
        Rule(
            "!has(self.placement) || self.placement.scope == 'Cluster'",
            "placement.scope must be Cluster; use a ResourceOverride for a ResourcePlacement",
        ),
    ]


class OverrideSpec(Struct):
    """Which objects of its namespace to change, and how."""

    resource_selectors: Selectors
    policy: OverridePolicy
    placement: PlacementReference | None = None

    rules: ClassVar = [*immutable("placement"), _unique("resourceSelectors")]


class _Override(FleetObject):
    also_served: ClassVar = ("v1", "v1alpha1")
    rules: ClassVar = [NAME_IS_LABEL_VALUE]
    columns: ClassVar = [Column("PLACEMENT", ".spec.placement.name"), AGE]


class ClusterResourceOverride(_Override):
    """Changes or withholds placed cluster-scoped objects, or whole namespaces, on some clusters."""

    api: ClassVar = cluster_api("ClusterResourceOverride")
    spec: ClusterOverrideSpec


class ResourceOverride(_Override):
    """Changes or withholds placed objects of its namespace on some clusters."""

    api: ClassVar = namespaced_api("ResourceOverride")
    spec: OverrideSpec


class OverrideSnapshotSpec(Struct):
    """An override's spec at one time."""

    override_spec: Annotated[Json, Meta(description="The spec.")] = {}
    override_hash: Annotated[str, Meta(description="Its SHA-256 in hex, then in base64.")] = ""


class OverrideSnapshot(FleetObject):
    also_served: ClassVar = ("v1", "v1alpha1")
    columns: ClassVar = [LATEST, AGE]
    spec: OverrideSnapshotSpec = OverrideSnapshotSpec()

    @property
    def index(self) -> int:
        return parse_number(self.labels.get(OVERRIDE_INDEX_LABEL))


class ClusterResourceOverrideSnapshot(OverrideSnapshot):
    """One version of a ClusterResourceOverride, which bindings pin."""

    api: ClassVar = cluster_api("ClusterResourceOverrideSnapshot")


class ResourceOverrideSnapshot(OverrideSnapshot):
    """One version of a ResourceOverride, which bindings pin."""

    api: ClassVar = namespaced_api("ResourceOverrideSnapshot")
