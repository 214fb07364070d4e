"""What one agent's signals cost a service: nothing for the other agents, and bounded memory."""

import asyncio
import tracemalloc
from unittest.mock import Mock

import msgspec

from kubebus.cache.signals import MAX_SENDER_BYTES, SignalListener
from kubebus_schemas.core.objects import Key
from kubebus_schemas.wire.channels import Signal, encode_chunks
from kubebus_schemas.wire.subjects import Subjects, key_tokens
from tests.support.operations import lines_run

MIB = 2**20


def synced_listener():
    listener = SignalListener(Mock(settings=Mock(cluster="hub")), Signal("note", str), lambda: 0.0)
    listener.caught_up(0)
    return listener


def send(listener, sender, name, value):
    """Returns the subjects. `None` withdraws the value."""
    key, subjects = Key("", name), []
    encoded = b"" if value is None else msgspec.json.encode(value)
    for index, chunk in enumerate(encode_chunks(key, encoded, MIB)):
        subjects.append(Subjects("hub").signals.subject(sender, "note", key_tokens(key), index))
        listener.put(subjects[-1], 1, chunk)
    return subjects


def names(listener, sender):
    return [each.key.name for each in listener.heard(sender, None)]


def test_reading_one_senders_signals_does_not_scan_the_others():
    def cost(senders):
        listener = synced_listener()
        for number in range(10 * senders):
            send(listener, f"m{number % senders}", f"work-{number}", "applied")
        assert len(names(listener, "m0")) == 10
        return lines_run(listener.heard, "m0", None)

    assert cost(100) == cost(1)


async def test_one_sender_cannot_fill_the_memory_and_gets_its_room_back():
    listener = synced_listener()
    listener._reflector = reflector = Mock()
    tracemalloc.start()
    try:
        subjects = [send(listener, "large", f"k{n:02}", "x" * 3 * MIB) for n in range(30)]
        held, _ = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert held < MAX_SENDER_BYTES + MIB
    assert names(listener, "large") == [f"k{number:02}" for number in range(10)]
    await asyncio.sleep(0)
    reflector.forget.assert_any_call(subjects[-1][0])

    send(listener, "other", "k00", "x" * 3 * MIB)
    assert names(listener, "other") == ["k00"]
    send(listener, "large", "k01", None)
    send(listener, "large", "k00", "replaced")
    send(listener, "large", "new", "x" * 3 * MIB)
    assert listener.heard("large", Key("", "k00"))[0].value == "replaced"
    assert names(listener, "large")[-1] == "new"


def test_expired_signals_free_all_of_their_room():
    listener = synced_listener()
    send(listener, "a", "kept", "x")
    before = listener._senders["a"].size
    for subject in send(listener, "a", "large", "x" * 2 * MIB) + send(listener, "b", "k", "x"):
        listener.remove(subject)
    assert {name: each.size for name, each in listener._senders.items()} == {"a": before}
