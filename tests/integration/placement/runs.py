"""Makes, approves and waits for staged update runs and evictions, as a user would."""

import secrets

from kubebus import Key
from kubebus.testing import eventually
from kubebus_schemas.apis.fleet.evictions import (
    ClusterResourcePlacementDisruptionBudget,
    ClusterResourcePlacementEviction,
)
from kubebus_schemas.apis.fleet.scopes import CLUSTER, NAMESPACED
from tests.integration.placement.builders import stage
from tests.support.sets import conditions

EXTERNAL = {"type": "External"}
CANARY_THEN_PROD = (stage("canary", "m2"), stage("prod", "m1", "m3"))
BUDGETS = ClusterResourcePlacementDisruptionBudget.api
EVICTIONS = ClusterResourcePlacementEviction.api


def reasons_of(part):
    return {type: each["reason"] for type, each in conditions(part).items()}


def stages_of(status):
    return {each["stageName"]: each for each in status["stagesStatus"]}


class Run:
    """A run of an app's placement, with a strategy of the same name."""

    def __init__(self, app, suffix="run"):
        self.app, self.kube, self.name = app, app.kube, f"{app.name}-{suffix}"
        self.scope = NAMESPACED if app.api.namespaced else CLUSTER
        self.key = Key(app.key.namespace, self.name)

    async def create(self, *stages, state="Run", **fields):
        strategy = {"spec": {"stages": list(stages or CANARY_THEN_PROD)}}
        await self.app.put(self.scope.strategy.api, self.name, strategy)
        spec = {"placementName": self.app.name, "stagedRolloutStrategyName": self.name}
        await self.app.put(
            self.scope.run.api, self.name, {"spec": spec | {"state": state} | fields}
        )
        return self

    async def set_state(self, state):
        await self.kube.patch(self.scope.run.api, self.key, {"spec": {"state": state}})

    async def get(self):
        return await self.kube.get(self.scope.run.api, self.key)

    async def status_now(self, *words, **expected):
        """Checks reasons, given without the prefix `UpdateRun`, and words of any message."""
        stored = await self.get()
        status = stored.get("status", {})
        found = conditions(status)
        for type, reason in expected.items():
            assert reasons_of(status).get(type) == f"UpdateRun{reason}", found
            assert found[type]["observedGeneration"] == stored["metadata"]["generation"], found
        assert all(each in str([c["message"] for c in found.values()]) for each in words), found
        return status

    async def status(self, *words, **expected):
        return await eventually(lambda: self.status_now(*words, **expected))

    async def succeeded(self):
        return await self.status(Succeeded="Succeeded")

    async def request(self, task):
        """Waits for the approval request of a task, such as `after-canary`."""

        async def check():
            key = Key(self.key.namespace, f"{self.name}-{task}")
            found = await self.kube.get(self.scope.approval.api, key)
            assert found
            return found

        return await eventually(check)

    async def approve(self, task, generation=1):
        approved = {"type": "Approved", "status": "True", "reason": "Yes", "message": "by a test"}
        approved |= {"observedGeneration": generation, "lastTransitionTime": "2030-01-01T00:00:00Z"}
        key, patch = Key.of(await self.request(task)), {"status": {"conditions": [approved]}}
        await self.kube.patch(self.scope.approval.api, key, patch, subresource="status")


async def request_eviction(app, cluster, placement=None):
    spec = {"placementName": placement or app.name, "clusterName": cluster}
    return Key.of(await app.put(EVICTIONS, f"{app.name}-{secrets.token_hex(3)}", {"spec": spec}))


async def verdict_of(app, key):
    """Such as `Valid Executed`, and the last message."""

    async def check():
        found = list(conditions((await app.kube.get(EVICTIONS, key)).get("status", {})).values())
        assert found
        reasons = (each["reason"].removeprefix(EVICTIONS.kind) for each in found)
        return " ".join(reasons), found[-1]["message"]

    return await eventually(check)


async def evict(app, cluster, placement=None):
    return await verdict_of(app, await request_eviction(app, cluster, placement))
