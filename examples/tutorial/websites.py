from typing import ClassVar

import kubebus as kb
from kubebus_schemas.kinds import ConfigMap, Deployment


class SiteSpec(kb.Struct):
    theme: str
    replicas: int = 1


class SiteStatus(kb.Status):
    ready_replicas: int = 0


class Site(kb.Object):
    """A static website."""

    api: ClassVar = kb.Api("example.dev", "v1", "Site", "sites")
    spec: SiteSpec
    status: SiteStatus = SiteStatus()


sites = kb.Controller(Site, owns=[Deployment], reads=[ConfigMap])


@sites.reconciler
async def reconcile(site: Site, ctx: kb.Context) -> SiteStatus:
    if not site.spec.theme:
        raise kb.Stalled("InvalidSpec", "spec.theme is empty; name a ConfigMap")
    theme = await ctx.get(ConfigMap, site.spec.theme)  # a change to it wakes this Site
    if theme is None:
        raise kb.Waiting("ThemeMissing", f"there is no ConfigMap {site.spec.theme!r}")
    web = await ctx.apply(Deployment, deployment_for(site, theme))  # no write if unchanged
    ctx.ready(web.rolled_out, otherwise="RollingOut")
    return SiteStatus(ready_replicas=web.status.ready_replicas)


def deployment_for(site: Site, theme: ConfigMap) -> kb.Json:
    labels = {"example.dev/site": site.metadata.uid}
    env = [{"name": "COLOR", "value": theme.data.get("color", "white")}]
    container = {"name": "web", "image": "nginx:1.27", "env": env}
    pod = {"metadata": {"labels": labels}, "spec": {"containers": [container]}}
    spec = {"replicas": site.spec.replicas, "selector": {"matchLabels": labels}, "template": pod}
    return {"metadata": {"name": site.name}, "spec": spec}
