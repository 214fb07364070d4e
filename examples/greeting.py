"""A whole controller: each Greeting keeps a ConfigMap with its text."""

from typing import ClassVar

import kubebus as kb
from kubebus_schemas.kinds import ConfigMap


class GreetingSpec(kb.Struct):
    who: str


class GreetingStatus(kb.Status):
    text: str = ""


class Greeting(kb.Object):
    """Someone to greet."""

    api: ClassVar = kb.Api("example.dev", "v1", "Greeting", "greetings")
    spec: GreetingSpec
    status: GreetingStatus = GreetingStatus()


greetings = kb.Controller(Greeting, owns=[ConfigMap])


@greetings.reconciler
async def greet(greeting: Greeting, ctx: kb.Context) -> GreetingStatus:
    if not greeting.spec.who:
        raise kb.Stalled("InvalidSpec", "spec.who is empty; name someone")
    data = {"text": f"Hello, {greeting.spec.who}!"}
    children = await ctx.children(ConfigMap)
    if not children:
        await ctx.create(ConfigMap, {"metadata": {"name": greeting.name}, "data": data})
    elif children[0].data.get("text") != data["text"]:
        await ctx.patch(children[0], {"data": data})
    return GreetingStatus(text=data["text"])
