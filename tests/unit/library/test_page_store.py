"""When the page calls itself stale, and what a slow client of its streams gets."""

import asyncio
from datetime import timedelta

import msgspec

from kubebus.bus.connection import Bus
from kubebus.runtime.clock import now
from kubebus.runtime.settings import Settings
from kubebus.ui.store import SILENT_SECONDS, Item, Listener, Store
from kubebus_schemas.feed import SERVICES
from tests.support.feeds import event_of
from tests.unit.library.virtual_clock import on_virtual_clock


@on_virtual_clock
async def test_the_feed_alone_shows_a_crashed_bridge_whatever_its_clock_says():
    store = Store(Bus(Settings(), "unconnected"))

    def renew(age):
        alive = {"conditions": [{"type": "Alive", "status": "True"}]}
        event = event_of(alive, SERVICES, name="bridge", time=now() - timedelta(seconds=age))
        subject = "kubebus.status.hub.kubebus.services._.bridge"
        store._services.put(subject, 1, msgspec.json.encode(event))

    renew(age=3600)
    assert "not connected" in store.staleness()
    for part in (store._objects, store._services):
        part.caught_up(1)
    assert "no bridge has been heard" in store.staleness()
    renew(age=3600)
    await asyncio.sleep(SILENT_SECONDS - 1)
    assert store.staleness() == ""
    await asyncio.sleep(2)
    assert "no bridge has been heard" in store.staleness()


def test_a_client_that_falls_behind_gets_a_new_list_and_costs_no_more_memory():
    listener, item = Listener(), Item.of(event_of({}))
    listener.must_list = False
    for _ in range(50_000):
        listener.add(item)
    assert (listener.must_list, len(listener.changes)) == (True, 0)
