"""Apache Submarine's two APIs: `submarine.apache.org/v1`, and `submarine.k8s.io/v1alpha1` of 2021.

Limits are given to the CRD and not to the decoder. Upstream's CRD keeps no conditions, so a bad
value has to reach the controller to be reported in `submarineState`.
"""

from typing import Annotated, ClassVar

from msgspec import Meta, field

from kubebus_schemas.core.objects import SECRET, Api, Object, Status, Struct
from kubebus_schemas.core.status_rules import StatusRules, count, text
from kubebus_schemas.core.upstreams import Upstream
from kubebus_schemas.crd_hints import Column

_Version = Annotated[str, Meta(description="The release, which chooses the default images.")]
_Image = Annotated[str, Meta(description="Replaces the default image.")]
_Enabled = Annotated[bool, Meta(description="Whether it runs. Its data is kept either way.")]
_Size = Annotated[str, Meta(description="The size of its volume, such as 10Gi. It can only grow.")]
_Replicas = Annotated[
    int,
    Meta(description="How many pods to run.", extra_json_schema={"minimum": 1, "format": "int32"}),
]
_PasswordSecret = Annotated[
    str,
    Meta(description="A Secret with the key MYSQL_ROOT_PASSWORD. If unset, one is generated."),
]

_COLUMNS = [
    Column("STATE", ".status.submarineState.state"),
    Column("VERSION", ".spec.version"),
    Column("SERVERS", ".status.availableServerReplicas", "integer"),
    Column("DATABASES", ".status.availableDatabaseReplicas", "integer"),
    Column("ERROR", ".status.submarineState.errorMessage", priority=1),
    Column("AGE", ".metadata.creationTimestamp", "date"),
]


class SubmarineState(Struct, omit_defaults=True):
    """The installation as a whole."""

    state: Annotated[str, Meta(description="CREATING, RUNNING or FAILED.")]
    error_message: Annotated[str, Meta(description="Why it is FAILED.")] = ""


class SubmarineStatus(Status):
    """What runs now."""

    available_server_replicas: Annotated[int, Meta(description="Available server pods.")] = 0
    available_database_replicas: Annotated[int, Meta(description="Available database pods.")] = 0
    submarine_state: SubmarineState | None = None


class KeyReference(Struct, omit_defaults=True):
    """One key of a ConfigMap or Secret."""

    key: Annotated[str, Meta(description="The key.")]
    name: Annotated[str, Meta(description="The object's name.")] = ""
    optional: Annotated[bool, Meta(description="Whether it may be missing.")] = False


class FieldReference(Struct, omit_defaults=True):
    """A field of the pod."""

    field_path: Annotated[str, Meta(description="Its path, such as status.podIP.")]
    api_version: Annotated[str, Meta(description="The version that the path is written for.")] = ""


class ResourceReference(Struct, omit_defaults=True):
    """A container's request or limit."""

    resource: Annotated[str, Meta(description="Its name, such as limits.memory.")]
    container_name: Annotated[str, Meta(description="Defaults to the server's.")] = ""
    divisor: Annotated[int | str | None, Meta(description="The unit, such as 1Mi.")] = None


class EnvSource(Struct, omit_defaults=True):
    """Where a variable's value comes from. Set one of these."""

    config_map_key_ref: KeyReference | None = None
    secret_key_ref: KeyReference | None = None
    field_ref: FieldReference | None = None
    resource_field_ref: ResourceReference | None = None


class EnvVar(Struct, omit_defaults=True):
    """An environment variable, as in a container."""

    name: Annotated[str, Meta(description="Its name.")]
    value: Annotated[str, Meta(description="Its value, unless valueFrom gives it.")] = ""
    value_from: EnvSource | None = None


class Server(Struct):
    """The Submarine server."""

    image: _Image = ""
    replicas: _Replicas = 1
    env: Annotated[
        tuple[EnvVar, ...], Meta(description="More variables. They win over the built-in ones.")
    ] = ()


class Database(Struct):
    """The MySQL database."""

    image: _Image = ""
    storage_size: _Size = "1Gi"
    mysql_root_password_secret: _PasswordSecret = ""


class Tool(Struct):
    """A tool that runs beside the server."""

    enabled: _Enabled = True
    storage_size: _Size = "10Gi"
    image: _Image = ""


class Minio(Tool):
    """The MinIO object store."""

    access_key: Annotated[
        str, SECRET, Meta(description="3 characters or more. If unset, one is generated.")
    ] = ""
    secret_key: Annotated[
        str, SECRET, Meta(description="8 characters or more. If unset, one is generated.")
    ] = ""

    def __repr__(self) -> str:
        return f"Minio(enabled={self.enabled}, storage_size={self.storage_size!r})"


class Routing(Struct):
    """The Istio VirtualService in front of the server and the tools."""

    hosts: Annotated[tuple[str, ...], Meta(description="Defaults to all hosts.")] = ()
    gateways: Annotated[
        tuple[str, ...], Meta(description="As namespace/name. Defaults to submarine-gateway.")
    ] = ()


class CommonImages(Struct):
    """The images of the init containers, and what every pod pulls with."""

    mc: Annotated[str, Meta(description="The MinIO client, which creates buckets.")] = ""
    busybox: Annotated[str, Meta(description="Waits for the database.")] = ""
    pull_secrets: Annotated[tuple[str, ...], Meta(description="Image pull Secrets.")] = ()


class Common(Struct):
    """What the components share."""

    image: CommonImages = field(default_factory=CommonImages)


class Agent(Struct):
    """The agent, which records the progress of experiments in the database."""

    image: _Image = ""


class SubmarineSpec(Struct):
    """The components to run."""

    version: _Version
    server: Server = field(default_factory=Server)
    database: Database = field(default_factory=Database)
    tensorboard: Tool = field(default_factory=Tool)
    mlflow: Tool = field(default_factory=Tool)
    minio: Minio = field(default_factory=Minio)
    virtualservice: Routing = field(default_factory=Routing)
    common: Common = field(default_factory=Common)
    agent: Agent = field(default_factory=Agent)


class Submarine(Object):
    """An installation of Apache Submarine. A namespace holds one."""

    api: ClassVar = Api(
        "submarine.apache.org", "v1", "Submarine", "submarines", short_names=("sm",)
    )
    columns: ClassVar = _COLUMNS
    # Upstream's CRD accepts an object with no spec.
    spec: SubmarineSpec | None = None
    status: SubmarineStatus = field(default_factory=SubmarineStatus)


class Server2021(Struct):
    """The Submarine server."""

    image: _Image = ""
    replicas: _Replicas = 1


class Database2021(Database):
    """The MySQL database. Its replicas share one data directory."""

    replicas: _Replicas = 1


class Tool2021(Struct):
    """A tool beside the server. This API runs TensorBoard, but not MLflow."""

    enabled: _Enabled = True
    storage_size: _Size = "10Gi"


class Storage2021(Struct):
    """Where the data is kept. If unset, in volumes of the default storage class."""

    storage_type: Annotated[
        str, Meta(description="host or nfs.", extra_json_schema={"enum": ["host", "nfs"]})
    ] = ""
    host_path: Annotated[str, Meta(description="For host: a folder on the node.")] = ""
    nfs_ip: Annotated[str, Meta(description="For nfs: the server.")] = field(
        default="", name="nfsIP"
    )
    nfs_path: Annotated[str, Meta(description="For nfs: the exported path.")] = ""


class Submarine2021Spec(Struct):
    """The components to run."""

    version: _Version
    server: Server2021 = field(default_factory=Server2021)
    database: Database2021 = field(default_factory=Database2021)
    tensorboard: Tool2021 = field(default_factory=Tool2021)
    mlflow: Tool2021 | None = None
    storage: Storage2021 | None = None


class Submarine2021(Object):
    """An installation of Apache Submarine, in its API of 2021. A namespace holds one."""

    api: ClassVar = Api("submarine.k8s.io", "v1alpha1", "Submarine", "submarines")
    crd_annotations: ClassVar = {"api-approved.kubernetes.io": "unapproved"}
    columns: ClassVar = _COLUMNS
    spec: Submarine2021Spec
    status: SubmarineStatus = field(default_factory=SubmarineStatus)


_STATUS = StatusRules(
    conditions=("Ready",),
    progress_reasons=("Creating",),
    columns={
        "STATE": text("submarineState", "state"),
        "SERVERS": count("availableServerReplicas"),
        "DATABASES": count("availableDatabaseReplicas"),
    },
    plotted=("availableServerReplicas", "availableDatabaseReplicas"),
)

UPSTREAM = Upstream(
    "Submarine",
    groups=r"^submarine\.",
    images="submarine[-:]operator",
    webhooks="submarine",
    statuses={f"Submarine.{each.api.group}": _STATUS for each in (Submarine, Submarine2021)},
)
