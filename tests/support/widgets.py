"""A kind of a test's own, for controllers that run in the test's process."""

import secrets
from typing import Annotated, ClassVar

from msgspec import field

import kubebus as kb
from kubebus.testing import eventually
from kubebus_schemas.core.crd import custom_resource_definition
from kubebus_schemas.core.objects import Key
from tests.support.sets import conditions


class WidgetSpec(kb.Struct):
    size: int = 0
    text: str = ""
    password: Annotated[str, kb.SECRET] = ""


class WidgetStatus(kb.Status):
    size: int | None = None
    text: str | None = None
    detail: dict[str, str] | None = None


class Widgets:
    def __init__(self, space):
        self.space, self.kube = space, space.kube
        self.tag = f"w{secrets.token_hex(4)}"
        self.api = widget_api = kb.Api(f"{self.tag}.test.dev", "v1", "Widget", "widgets")

        class Widget(kb.Object):
            api: ClassVar = widget_api
            spec: WidgetSpec = field(default_factory=WidgetSpec)
            status: WidgetStatus = field(default_factory=WidgetStatus)

        self.kind = Widget

    async def install(self):
        await self.space.world.cluster.install_crd(custom_resource_definition(self.kind))

        async def served():
            try:
                await self.kube.list(self.api)
            except kb.ApiError as error:
                raise AssertionError(str(error)) from None

        await eventually(served)
        return self

    def service(self, reconcile=None, *, name="", cleanup=None, **declaration):
        """By default, one that copies the spec's size into the status."""
        controller = kb.Controller(self.kind, **declaration)
        controller.reconciler(reconcile or copy_size)
        if cleanup:
            controller.cleanup(cleanup)
        return kb.Service(self.tag + name, controller)

    def key(self, name="a"):
        return Key(self.space.namespace, name)

    def subject(self, name="a"):
        return f"kubebus.status.hub.{self.tag}_test_dev.widgets.{self.space.namespace}.{name}"

    async def create(self, name="a", **spec):
        return await self.kube.create(
            self.api, {"metadata": self.key(name)._asdict(), "spec": spec}
        )

    async def edit(self, name="a", **spec):
        return await self.kube.patch(self.api, self.key(name), {"spec": spec})

    async def get(self, name="a"):
        return await self.kube.get(self.api, self.key(name))

    async def status(self, name="a", **expected):
        """Waits for these fields, and for conditions given as `Type="Reason"`."""

        async def check():
            status = (await self.get(name)).get("status", {})
            reasons = {type: each.get("reason") for type, each in conditions(status).items()}
            assert {each: (status | reasons).get(each) for each in expected} == expected
            return status

        return await eventually(check)


async def copy_size(widget, ctx):
    return WidgetStatus(size=widget.spec.size)


def publishing_agent(widgets):
    """An agent that puts every widget on the feed of its own name."""

    async def publish(agent):
        await agent.publish_status(widgets.api, lambda document: True)

    return kb.Agent("publisher", publish, publishes_status=True)
