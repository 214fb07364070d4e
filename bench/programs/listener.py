"""Hears of each change of a pod."""

import kubebus as kb
from bench.programs.notes import note
from kubebus_schemas.kinds import Pod

pods = kb.Controller(Pod)


@pods.reconciler
async def hear(pod: Pod, ctx: kb.Context) -> None:
    note(pod.name, pod.metadata.resource_version, pod.metadata.annotations)
