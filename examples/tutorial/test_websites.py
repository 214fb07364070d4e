import pytest
from websites import Site, SiteSpec, sites

from kubebus.testing import Cluster
from kubebus_schemas.kinds import ConfigMap, Deployment

pytestmark = pytest.mark.asyncio

BLOG = Site.named("blog", spec=SiteSpec(theme="dark", replicas=2))
DARK = ConfigMap.named("dark", data={"color": "black"})


async def test_a_site_waits_for_its_theme(cluster: Cluster) -> None:
    site = await cluster.settle(sites, BLOG)
    assert site.status.reason("Ready") == "ThemeMissing"
    assert site.status.holds("Reconciling")

    await cluster.apply(DARK)
    site = await cluster.settle(sites, BLOG, until=lambda site: site.status.holds("Ready"))
    assert site.status.ready_replicas == 2


async def test_a_site_without_a_theme_needs_a_person(cluster: Cluster) -> None:
    site = await cluster.settle(sites, Site.named("bare", spec=SiteSpec(theme="")))
    assert site.status.holds("Stalled")


async def test_a_crash_changes_nothing(cluster: Cluster) -> None:
    async def scenario(cluster: Cluster) -> int | None:
        await cluster.apply(DARK)
        await cluster.settle(sites, BLOG, until=lambda site: site.status.holds("Ready"))
        web = await cluster.get(Deployment, "blog")
        return web.spec.replicas if web else None

    assert await cluster.crash_after_every_write(sites, scenario) == 1
