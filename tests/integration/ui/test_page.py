"""`kubebus ui`, in headless Chromium and as tools read it.

Set KUBEBUS_TEST_SCREENSHOTS to a folder to keep a picture of each view, at two widths.
"""

import json
import os
import shutil

import aiohttp
import pytest
from playwright.async_api import async_playwright, expect

from kubebus_schemas.apis.fleet.placement import ClusterResourcePlacement
from kubebus_schemas.collaset import CollaSet
from kubebus_schemas.feed import SERVICES, Reporter
from tests.support.feeds import THINGS, own_feed
from tests.support.pages import running_ui
from tests.support.sets import template
from tests.support.widgets import Widgets, publishing_agent
from tests.support.world import BRIDGE

MARKUP = '<img src=x onerror="document.title=1"><b>bold</b>'
DESKTOP, PHONE = {"width": 1200, "height": 860}, {"width": 375, "height": 760}
TOKEN = "0123456789abcdef"

expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")
async def browser():
    if not (program := shutil.which("chromium")):
        pytest.skip("install the package chromium")
    async with async_playwright() as playwright:
        browser = await playwright.chromium.launch(executable_path=program)
        yield browser
        await browser.close()


@pytest.fixture
async def page(browser):
    """It fails the test if a script raises, or anything is asked of another host."""
    page, errors, urls = await browser.new_page(viewport=DESKTOP), [], []
    page.on("pageerror", lambda error: errors.append(error))
    page.on("request", lambda request: urls.append(request.url))
    yield page
    await page.close()
    assert errors == []
    assert [url for url in urls if not url.startswith("http://127.0.0.1:")] == []


async def fits_both_widths(page, name):
    for size, viewport in (("phone", PHONE), ("desktop", DESKTOP)):
        await page.set_viewport_size(viewport)
        await page.evaluate("new Promise((r) => requestAnimationFrame(() => setTimeout(r)))")
        assert await page.evaluate("document.documentElement.scrollWidth") <= viewport["width"]
        if folder := os.environ.get("KUBEBUS_TEST_SCREENSHOTS"):
            await page.screenshot(path=f"{folder}/{name}-{size}.png")


async def test_the_page_follows_a_rollout_a_broken_image_and_a_lost_bridge(world, space, page):
    await space.running("api", replicas=2)
    await space.running(replicas=8)
    rows, title = page.locator(".objects li"), page.locator(".title")
    async with running_ui(world) as url:
        await page.goto(url)
        await expect(page.locator("#connection")).to_have_text("live")
        assert "token" not in page.url
        await page.get_by_label("Filter").fill(space.namespace)
        await expect(rows).to_contain_text(["/api", "/web"])

        await rows.get_by_text("/web").click()
        await space.edit(template=template("app:v2"))
        await expect(page.locator(".timeline")).to_contain_text("spec edited (generation 2)")
        await space.settled(replicas=8)
        await expect(title.locator(".badge")).to_have_text("healthy")
        await expect(page.locator("figcaption")).to_contain_text("updatedReplicas 8")
        await fits_both_widths(page, "rollout")

        await space.edit(template=template("app:broken"), progressDeadlineSeconds=2)
        await expect(title.locator(".badge")).to_have_text("failing")
        await expect(title).to_contain_text("ready 6/8")
        await expect(page.locator(".waits")).to_contain_text("the rollout's budget")
        await expect(page.locator(".waits")).to_contain_text("app:broken: ErrImagePull")
        await fits_both_widths(page, "broken")
        await page.get_by_role("link", name="Objects").click()
        await expect(rows).to_contain_text(["/web", "/api"])
        await fits_both_widths(page, "objects")

        await page.get_by_role("link", name="Services", exact=True).click()
        await expect(page.locator("[data-service=collaset-update]")).to_contain_text("shards 16")
        await fits_both_widths(page, "services")
        await world.kill(BRIDGE)
        await expect(page.get_by_role("alert")).to_contain_text("stale: no bridge")
        await fits_both_widths(page, "stale")
        await world.kube.delete(CollaSet.api, space.key("api"))
        await world.restart_nats(wipe=True)
        await world.start(BRIDGE)
        await expect(page.locator("#connection")).to_have_text("live")
        await page.get_by_role("link", name="Objects").click()
        await expect(rows).to_contain_text(["/web"])
        await expect(rows).to_have_count(1)


def condition(type, holds, reason="", message=""):
    return {"type": type, "status": str(holds), "reason": reason, "message": message}


async def test_the_page_draws_few_of_5000_objects_keeps_text_as_text_and_reconnects(world, page):
    failing = {"conditions": [condition("Ready", False, "Odd", MARKUP + "x" * 200)], MARKUP: 0}
    clusters = [
        {"clusterName": "east", "conditions": [condition("Available", True)]},
        {"clusterName": "west", "conditions": [condition("Applied", False, "Refused", MARKUP)]},
    ]
    placed = {"placementStatuses": clusters, "conditions": [condition("Applied", False)]}
    rows = page.locator(".objects li")
    async with own_feed(world.settings) as feed:
        await feed.count([f"thing-{number}" for number in range(5000)], [1])
        await feed.publish(odd := "z:<b>?#%25 x", failing)
        await feed.publish(
            "shop", placed, ClusterResourcePlacement.api, reporters=(Reporter("p", 1),)
        )
        env = feed.environment() | {"KUBEBUS_UI_TOKEN": TOKEN}
        async with running_ui(world, env=env) as url:
            await page.goto(url)
            await page.get_by_label("Token").fill(TOKEN)
            await page.get_by_role("button", name="Open").click()
            await expect(page.locator("[data-health=healthy]")).to_contain_text("5,000")
            await expect(rows).to_have_count(100)
            await expect(page.get_by_role("alert")).to_contain_text("no bridge")
            await rows.get_by_role("link", name=odd).click()
            await expect(page.locator(".timeline")).to_contain_text(MARKUP)
            assert await page.locator("main img, main b").count() == 0
            await fits_both_widths(page, "markup")
            await page.get_by_role("link", name="Placements").click()
            await expect(page.locator("section")).to_contain_text([MARKUP, "east"])
            await fits_both_widths(page, "placements")
            await page.get_by_role("link", name="Objects").click()
            await page.get_by_label("Filter").fill("thing-4999")
            await expect(rows).to_have_count(1)
        await expect(page.get_by_role("alert")).to_contain_text("kubebus ui does not answer")
        await feed.publish("thing-4999", {"n": 2})
        await feed.publish(BRIDGE, {"conditions": [condition("Alive", True)]}, SERVICES)
        async with running_ui(world, url.removeprefix("http://").rstrip("/"), env):
            await expect(rows).to_contain_text(["n 2"])
            await expect(page.get_by_role("alert")).to_be_hidden()


async def test_tools_get_json_and_events_only_with_the_token(world):
    async with (
        own_feed(world.settings) as feed,
        running_ui(world, env=feed.environment()) as url,
        aiohttp.ClientSession(url.partition("#")[0]) as session,
    ):
        headers = {"Authorization": f"Bearer {url.partition('#token=')[2]}"}
        for path in ("objects", "objects/a/b/c", "services", "clusters", "events", "rows"):
            for wrong in ({}, {"Authorization": "Bearer é"}):
                assert (await session.get(f"/api/{path}", headers=wrong)).status == 401
        assert (await session.post("/api/objects", headers=headers)).status == 405
        assert (await session.get("/api/objects?kind=x", headers=headers)).status == 400

        async with session.get("/api/events?namespace=ns", headers=headers) as stream:

            async def next_status():
                while not (block := await stream.content.readuntil(b"\n\n")).startswith(
                    b"event: s"
                ):
                    assert block
                return json.loads(block.partition(b"data: ")[2])

            await feed.publish("a", {"n": 1}, namespace="other")
            await feed.publish("a", {"n": 2})
            assert (await next_status())["data"]["status"] == {"n": 2}
            listed = await (await session.get("/api/objects?namespace=ns", headers=headers)).json()
            (row,) = listed["objects"]
            assert (row["id"], row["columns"]) == (f"{THINGS.resource}/ns/a", {"N": "2"})
            await feed.publish("a", {"n": 2}, deleted=True)
            assert (await next_status())["type"] == "kubebus.status.deleted.v1"
        assert (await session.get(f"/api/objects/{row['id']}", headers=headers)).status == 404


async def test_the_header_switches_to_a_members_feed(world, space, page):
    widgets = await Widgets(space).install()
    await widgets.create("on-the-edge")
    async with (
        world.running(publishing_agent(widgets), agent_name="edge"),
        running_ui(world) as url,
    ):
        await page.goto(url)
        await page.get_by_label("Cluster").select_option("edge")
        await expect(page.locator(".objects li")).to_contain_text(["/on-the-edge"])
        await expect(page.locator("#connection")).to_have_text("live")
        await expect(page.get_by_label("Cluster")).to_have_value("edge")
        await fits_both_widths(page, "member")
        await page.locator(".objects li").get_by_text("/on-the-edge").click()
        await expect(page.locator(".title")).to_contain_text("on-the-edge")
