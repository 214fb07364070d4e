"""Strategies for what a decoder may receive: any bytes, any JSON, and near misses of a message."""

import json

import msgspec
from hypothesis import strategies as st

from tests.support.junk import BODIES

EXTREMES = [
    *(None, True, 0, -1, 2**63, 10**400, 1e308, float("nan"), float("inf"), [], {}, [[]], [{}]),
    *("", "x", "-1", ">", "a b", "\ud800", "\u202e", "x" * 5000),
    *("0001-01-01T00:00:00+23:00", "9999-12-31T23:59:59-23:00", "2030-01-01T00:00:00"),
]
_REMOVE = object()

json_values = st.recursive(
    st.sampled_from(EXTREMES) | st.integers() | st.text(max_size=8),
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=4), inner, max_size=3)
    ),
    max_leaves=6,
)


def _paths(value, path=()):
    yield path
    if isinstance(value, dict | list):
        for step in value if isinstance(value, dict) else range(len(value)):
            yield from _paths(value[step], (*path, step))


def _replaced(value, path, new):
    if not path:
        return None if new is _REMOVE else new
    copy = value.copy()
    if len(path) == 1 and new is _REMOVE:
        del copy[path[0]]
    else:
        copy[path[0]] = _replaced(value[path[0]], path[1:], new)
    return copy


def near_misses(message):
    """The message with each of its values in turn removed, or replaced by each of `EXTREMES`."""
    valid = json.loads(msgspec.json.encode(message))
    return [
        json.dumps(_replaced(valid, path, new)).encode()
        for path in _paths(valid)
        for new in (_REMOVE, *EXTREMES)
    ]


def damaged(encoded):
    """The bytes with a few of them overwritten, inserted or cut."""
    return st.builds(
        lambda at, cut, new: encoded[:at] + new + encoded[at + cut :],
        st.integers(0, len(encoded)),
        st.integers(0, 3),
        st.binary(max_size=3),
    )


def bodies(message):
    return st.one_of(
        st.sampled_from(BODIES),
        st.binary(max_size=32),
        json_values.map(lambda value: json.dumps(value).encode()),
        damaged(msgspec.json.encode(message)),
    )
