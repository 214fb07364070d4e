"""Gives each Site a ConfigMap and a status. `kopf_configured` is the same operator on kopf."""

from typing import ClassVar

import kubebus as kb
from kubebus_schemas.kinds import ConfigMap


class SiteSpec(kb.Struct):
    text: str = ""


class SiteStatus(kb.Status):
    config_map: str = ""


class Site(kb.Object):
    api: ClassVar = kb.Api("bench.kubebus.dev", "v1", "Site", "sites")
    spec: SiteSpec = SiteSpec()
    status: SiteStatus = SiteStatus()


sites = kb.Controller(Site, owns=[ConfigMap])


@sites.reconciler
async def configure(site: Site, ctx: kb.Context) -> SiteStatus:
    await ctx.apply(ConfigMap, {"metadata": {"name": site.name}, "data": {"text": site.spec.text}})
    return SiteStatus(config_map=site.name)
