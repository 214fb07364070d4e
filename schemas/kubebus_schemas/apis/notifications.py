"""StatusSubscription and DeliveryCheckpoint (`kubebus.dev/v1alpha1`)."""

from datetime import datetime
from typing import Annotated, ClassVar, Literal

from msgspec import Meta, field

from kubebus_schemas.core.objects import Api, Object, StandardCondition, Status, Struct
from kubebus_schemas.core.selectors import LabelSelector
from kubebus_schemas.crd_hints import Column, Rule

GROUP = "kubebus.dev"

Format = Literal["CloudEvents", "Slack", "Alertmanager"]
_Resource = Annotated[str, Meta(max_length=317, pattern="^[a-z0-9]+([-.]+[a-z0-9]+)*$")]
_ConditionType = Annotated[str, Meta(min_length=1, max_length=316)]


class SecretReference(Struct):
    """A Secret in the same namespace, with one or more of the keys url, headers and signingKey."""

    name: Annotated[
        str,
        Meta(max_length=253, pattern="^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$", description="Its name."),
    ]


class Sink(Struct):
    """Where notifications are posted."""

    url: Annotated[
        str,
        Meta(max_length=2048, description="An http or https URL, unless the Secret has the URL."),
    ] = ""
    format: Annotated[Format, Meta(description="The form of the request's body.")] = "CloudEvents"
    secret_ref: SecretReference | None = None

    rules: ClassVar = [
        Rule(
            "(has(self.url) && self.url != '') || has(self.secretRef)",
            "the sink has no URL; give url, or a secretRef whose Secret has the key url",
        ),
        Rule(
            "!has(self.url) || self.url == '' || self.url.matches('^https?://[^/?#@]+([/?#]|$)')",
            "url must begin with https:// or http:// and have no login; put a login in the Secret",
        ),
    ]


class StatusSubscriptionSpec(Struct):
    """Which changes to send, and where."""

    resources: Annotated[
        tuple[_Resource, ...],
        Meta(
            min_length=1,
            max_length=16,
            description="Namespaced kinds on the status feed, by full name: deployments.apps.",
        ),
    ]
    sink: Sink
    conditions: Annotated[
        tuple[_ConditionType, ...],
        Meta(
            max_length=16,
            description="Send only when one of these conditions changes. By default, any change.",
        ),
    ] = ()
    selector: Annotated[
        LabelSelector | None, Meta(description="Only the objects with these labels.")
    ] = None


class StatusSubscriptionStatus(Status):
    """How delivery is going. Ready is False while the sink fails."""

    conditions: Annotated[
        tuple[StandardCondition, ...], Meta(description="Ready, Reconciling and Stalled.")
    ] = ()
    pending: Annotated[
        int, Meta(description="Notifications that are queued while the sink fails.")
    ] = 0
    last_delivery_time: Annotated[
        datetime | None, Meta(description="When the sink last accepted one, to about 10 s.")
    ] = None


class StatusSubscription(Object):
    """Posts the status changes of objects in its own namespace to an HTTP endpoint."""

    api: ClassVar = Api(
        GROUP, "v1alpha1", "StatusSubscription", "statussubscriptions", short_names=("ssub",)
    )
    initial_status: ClassVar = {"observedGeneration": 0}
    columns: ClassVar = [
        Column("FORMAT", ".spec.sink.format"),
        Column("READY", '.status.conditions[?(@.type=="Ready")].status'),
        Column("REASON", '.status.conditions[?(@.type=="Ready")].reason'),
        Column("PENDING", ".status.pending", "integer"),
        Column("LAST-DELIVERY", ".status.lastDeliveryTime", "date"),
        Column("AGE", ".metadata.creationTimestamp", "date"),
    ]
    spec: StatusSubscriptionSpec
    status: StatusSubscriptionStatus = field(default_factory=StatusSubscriptionStatus)


class DeliveryCheckpointSpec(Struct):
    """What the notifier must not lose with the bus."""

    # One opaque field, since the API server would list each key of a map in managedFields too.
    state: Annotated[
        bytes,
        Meta(
            description="JSON, compressed with zlib: each object's last state, and what is unsent."
        ),
    ] = b""


class DeliveryCheckpoint(Object):
    """What the StatusSubscription of the same name has sent. kubebus maintains it."""

    api: ClassVar = Api(GROUP, "v1alpha1", "DeliveryCheckpoint", "deliverycheckpoints")
    spec: DeliveryCheckpointSpec = field(default_factory=DeliveryCheckpointSpec)
