"""Picking clusters by the properties that their agents report."""

from msgspec.structs import replace

from kubebus import Key
from kubebus.testing import eventually
from kubebus_schemas.apis.fleet.cluster import NODE_COUNT, MemberCluster
from kubebus_schemas.core.quantities import parse_quantity
from kubebus_schemas.kinds import Node
from tests.integration.placement.builders import PREFERRED, REQUIRED, pick_n
from tests.support.members import AGENT_OPTIONS


def requiring(name, operator, value):
    test = {"name": name, "operator": operator, "values": [value]}
    terms = [{"propertySelector": {"matchExpressions": [test]}}]
    return {"affinity": {"clusterAffinity": {REQUIRED: {"clusterSelectorTerms": terms}}}}


async def test_node_counts_and_an_agents_own_properties_select_and_sort(role, members):
    """The members get n, n + 1 and n + 2 nodes, where n is what they start with."""
    base = len(await members["m1"].kube.list(Node.api))
    extra = [(member, f"extra-{n}") for more, member in enumerate(members) for n in range(more)]

    async def restart(member, *properties):
        await member.stop_agent()
        await member.start_agent(replace(AGENT_OPTIONS, properties=properties))

    async def reported():
        found = [await role.kube.get(MemberCluster.api, Key("", each.name)) for each in members]
        counts = [int(each["status"]["properties"][NODE_COUNT]["value"]) for each in found]
        assert counts == [base, base + 1, base + 2]
        return found[0]["status"]["resourceUsage"]

    try:
        for member, name in extra:
            await member.kube.create(
                Node.api, {"metadata": {"name": name}, "spec": {"unschedulable": True}}
            )
        for member in members:
            await restart(member)
        usage = await eventually(reported)
        assert (
            0
            < parse_quantity(usage["available"]["cpu"])
            <= parse_quantity(usage["allocatable"]["cpu"])
        )

        sorter = {"propertySorter": {"name": NODE_COUNT, "sortOrder": "Ascending"}}
        affinity = {"clusterAffinity": {PREFERRED: [{"weight": 20, "preference": sorter}]}}
        await role.running(on=["m1", "m2"], policy=pick_n(2, affinity=affinity))
        await role.edit(policy={"numberOfClusters": 3})
        await role.settled(0)
        decisions = {at: b["spec"]["clusterDecision"] for at, b in (await role.bindings()).items()}
        scores = {at: each["clusterScore"]["affinityScore"] for at, each in decisions.items()}
        assert scores == {"m1": 20, "m2": 10, "m3": 0}
        await role.sibling("large").running(
            on=["m2", "m3"], policy=requiring(NODE_COUNT, "Ge", str(base + 1))
        )

        cheap = role.sibling("cheap")
        await cheap.running(on=[], policy=requiring("example.com/cost", "Lt", "0.025"))
        await restart(members["m1"], "example.com/cost=20m")
        await cheap.settled(0, ["m1"])
        await restart(members["m1"], "example.com/cost=1")
        await restart(members["m2"], "example.com/cost=0.02")
        await cheap.settled(0, ["m1", "m2"])
        await cheap.edit(policy=requiring(NODE_COUNT, "Gt", "many"))
        await cheap.status(Scheduled="InvalidPolicy")
    finally:
        for member, name in extra:
            await member.kube.delete(Node.api, Key("", name))
        for member in members:
            await member.stop_agent()
