"""How an object on a member differs from its manifest, as a Work's status reports it.

A drift is a change to an object that the Work holds. A diff is a difference that is found before
an object is taken over, or under ReportDiff.
"""

from datetime import datetime
from typing import Annotated

from msgspec import Meta

from kubebus_schemas.core.objects import Struct

MAX_DIFFERENCES = 100


class Difference(Struct, omit_defaults=True):
    """One field that differs. A side that lacks the field is left out."""

    path: Annotated[str, Meta(description="The field, as a JSON pointer.")]
    value_in_hub: Annotated[str | None, Meta(description="Its value in the manifest.")] = None
    value_in_member: Annotated[str | None, Meta(description="Its value on the member.")] = None


Differences = Annotated[tuple[Difference, ...], Meta(description="Up to 100 fields that differ.")]
ObservationTime = Annotated[datetime, Meta(description="When these values were first seen.")]
FirstObservedTime = Annotated[datetime, Meta(description="When the object began to differ.")]
MemberGeneration = Annotated[int, Meta(description="The object's generation on the member.")]


def without_values(differences: tuple[Difference, ...]) -> tuple[Difference, ...]:
    return tuple(Difference(each.path) for each in differences)


class DriftDetails(Struct):
    """How an object has changed on the member."""

    observation_time: ObservationTime
    first_drifted_observed_time: FirstObservedTime
    observed_in_member_cluster_generation: MemberGeneration = 0
    observed_drifts: Differences = ()


class DiffDetails(Struct):
    """How the member's object differs from the manifest."""

    observation_time: ObservationTime
    first_diffed_observed_time: FirstObservedTime
    observed_in_member_cluster_generation: MemberGeneration = 0
    observed_diffs: Differences = ()
