"""Which of a signal's values requeue the objects that have read it."""

import msgspec

import kubebus as kb
from kubebus.bus.connection import Bus
from kubebus.cache.signals import SignalListener
from kubebus.controller.dependencies import DependencyTracker
from kubebus.controller.sources import Dependency, Sources
from kubebus.runtime.settings import Settings
from kubebus_schemas.kinds import Pod
from kubebus_schemas.wire.channels import encode_chunks
from kubebus_schemas.wire.subjects import Subjects, key_tokens

KEY, EVERY, FILTERED = kb.Key("", "k"), kb.Key("ns", "every"), kb.Key("ns", "filtered")


def test_wakes_on_filters_new_values_for_one_reconcile_of_one_object():
    signal, woken = kb.Signal("count", int), []
    listener = SignalListener(Bus(Settings(), "unconnected"), signal, lambda: 0)
    sources = Sources(None, {}, {}, {signal: listener}, None, [])
    tracker = DependencyTracker(kb.Controller(Pod), sources, lambda key, _: woken.append(key), id)
    subject = Subjects("hub").signals.subject("agent", "count", key_tokens(KEY), 0)

    def woken_by(value):
        woken.clear()
        listener.put(subject, 1, *encode_chunks(KEY, msgspec.json.encode(value), 4096))
        return set(woken)

    unfiltered = Dependency(listener, ("agent", KEY))
    tracker.depend(EVERY, unfiltered)
    tracker.depend(FILTERED, unfiltered._replace(wakes_on=lambda count: count // 10))
    tracker.depend(FILTERED, unfiltered)
    both = {EVERY, FILTERED}
    assert [woken_by(1), woken_by(2), woken_by(10)] == [both, {EVERY}, both]
    listener.caught_up(0)
    assert [woken_by(11), woken_by(12)] == [both, {EVERY}]  # the first is the first that is live
    tracker.forget(FILTERED)
    tracker.depend(FILTERED, unfiltered)
    assert woken_by(13) == both
    tracker.depend(FILTERED, unfiltered._replace(wakes_on=lambda count: count // 10))
    tracker.depend(FILTERED, unfiltered._replace(wakes_on=lambda count: count % 2))
    assert [woken_by(15), woken_by(16), woken_by(20)] == [{EVERY}, both, both]
