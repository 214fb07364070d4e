"""The names under which CollaSet keeps its state. They are upstream's, but for the last group.

Those that `pod-lifecycle` reads too are in `kubebus_schemas.collaset`.
"""

SCALE_SERVICE = "collaset-scale"
UPDATE_SERVICE = "collaset-update"

FINALIZER = "apps.kusionstack.io/pre-reclaim"

_PREFIX = "collaset.kusionstack.io"
UPDATE_INCLUDED = f"{_PREFIX}/update-included"
LAST_POD_STATUS = f"{_PREFIX}/last-pod-status"
TO_EXCLUDE = f"{_PREFIX}/to-exclude"
ORPHANED = f"{_PREFIX}/orphaned"
TO_REPLACE = f"{_PREFIX}/to-replace"
OLD_TO_REPLACE = "podopslifecycle.kusionstack.io/to-replace"
REPLACED_BY_UPDATE = f"{_PREFIX}/replaced-by-replace-update"
PAIR_ORIGIN_NAME = f"{_PREFIX}/replace-pair-origin-name"
PAIR_PARTNER_ID = f"{_PREFIX}/replace-pair-new-id"
CLAIM_TEMPLATE = f"{_PREFIX}/pvc-template-name"
CLAIM_HASH = f"{_PREFIX}/pvc-template-hash"
REVISION_LABEL = "controller-revision-hash"
HASH_LABEL = "controller.kubernetes.io/hash"

# The lifecycle ID that both services use, and its two types.
OPERATION = "collaset"
UPDATE = "update"
SCALE_IN = "scale-in"

# Keys of an entry in a ResourceContext.
PIN = "Revision"
RECREATING = "PodRecreateUpdate"
PARTNER_ID = "ReplaceNewPodID"
TRUE = "true"

POD_NAME = "PodName"
POD_NAME_UNUSED = "PodNameUnused"
"""No pod of that name is known to have been made, so the next create uses it again."""
POD_NAME_SPARED = "PodNameSpared"
"""`podToDelete` already had this name when the pod was made, so it meant an earlier pod."""
DROPPING_CLAIMS = "DropClaims"
"""The claims go with the ID, whatever the retention policy."""
EXCLUDING = "Excluding"
INCLUDING = "Including"
