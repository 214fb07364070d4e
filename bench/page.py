"""How quickly the page of `kubebus ui` responds, with 5,000 sets of which 100 change a second."""

import shutil
import time
from collections.abc import Awaitable
from typing import NoReturn

from playwright.async_api import Page, async_playwright

from bench.harness import Plan, at_a_rate, fresh_world, summary
from kubebus.runtime.tasks import alongside, together
from kubebus_schemas.collaset import CollaSet
from kubebus_schemas.core.objects import Json
from tests.support.feeds import Feed, own_feed
from tests.support.pages import running_ui

OBJECTS, RATE = 5000, 100


def status(ready: int, holds: bool = True) -> Json:
    types = ("Scale", "Update", "Available", "Progressing", "Ready")
    conditions = [{"type": type, "status": str(holds), "reason": "Reason"} for type in types]
    counts = {"replicas": 100, "readyReplicas": ready, "updatedReplicas": 100}
    return counts | {"observedGeneration": 1, "conditions": conditions}


async def measure(page: Page, feed: Feed, url: str, name: str) -> dict[str, float]:
    async def milliseconds(action: Awaitable[object], holds: str) -> float:
        began = time.monotonic()
        await action
        await page.wait_for_function(f"() => {holds}", polling="raf")
        return (time.monotonic() - began) * 1000

    rows = "document.querySelectorAll('.objects li')"
    failure = feed.publish(name, status(0, holds=False), CollaSet.api)
    return {
        "first list": await milliseconds(page.goto(url), f"{rows}.length == 100"),
        "a failure is shown": await milliseconds(
            failure, f"{rows}[0].dataset.id.endsWith('{name}')"
        ),
        "a filter": await milliseconds(page.fill("#search", name), f"{rows}.length == 1"),
        "an object's page": await milliseconds(
            page.click(".objects a"), "document.querySelector('.timeline')"
        ),
    }


async def with_many_objects(plan: Plan) -> None:
    async def change(number: int) -> None:
        await feed.publish(f"set-{number % OBJECTS}", status(number % 97), CollaSet.api)

    async def keep_changing() -> NoReturn:
        while True:
            await at_a_rate(RATE, OBJECTS, change)

    async with fresh_world() as world, own_feed(world.settings) as feed, async_playwright() as tool:
        await together(*map(change, range(OBJECTS)), limit=64)
        browser, runs = await tool.chromium.launch(executable_path=shutil.which("chromium")), []
        async with running_ui(world, env=feed.environment()) as url, alongside(keep_changing()):
            for number in range(plan.trials):
                async with await browser.new_page() as page:
                    runs.append(await measure(page, feed, url, f"failing-{9999 - number}"))
        await browser.close()
    for label in runs[0]:
        summary(label, [each[label] for each in runs], "ms")
