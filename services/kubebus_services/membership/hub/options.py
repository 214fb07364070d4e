"""The flags of the `membership` service."""

from typing import Annotated

from msgspec import Meta

import kubebus as kb


class Options(kb.Struct):
    ready_seconds: Annotated[
        float, Meta(gt=0, description="A Cluster is not Ready after this long with no heartbeat.")
    ] = 40.0
    healthy_seconds: Annotated[
        float,
        Meta(gt=0, description="A MemberCluster is not Healthy after this long unreachable."),
    ] = 300.0
    leave_seconds: Annotated[
        float, Meta(ge=0, description="How long a leave waits for the member to confirm it.")
    ] = 900.0
    member_feeds: Annotated[
        bool, Meta(description="Put the status of placed workloads on each member's feed.")
    ] = True
