"""The names under which CollaSet keeps its state. All but the `POD_NAME` keys are upstream's."""

SCALE_SERVICE = "collaset-scale"
UPDATE_SERVICE = "collaset-update"

FINALIZER = "apps.kusionstack.io/pre-reclaim"

INSTANCE_ID = "collaset.kusionstack.io/instance-id"
UPDATE_INCLUDED = "collaset.kusionstack.io/update-included"
LAST_POD_STATUS = "collaset.kusionstack.io/last-pod-status"
REVISION_LABEL = "controller-revision-hash"
HASH_LABEL = "controller.kubernetes.io/hash"

# The lifecycle ID that both services use, and its two types.
OPERATION = "collaset"
UPDATE = "update"
SCALE_IN = "scale-in"

# Keys of an entry in a ResourceContext.
OWNER = "Owner"
PIN = "Revision"
JUST_CREATED = "PodJustCreate"
RECREATING = "PodRecreateUpdate"
SCALING_IN = "ScaleIn"
POD_NAME = "PodName"
POD_NAME_UNUSED = "PodNameUnused"
"""No pod of that name is known to have been made, so the next create uses it again."""
TRUE = "true"
