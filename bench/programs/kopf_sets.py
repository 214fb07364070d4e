"""A set of pods on kopf: an async handler, an index of the pods, and concurrent creates.

It keeps no revisions or instance IDs, and does not replace a lost pod. It writes with kubebus's
client, which is quicker than the official one, so that only the frameworks differ.
"""

from typing import Any, ClassVar

import kopf

import kubebus as kb
from bench.programs.plain_client import plain_client
from kubebus_schemas.kinds import Pod


class PodSet(kb.Object):
    api: ClassVar = kb.Api("bench.kubebus.dev", "v1", "PodSet", "podsets")
    spec: kb.Json = {}
    status: kb.Json = {}


@kopf.on.login()
def log_in(**arguments: Any) -> kopf.ConnectionInfo | None:
    return kopf.login_with_kubeconfig(**arguments)


@kopf.on.startup()
async def start(settings: kopf.OperatorSettings, memo: kopf.Memo, **_: Any) -> None:
    settings.posting.enabled = False
    memo.kube = plain_client(kb.Settings())


@kopf.index("pods")
async def pods_by_set(namespace: str, name: str, labels: kopf.Labels, **_: Any) -> kb.Json:
    return {f"{namespace}/{labels.get('app')}": name}


@kopf.on.create(PodSet.api.plural)
@kopf.on.update(PodSet.api.plural)
async def fill(
    namespace: str, name: str, spec: kopf.Spec, pods_by_set: kopf.Index, memo: kopf.Memo, **_: Any
) -> kb.Json:
    async def create(pod_name: str) -> None:
        template = spec["template"]
        pod = {"metadata": {"name": pod_name, **template["metadata"]}, "spec": template["spec"]}
        kopf.adopt(pod)
        await memo.kube.create(Pod.api, pod)

    wanted = {f"{name}-{index}" for index in range(spec["replicas"])}
    await kb.together(*map(create, wanted - set(pods_by_set.get(f"{namespace}/{name}", ()))))
    return {"replicas": len(wanted)}
