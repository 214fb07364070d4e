"""Makes one cluster's Works from a snapshot, opening envelopes and applying overrides. No I/O."""

from collections.abc import Callable, Collection, Sequence
from typing import NamedTuple

from kubebus import Json, Key
from kubebus_schemas.apis.fleet.placement_status import ResourceIdentifier
from kubebus_schemas.apis.fleet.work import work_names
from kubebus_services.placement import envelopes


class WorkContent(NamedTuple):
    name: str
    manifests: list[Json]
    labels: dict[str, str] = {}
    annotations: dict[str, str] = {}


def work_contents(
    placement: Key,
    parts: Sequence[Sequence[Json]],
    existing: Collection[str],
    overridden: Callable[[Sequence[Json]], list[Json]],
) -> list[WorkContent]:
    """An envelope that has moved to another part keeps its Work among the `existing` ones."""
    contents = []
    for name, part in zip(work_names(placement, len(parts)), parts, strict=True):
        wrappers = list(filter(envelopes.is_wrapper, part))
        plain = [each for each in part if not envelopes.is_wrapper(each)] if wrappers else part
        contents.append(WorkContent(name, overridden(plain)))
        for envelope in wrappers:
            wrapper = ResourceIdentifier.of(envelope)
            suffix = envelopes.work_suffix(wrapper)
            contents.append(
                WorkContent(
                    min(
                        (each for each in existing if each.endswith(suffix)), default=name + suffix
                    ),
                    overridden(envelopes.contents_of(envelope)),
                    envelopes.work_labels(wrapper),
                    {envelopes.NAME_ANNOTATION: wrapper.name},
                )
            )
    return contents
