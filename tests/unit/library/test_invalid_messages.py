"""Every handler of bus messages takes any message, and is left in a state that it can work from."""

import asyncio
import contextlib
import functools
import json
from datetime import UTC, datetime
from types import SimpleNamespace

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

import kubebus as kb
from kubebus.bus import chunking, decoding, jetstream
from kubebus.bus.connection import Bus
from kubebus.bus.errors import BusError
from kubebus.bus.nats_client import NatsClient
from kubebus.bus.ordered_consumer import delivery_of
from kubebus.bus.streams import StoredMessage, StreamClient
from kubebus.cache.changes import ChangeListener
from kubebus.cache.informer import Informer
from kubebus.cache.signals import SignalListener
from kubebus.cli.live_table import table_lines
from kubebus.cli.terminal import age
from kubebus.cli.watch import _format_line
from kubebus.feed.goals import Goal
from kubebus.feed.latest import Subscriber
from kubebus.kube import nesting
from kubebus.runtime.settings import Settings
from kubebus.ui.store import Item
from kubebus_bridge.feed import liveness
from kubebus_bridge.feed.publisher import FeedPublisher
from kubebus_bridge.gateway import requests
from kubebus_bridge.mirror.index import MirrorIndex
from kubebus_bridge.status.reports import ReportCache
from kubebus_schemas.feed import Confirmation, ObjectStatus, Reporter, status_event
from kubebus_schemas.kinds import Pod
from kubebus_schemas.status.display import changes, counts_of
from kubebus_schemas.wire.changes import ChangeHint, ChangeScope
from kubebus_schemas.wire.channels import Chunk, ChunkAssembler, encode_chunks
from kubebus_schemas.wire.limits import MAX_CHUNKS, MAX_MESSAGE_BYTES, MAX_MESSAGE_DEPTH
from kubebus_schemas.wire.reports import Report, ReportMessage, Wait, contested, merge
from kubebus_schemas.wire.subjects import Subjects
from kubebus_schemas.wire.views import Marker, Route, View, shard_of
from tests.support.junk import BODIES, HEADERS, TOKENS
from tests.unit.library.mutations import bodies, damaged, near_misses

SUBJECTS, BUS = Subjects("hub"), Bus(Settings(), "unconnected")
HOST = SimpleNamespace(bus=BUS, subjects=SUBJECTS, settings=BUS.settings, kube=None)
KEY, NOW = kb.Key("ns", "a"), datetime(2030, 1, 1, tzinfo=UTC)
VIEW, SHARD = View(Pod.api, Route("name")), shard_of(KEY)
MIRROR = SUBJECTS.mirror(VIEW.name)
POD = {"metadata": KEY._asdict() | {"uid": "u", "resourceVersion": "7"}, "spec": {"a": "b"}}
((_, ENTRY),) = MirrorIndex(VIEW).upsert(POD, 1)
MARKER = Marker(1, "complete", listed_through=2, position=7)
READY = {"type": "Progressing", "status": "True", "reason": "a", "message": "b"}
REPORT = Report(
    "s", "u", 1, ("a",), ("Progressing",), ("s",), {"a": 1}, (READY,), (Wait("a", "b", NOW),), True
)
STATUS = {"replicas": 1, "observedGeneration": 1, "conditions": [READY | {"type": "Alive"}, READY]}
DATA = ObjectStatus("v1", "CollaSet", *KEY, "u", 1, "7", {"a": "b"}, STATUS, (Reporter("s", 1),))
EVENT = status_event("hub", Pod.api, DATA, NOW)
ON_ENTRY, ON_MARKER = MIRROR.subject(SHARD, *KEY), MIRROR.subject("marker")
ON_REPORT = SUBJECTS.reports.subject("core.pods", *KEY, "s")
ON_STATUS = SUBJECTS.status.subject("core.pods", *KEY)
encode = msgspec.json.encode


def finish(coroutine):
    """Runs a coroutine that never waits."""
    with pytest.raises(StopIteration) as stopped:
        coroutine.send(None)
    return stopped.value.value


def for_any_message_like(valid):
    """Calls the test with seeded junk, and with every near miss of the valid message."""

    def decorate(check):
        @functools.wraps(check)
        def test():
            for body in (encode(valid), *near_misses(valid)):
                check(body)
            given(bodies(valid))(check)()

        del test.__wrapped__  # or pytest would look for a fixture named `body`
        return test

    return decorate


def synced_informer():
    informer = Informer(BUS, VIEW)
    informer.set_shards(range(16))
    (consumer,), changes = informer.consumers, []
    consumer.put(ON_ENTRY, 2, encode(ENTRY))
    consumer.put(ON_MARKER, 3, encode(MARKER))
    consumer.caught_up(3)
    informer.on_change.append(changes.append)
    assert informer.has_synced(SHARD)
    return informer, consumer, changes


def list_again(informer, consumer, entries):
    consumer.put(ON_MARKER, 5, encode(Marker(5, "syncing")))
    for entry in entries:
        consumer.put(ON_ENTRY, 6, encode(replace(entry, epoch=5)))
    consumer.put(ON_MARKER, 7, encode(Marker(5, "complete", listed_through=6)))
    consumer.caught_up(7)
    assert informer.has_synced(SHARD)


@for_any_message_like(ENTRY)
def test_junk_over_an_entry_is_never_a_deletion_and_a_list_repairs_it(body):
    """I2"""
    informer, consumer, changes = synced_informer()
    consumer.put(ON_ENTRY, 4, body)
    if informer.has_synced(SHARD):
        pod = msgspec.json.decode(informer.stores[SHARD].get(KEY).json())
        assert pod["metadata"] == POD["metadata"]
    else:
        assert (changes, informer.has_synced((SHARD + 1) % 16)) == ([], True)
    list_again(informer, consumer, [ENTRY])
    assert informer.stores[SHARD].get(KEY).json() == bytes(ENTRY.body)


def test_an_object_that_went_while_junk_hid_it_is_gone_after_the_list():
    informer, consumer, _ = synced_informer()
    consumer.put(ON_ENTRY, 4, b"junk")
    consumer.put(ON_MARKER, 5, encode(MARKER))
    assert not informer.has_synced(SHARD)
    list_again(informer, consumer, [])
    assert informer.stores[SHARD].get(KEY) is None


def test_junk_in_a_stream_that_was_replaced_does_not_outlast_it():
    informer, consumer, _ = synced_informer()
    consumer.put(ON_ENTRY, 5000, b"junk")
    consumer.interrupted()
    for subject in (ON_ENTRY, ON_MARKER):
        consumer.remove(subject)
    list_again(informer, consumer, [ENTRY])


@for_any_message_like(MARKER)
def test_junk_over_a_marker_is_never_a_complete_view(body):
    informer, consumer, changes = synced_informer()
    consumer.put(ON_MARKER, 4, body)
    if informer.has_synced(SHARD):
        fields = json.loads(body.decode(errors="replace"))
        assert (fields["state"], 1 <= fields["epoch"] <= 4) == ("complete", True)
    list_again(informer, consumer, [])
    assert (changes, informer.stores[SHARD].get(KEY).uid) == ([], "u")


@given(st.text("0123456789.-_ans٣", min_size=1, max_size=8))
def test_a_mirrors_subject_that_does_not_parse_changes_no_object(suffix):
    informer, consumer, _ = synced_informer()
    consumer.put(MIRROR.subject(suffix), 4, encode(ENTRY))
    list_again(informer, consumer, [])
    if MIRROR.subject(suffix) != ON_ENTRY:
        consumer.remove(MIRROR.subject(suffix))
    assert [key for store in informer.stores.values() for key in store.parents()] == [KEY]


@for_any_message_like(ReportMessage(KEY, REPORT, trace="00"))
def test_a_report_that_is_kept_can_be_merged_and_shown(body):
    cache = ReportCache(HOST, Pod.api, lambda key, trace: None, lambda: None)
    cache.put(ON_REPORT, 1, encode(ReportMessage(KEY, REPORT)))
    cache.put(ON_REPORT, 2, body)
    (report,) = finish(cache.reports(KEY, 1))
    assert (cache.reported_keys(), report.service) == ([KEY], "s")
    assert encode(merge(STATUS, [report, REPORT], NOW))
    assert all(contested([report, REPORT]))
    assert all(age(wait.since) for wait in report.waits)


class Chunks:
    """Stores what `chunking` puts, so that a test can count and change it."""

    def __init__(self, size):
        self.bus = SimpleNamespace(connection=SimpleNamespace(max_body_bytes=size))
        self.stored, self.reads = {}, 0

    async def put(self, subject, body):
        self.stored[subject] = body

    async def last(self, subject):
        self.reads += 1
        return StoredMessage(1, self.stored[subject]) if subject in self.stored else None


CHUNKS = Chunks(100)
CHUNKED = finish(chunking.pack(CHUNKS, ON_REPORT, KEY, REPORT))


@for_any_message_like(CHUNKED)
def test_a_chunked_report_is_read_whole_or_not_at_all(body):
    CHUNKS.reads = 0
    report = finish(chunking.read(CHUNKS, ON_REPORT, body))
    assert report == REPORT or (report is None and body != encode(CHUNKED))
    assert CHUNKS.reads <= CHUNKED.parts + 1


def test_a_report_past_the_size_limit_is_neither_sent_nor_read_to_its_end():
    chunks, megabyte = Chunks(2**20), bytes(2**20)
    large = replace(REPORT, fields={"a": "x" * MAX_MESSAGE_BYTES})
    with pytest.raises(kb.KubebusError, match="ns/a, because it is larger than 16 MiB"):
        finish(chunking.pack(chunks, ON_REPORT, KEY, large))
    chunks.stored = {f"{ON_REPORT}.{CHUNKED.digest}.{n}": megabyte for n in range(MAX_CHUNKS)}
    message = encode(replace(CHUNKED, parts=MAX_CHUNKS))
    assert (finish(chunking.read(chunks, ON_REPORT, message)), chunks.reads) == (None, 17)


def check_goals(data, desired=None):
    for goal in map(Goal.parse, ("rollout", "delete", "condition=Progressing")):
        assert isinstance(goal.missing(data, desired) + goal.stuck(data), str)


@for_any_message_like(EVENT)
def test_an_event_that_is_kept_can_be_shown_judged_and_followed_by_another(body):
    events, feed = [], FeedPublisher(HOST, Pod.api, lambda: None, lambda: None)
    Subscriber(BUS, events.append).put(ON_STATUS, 1, body)
    feed.put(ON_STATUS, 1, encode(EVENT))
    feed.put(ON_STATUS, 2, body)
    for event in events:
        assert all([_format_line(event), age(event.time), encode(Item.of(event))])
        assert table_lines([event], 80, 24)
        assert encode([changes(EVENT, event), counts_of(event.data)])
        assert event.data.key == KEY
        check_goals(event.data)
    assert feed.last(KEY) == (events[0].data if events else DATA)
    assert encode(liveness.liveness_event("bridge", {"status": "True"}, {}, feed.last(KEY)))


@for_any_message_like(Confirmation(data=DATA, desired_replicas=1))
def test_any_confirmation_can_be_judged(body):
    if reply := decoding.decode("subject", body, Confirmation):
        check_goals(reply.data, reply.desired_replicas)


@for_any_message_like(ChangeHint("epoch", 2, (ChangeScope("pods", "ns"),)))
def test_a_change_is_noticed_after_any_hint(body):
    listener, scope = ChangeListener(BUS), ChangeScope("secrets", "")
    versions = []
    for data in (encode(ChangeHint("epoch", 1)), body, encode(ChangeHint("epoch", 3, (scope,)))):
        finish(listener._receive(SimpleNamespace(subject=SUBJECTS.changes, data=data)))
        versions.append(listener.version(scope))
    assert versions[2] > versions[1]


VALUE = encode(["a" * 40])
PARTS = encode_chunks(KEY, VALUE, 2048 + 30)
PART, EDGES = msgspec.msgpack.decode(PARTS[0], type=Chunk), st.sampled_from([-1, 0, 1, 2, 2**63])
chunk_messages = st.lists(
    st.one_of(
        st.sampled_from(PARTS),
        damaged(PARTS[0]),
        st.binary(max_size=32),
        st.sampled_from([b"\x81\xa1a" + b"\x91" * 50_000, b"\xdd\xff\xff\xff\xff", *BODIES]),
        st.builds(replace, st.just(PART), index=EDGES, count=EDGES).map(msgspec.msgpack.encode),
        bodies(["a"]).map(lambda value: encode_chunks(KEY, value, 2**20)[0]),
    ),
    max_size=4,
)


@given(chunk_messages, st.sampled_from(["ns.a.0", "ns.a", "x", "ns.b.0"]))
def test_a_signal_is_heard_after_any_messages(messages, suffix):
    listener = SignalListener(BUS, kb.Signal("s", list[str]), lambda: 0.0)
    listener.caught_up(0)
    for body in messages:
        listener.put(SUBJECTS.signals.subject("node.s", suffix), 1, body)
    for body in PARTS * 2:  # an agent resends its signals
        listener.put(SUBJECTS.signals.subject("node.s.ns.a.0"), 2, body)
    assert [(each.key, each.value) for each in listener.heard(None, None)] == [(KEY, ["a" * 40])]


@given(chunk_messages)
def test_an_order_arrives_after_any_messages(messages):
    agent, last = kb.AgentContext(HOST, "node"), encode_chunks(KEY, b'["last"]', 2**20)
    for body in (*messages, *last):
        finish(agent._receive(SimpleNamespace(subject=SUBJECTS.orders("node", "o"), data=body)))
    orders = agent.orders(kb.Order("o", list[str]))
    while (value := finish(anext(orders))) != ["last"]:
        assert isinstance(value, list)


def test_a_signal_may_be_none():
    listener = SignalListener(BUS, kb.Signal("s", int | None), lambda: 0.0)
    listener.caught_up(0)
    listener.put(SUBJECTS.signals.subject("node.s.ns.a.0"), 1, *encode_chunks(KEY, b"null", 4096))
    assert [each.value for each in listener.heard(None, None)] == [None]


@given(st.binary(min_size=1, max_size=64), st.integers(1, 8), st.randoms())
def test_chunks_make_their_value_in_any_order(value, size, random):
    parts, assembler = encode_chunks(KEY, value, 2048 + size), ChunkAssembler()
    random.shuffle(parts)
    results = [assembler.add(decoding.decode_chunk("subject", each)) for each in parts]
    assert (results, assembler.size) == ([None] * (len(parts) - 1) + [value], 0)


CONFIG = {"durable_name": "a", "filter_subjects": [ON_STATUS], "inactive_threshold": 1}


@for_any_message_like(
    {"subjects_filter": ">", "offset": 1, "last_by_subj": ON_STATUS, "config": CONFIG}
)
def test_the_gateway_refuses_or_forwards_any_request(body):
    for verb in ("STREAM.INFO", "STREAM.MSG.GET", "CONSUMER.CREATE"):
        subject = SUBJECTS.gateway.subject("subscriber+name+id+ns", verb, SUBJECTS.status.name)
        with contextlib.suppress(BusError):  # it was forwarded, and there is no connection
            reply = finish(requests.answer(BUS, SimpleNamespace(subject=subject, data=body)))
            assert json.loads(reply)["error"]["code"] in (400, 403)


@for_any_message_like({"seq": 1, "error": {"code": 400, "err_code": 10071, "description": "a"}})
def test_any_acknowledgement_is_a_sequence_or_a_bus_error(body):
    reply = asyncio.Future(loop=SimpleNamespace(get_debug=lambda: False))
    reply.set_result(body)
    with contextlib.suppress(BusError):
        assert isinstance(finish(StreamClient(BUS, MIRROR).wait_for_ack(reply)), int)
    with contextlib.suppress(BusError), jetstream.translated_errors("stream"):
        assert not jetstream.decode_response(body).get("error")


@given(damaged(b"$JS.ACK.stream.consumer.1.20.3.1700000000.0"))
def test_any_reply_subject_gives_sequences_or_a_bus_error(reply):
    with contextlib.suppress(BusError):
        numbers = delivery_of(SimpleNamespace(subject="a", reply=reply.decode("latin-1")))
        assert [type(each) for each in numbers] == [int] * 3


any_subject = st.sampled_from(TOKENS) | st.binary(min_size=1, max_size=8).filter(
    lambda subject: not set(subject) & set(b" \t\r\n")
)
any_headers = st.sampled_from(HEADERS) | damaged(b"NATS/1.0 100 Idle\r\nA: b\r\n\r\n")


@given(any_subject, any_subject | st.just(b""), any_headers | st.just(b""))
def test_the_client_delivers_a_body_whatever_its_subjects_and_headers(subject, reply, headers):
    client, queue = NatsClient(lambda: None), asyncio.Queue()
    limits = dict.fromkeys(["_received", "_max_msgs", "_pending_size", "_pending_bytes_limit"], 0)
    client._subs[1] = SimpleNamespace(_jsi=None, _future=None, _pending_queue=queue, **limits)
    sizes = (b"%d " % len(headers) if headers else b"") + b"%d" % (len(headers) + 4)
    line = b" ".join(filter(None, [b"HMSG" if headers else b"MSG", subject, b"1", reply, sizes]))
    finish(client._ps.parse(b"%s\r\n%sbody\r\n" % (line, headers)))
    message = queue.get_nowait()
    assert (message.data, message.reply.encode() in (reply, b"")) == (b"body", True)


@pytest.mark.parametrize("levels", [200, 300, 400, MAX_MESSAGE_DEPTH + 1, 9000])
def test_an_object_of_any_depth_gets_through(levels):
    """I10"""
    text = encode(POD)[:-1] + b',"deep":' + b"[" * levels + b"]" * levels + b"}"
    ((_, entry),) = MirrorIndex(VIEW).upsert(nesting.decode(text), 1)
    informer, consumer, changes = synced_informer()
    consumer.put(ON_ENTRY, 4, encode(entry))
    assert (informer.has_synced(SHARD), len(changes)) == (True, 1)
