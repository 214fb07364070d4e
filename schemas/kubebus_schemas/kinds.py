"""Built-in kinds, with the fields that controllers commonly read.

Writes are patches, so a field that is left out here is never lost. To read another field,
subclass the kind or declare one of your own with the same `api`.
"""

from datetime import datetime
from typing import ClassVar

from msgspec import field

from kubebus_schemas.core.objects import Api, Condition, Json, Object, Struct


class Container(Struct, gc=False):
    name: str
    image: str = ""


class ReadinessGate(Struct, gc=False):
    condition_type: str


class ClaimSource(Struct, gc=False):
    claim_name: str = ""


class Volume(Struct, gc=False):
    name: str = ""
    persistent_volume_claim: ClaimSource | None = None


class PodSpec(Struct):
    node_name: str = ""
    containers: tuple[Container, ...] = ()
    readiness_gates: tuple[ReadinessGate, ...] = ()
    volumes: tuple[Volume, ...] = ()
    init_containers: tuple[Container, ...] = ()


class PodCondition(Struct, gc=False):
    type: str
    status: str = ""
    last_transition_time: datetime | None = None


class ContainerStateDetail(Struct, gc=False):
    reason: str = ""


class ContainerState(Struct, gc=False):
    waiting: ContainerStateDetail | None = None
    running: ContainerStateDetail | None = None
    terminated: ContainerStateDetail | None = None


class ContainerStatus(Struct, gc=False):
    name: str
    image: str = ""
    image_id: str = field(default="", name="imageID")
    container_id: str = field(default="", name="containerID")
    state: ContainerState = field(default_factory=ContainerState)
    ready: bool = False


class PodStatus(Struct):
    phase: str = ""
    conditions: tuple[PodCondition, ...] = ()
    container_statuses: tuple[ContainerStatus, ...] = ()
    init_container_statuses: tuple[ContainerStatus, ...] = ()
    reason: str = ""

    def condition(self, type: str) -> PodCondition | None:
        for each in self.conditions:  # quicker than a generator, and planners call it for each pod
            if each.type == type:
                return each
        return None

    def holds(self, type: str) -> bool:
        condition = self.condition(type)
        return condition is not None and condition.status == "True"


class Pod(Object):
    api: ClassVar = Api("", "v1", "Pod", "pods", short_names=("po",))
    spec: PodSpec = field(default_factory=PodSpec)
    status: PodStatus = field(default_factory=PodStatus)

    @property
    def ready(self) -> bool:
        return self.status.holds("Ready")

    @property
    def finished(self) -> bool:
        return self.status.phase in ("Succeeded", "Failed")


class ControllerRevision(Object):
    api: ClassVar = Api("apps", "v1", "ControllerRevision", "controllerrevisions")
    revision: int = 0
    data: Json = {}


class WorkloadSpec(Struct):
    replicas: int = 1


class WorkloadStatus(Struct):
    observed_generation: int = 0
    replicas: int = 0
    ready_replicas: int = 0
    available_replicas: int = 0
    updated_replicas: int = 0
    conditions: tuple[Condition, ...] = ()

    def condition(self, type: str) -> Condition | None:
        return next((each for each in self.conditions if each.type == type), None)


class Deployment(Object):
    api: ClassVar = Api("apps", "v1", "Deployment", "deployments", short_names=("deploy",))
    spec: WorkloadSpec = field(default_factory=WorkloadSpec)
    status: WorkloadStatus = field(default_factory=WorkloadStatus)

    @property
    def rolled_out(self) -> bool:
        """It has as many pods as its spec asks for, all of them current and available."""
        status = self.status
        counts = {status.replicas, status.updated_replicas, status.available_replicas}
        current = status.observed_generation >= self.metadata.generation
        return current and counts == {self.spec.replicas}


class StatefulSet(Object):
    api: ClassVar = Api("apps", "v1", "StatefulSet", "statefulsets", short_names=("sts",))
    spec: WorkloadSpec = field(default_factory=WorkloadSpec)
    status: WorkloadStatus = field(default_factory=WorkloadStatus)


class Service(Object):
    api: ClassVar = Api("", "v1", "Service", "services", short_names=("svc",))
    spec: Json = {}


class ServiceAccount(Object):
    api: ClassVar = Api("", "v1", "ServiceAccount", "serviceaccounts", short_names=("sa",))


class PersistentVolumeClaim(Object):
    api: ClassVar = Api(
        "", "v1", "PersistentVolumeClaim", "persistentvolumeclaims", short_names=("pvc",)
    )
    spec: Json = {}
    status: Json = {}


class PersistentVolume(Object):
    api: ClassVar = Api(
        "", "v1", "PersistentVolume", "persistentvolumes", namespaced=False, short_names=("pv",)
    )
    spec: Json = {}
    status: Json = {}


class ConfigMap(Object):
    api: ClassVar = Api("", "v1", "ConfigMap", "configmaps", short_names=("cm",))
    data: dict[str, str] = {}


class Secret(Object):
    api: ClassVar = Api("", "v1", "Secret", "secrets")
    type: str = "Opaque"
    data: dict[str, bytes] = {}

    def __repr__(self) -> str:
        return f"Secret({self.key}, keys={sorted(self.data)})"


class Namespace(Object):
    api: ClassVar = Api("", "v1", "Namespace", "namespaces", namespaced=False)


class Node(Object):
    api: ClassVar = Api("", "v1", "Node", "nodes", namespaced=False)


class Event(Object):
    api: ClassVar = Api("", "v1", "Event", "events")


class CustomResourceDefinition(Object):
    api: ClassVar = Api(
        "apiextensions.k8s.io",
        "v1",
        "CustomResourceDefinition",
        "customresourcedefinitions",
        namespaced=False,
    )
