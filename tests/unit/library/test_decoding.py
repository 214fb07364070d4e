"""The limits of the one decoder of bus messages, and what it logs and counts."""

import ast
import json
from types import SimpleNamespace

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from kubebus.bus import decoding
from kubebus.bus.connection import Bus
from kubebus.bus.reflector import Reflector
from kubebus.bus.streams import StreamClient
from kubebus.runtime.settings import Settings
from kubebus_schemas.core.documents import nests_deeper_than
from kubebus_schemas.wire.limits import MAX_MESSAGE_BYTES
from kubebus_schemas.wire.subjects import Subjects
from kubebus_schemas.wire.views import Marker
from tests.support.tools import ROOT
from tests.unit.library.mutations import json_values

MIRROR = Subjects("hub").mirror("view")
ON_MARKER = MIRROR.subject("marker")


def depth(value):
    inner = value.values() if isinstance(value, dict) else value
    return 1 + max(map(depth, inner), default=0) if isinstance(value, dict | list) else 0


@given(json_values, st.text('[]{}"\\a', max_size=6), st.integers(0, 5))
def test_nesting_is_counted_outside_strings(value, text, levels):
    document = [text, {text: value}, text]
    assert nests_deeper_than(json.dumps(document).encode(), levels) == (depth(document) > levels)


@pytest.fixture
def counted(monkeypatch):
    counts = []
    monkeypatch.setattr(decoding, "_next_log", {})
    counter = SimpleNamespace(add=lambda amount, labels: counts.append(labels["stream"]))
    monkeypatch.setattr(decoding.metrics, "invalid_messages", counter)
    return counts


def test_each_invalid_message_is_counted_and_few_are_logged_without_content(counted, caplog):
    large, deep = msgspec.json.encode("x" * MAX_MESSAGE_BYTES), b"[" * 451 + b"]" * 451
    assert decoding.decode(ON_MARKER, b'{"epoch":1,"state":"hunter2"}', Marker) is None
    assert decoding.decode(ON_MARKER, large, str) is None
    assert decoding.decode("kubebus.invented.hub", deep, list) is None
    assert decoding.decode(ON_MARKER, deep[1:-1], list)
    assert counted == ["mirror", "mirror", "other"]
    assert [each.rpartition(": ")[2] for each in caplog.messages] == [
        "it is not a valid Marker",
        "it is nested more than 450 levels deep",
    ]


def test_a_handler_that_fails_on_a_message_skips_it(counted, caplog):
    handler = SimpleNamespace(put=lambda subject, sequence, body: int(body))
    Reflector(StreamClient(Bus(Settings(), "unconnected"), MIRROR), handler, [])._receive(
        ON_MARKER, 1, b"hunter2"
    )
    assert counted == ["mirror"]
    assert "raised ValueError" in caplog.text
    assert "hunter2" not in caplog.text


def test_a_handler_that_cannot_write_its_output_stops(counted):
    """As in `kubebus watch | head`. The message is not to blame."""

    def put(subject, sequence, body):
        raise BrokenPipeError

    client = StreamClient(Bus(Settings(), "unconnected"), MIRROR)
    with pytest.raises(BrokenPipeError):
        Reflector(client, SimpleNamespace(put=put), [])._receive(ON_MARKER, 1, b"{}")
    assert not counted


NOT_FROM_THE_BUS = (
    *("kubebus/webhooks/", "bridge/kubebus_bridge/gateway/service_credentials.py"),
    *("kubebus/kube/", "kubebus/auth/", "kubebus/local/", "kubebus/testing/"),  # Kubernetes, files
    *("kubebus/bus/credentials.py", "kubebus/cli/credentials.py", "kubebus/cli/terminal.py"),
    # These five read only what the cache already holds.
    *("kubebus/cache/typed.py", "kubebus/cache/large_values.py"),
    *("kubebus/controller/edits.py", "kubebus/controller/reconciliation.py"),
    "kubebus/controller/predicates.py",
)


def test_only_one_module_decodes_messages():
    """If this fails, call `kubebus.bus.decoding`, or add a file that reads no message above."""

    def decodes(node):
        name = ast.unparse(node.func) if isinstance(node, ast.Call) else ""
        copies = name and node.args and ast.unparse(node.args[0]).startswith("msgspec.json.encode(")
        parsers = ("json.decode", "msgpack.decode", ".Decoder", "json.loads")
        return name.endswith(parsers) and not copies

    sources = {
        str(path.relative_to(ROOT)): path.read_text()
        for folder in ("kubebus", "bridge")
        for path in (ROOT / folder).rglob("*.py")
    }
    decoding_files = [
        name
        for name, text in sources.items()
        if not name.startswith(NOT_FROM_THE_BUS) and any(map(decodes, ast.walk(ast.parse(text))))
    ]
    assert decoding_files == ["kubebus/bus/decoding.py"]
