"""Checks a label selector as our CRDs do. Fleet's own leave that to a webhook. No I/O."""

from collections.abc import Iterator

from kubebus import LabelSelector
from kubebus_schemas.core.selectors import is_label_key


def label_selector_errors(path: str, selector: LabelSelector | None) -> Iterator[str]:
    if selector is None:
        return
    for key in selector.match_labels:
        if not is_label_key(key):
            yield f"{path} tests {key!r}, which cannot be a label's key; correct it"
    for test in selector.match_expressions:
        if (test.operator in ("In", "NotIn")) != bool(test.values):
            yield f"{path}: In and NotIn need values; Exists and DoesNotExist take none"
