"""The services' replicas, shards and lag, as far as the credential may read them."""

import asyncio
from typing import NoReturn

from kubebus.bus.connection import Bus
from kubebus.bus.errors import Forbidden, Refused
from kubebus.coordination import inspection
from kubebus.coordination.inspection import Overview, ServiceState
from kubebus.runtime.errors import KubebusError
from kubebus.ui.store import Store
from kubebus_schemas.core.objects import Json
from kubebus_schemas.status.health import State
from kubebus_schemas.wire.presence import BRIDGE

_POLL_SECONDS = 2
_REFUSED_POLL_SECONDS = 60


class Services:
    def __init__(self, bus: Bus, store: Store) -> None:
        self.overview: Overview | None = None
        self.note = "The replicas have not answered yet."
        """Why there is no overview."""
        self._bus, self._store = bus, store

    async def run(self) -> NoReturn:
        while True:
            seconds = _POLL_SECONDS
            try:
                self.overview, self.note = await inspection.overview(self._bus), ""
            except (Refused, Forbidden):
                self.overview, seconds = None, _REFUSED_POLL_SECONDS
                self.note = "Shards, lag and reports need an operator's credential."
            except KubebusError as error:
                self.overview, self.note = None, f"The replicas cannot be read: {error}."
            await asyncio.sleep(seconds)

    def staleness(self) -> str:
        """Heartbeats show a crashed bridge much sooner than the feed does."""
        is_silent = self.overview is not None and not self.overview.service(BRIDGE).live
        return self._store.staleness() or ("no bridge is running" if is_silent else "")

    def as_json(self) -> Json:
        if self.overview:
            services = list(map(_with_replicas, self.overview.services))
        else:
            rows = (each.row for each in self._store.services())
            services = [
                {"name": row.name, "health": row.health, "cause": row.cause, "replicas": None}
                | {"count": int(row.columns.get("REPLICAS", 0))}
                for row in rows
            ]
        services.sort(key=lambda each: (list(State).index(each["health"]), each["name"]))
        views = self.overview.views if self.overview else []
        return {"services": services, "views": views, "note": self.note}


def _with_replicas(service: ServiceState) -> Json:
    problems = [problem for replica in service.live for problem in replica.activity.problems]
    if not service.live:
        problems.append("no replica is running")
    elif service.unheld_shards:
        problems.append(f"{len(service.unheld_shards)} shards have no live holder")
    return {
        "name": service.name,
        "health": State.FAILING if problems else State.HEALTHY,
        "cause": "; ".join(dict.fromkeys([*problems, *service.warnings])),
        "count": len(service.live),
        "replicas": [
            {"name": each.name, "state": each.state, "shards": each.shards}
            | {"queued": each.activity.queued, "lagSeconds": each.activity.lag_seconds}
            for each in service.replicas
        ],
    }
