"""Hears of each change of a pod, with kopf's lightest kind of handler."""

from typing import Any

import kopf

from bench.programs.notes import note


@kopf.on.login()
def log_in(**arguments: Any) -> kopf.ConnectionInfo | None:
    return kopf.login_with_kubeconfig(**arguments)


@kopf.on.event("pods")
async def hear(name: str, meta: kopf.Meta, **_: Any) -> None:
    note(name, meta["resourceVersion"], meta.get("annotations", {}))
