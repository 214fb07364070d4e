"""`configured` on kopf. It does not watch its ConfigMaps, and so does not repair a changed one.

It writes with kubebus's client, as `kopf_sets` does, and posts no Events.
"""

from typing import Any

import kopf

import kubebus as kb
from bench.programs.plain_client import plain_client
from kubebus_schemas.kinds import ConfigMap


@kopf.on.login()
def log_in(**arguments: Any) -> kopf.ConnectionInfo | None:
    return kopf.login_with_kubeconfig(**arguments)


@kopf.on.startup()
async def start(settings: kopf.OperatorSettings, memo: kopf.Memo, **_: Any) -> None:
    settings.posting.enabled = False
    memo.kube = plain_client(kb.Settings())


@kopf.on.create("sites")
@kopf.on.update("sites")
async def configure(
    namespace: str, name: str, spec: kopf.Spec, patch: kopf.Patch, memo: kopf.Memo, **_: Any
) -> None:
    manifest = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}}
    kopf.append_owner_reference(manifest)
    body = manifest | {"data": {"text": spec["text"]}}
    await memo.kube.patch(ConfigMap.api, kb.Key(namespace, name), body, type="apply")
    patch.status["configMap"] = name
