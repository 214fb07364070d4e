"""The labels and annotations that CollaSet puts on pods, claims and revisions.

Those that `pod-lifecycle` reads too are in `kubebus_schemas`.
"""

_PREFIX = "collaset.kusionstack.io"

# Labels with which a user makes a request about one pod.
UPDATE_INCLUDED = f"{_PREFIX}/update-included"
TO_EXCLUDE = f"{_PREFIX}/to-exclude"
TO_REPLACE = f"{_PREFIX}/to-replace"
OLD_TO_REPLACE = "podopslifecycle.kusionstack.io/to-replace"

REVISION = "controller-revision-hash"
REVISION_HASH = "controller.kubernetes.io/hash"
ORPHANED = f"{_PREFIX}/orphaned"
REPLACED_BY_UPDATE = f"{_PREFIX}/replaced-by-replace-update"
PAIR_ORIGIN_NAME = f"{_PREFIX}/replace-pair-origin-name"
PAIR_REPLACEMENT_ID = f"{_PREFIX}/replace-pair-new-id"
CLAIM_TEMPLATE = f"{_PREFIX}/pvc-template-name"
CLAIM_HASH = f"{_PREFIX}/pvc-template-hash"

RETAINED = "kubebus.dev/retained"
"""Says why a claim's instance no longer mounts it. The value is a `RetainedReason`."""
RETAINED_FROM = "kubebus.dev/retained-from-instance"
"""Takes the place of the instance ID on a claim that no later pod may mount."""

LAST_SET = "kubebus.dev/collaset"
"""An annotation that names a claim's set, after an adoption or a rename has outdated its name."""
LAST_POD_STATUS = f"{_PREFIX}/last-pod-status"
"""An annotation that a pod has from its in-place patch until its containers have restarted."""
ROLLED_BACK = "kubebus.dev/rolled-back"
"""An annotation of a revision. See `History.is_rollback`."""
RESTARTED_AT = "kubectl.kubernetes.io/restartedAt"
"""An annotation of the template. A change of it needs new pods."""
CHANGE_CAUSE = "kubernetes.io/change-cause"
"""An annotation of a set, which a new revision copies."""
