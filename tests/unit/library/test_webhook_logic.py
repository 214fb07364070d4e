"""A defaulter's patch, and the rotation of the webhooks' certificates."""

from datetime import UTC, datetime, timedelta

import jsonpatch
from hypothesis import given
from hypothesis import strategies as st

from kubebus.webhooks import certificates
from kubebus_schemas.core.patches import carry_edit, json_patch

HOST, START = "kubebus-a.team.svc", datetime(2030, 1, 1, tzinfo=UTC)
KEYS = st.sampled_from(["a", "name", "x/y", "~0", "", "-"])
VALUES = st.recursive(
    st.integers(0, 2) | st.sampled_from(["", "b"]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner, max_size=3),
    max_leaves=12,
)
DOCUMENTS = st.dictionaries(KEYS, VALUES, max_size=4)


def without_undeclared(value):
    if isinstance(value, dict):
        return {k: without_undeclared(v) for k, v in value.items() if k != "undeclared"}
    return [*map(without_undeclared, value)] if isinstance(value, list) else value


def with_undeclared(value):
    if isinstance(value, dict):
        return {k: with_undeclared(v) for k, v in value.items()} | {"undeclared": 1}
    return [*map(with_undeclared, value)] if isinstance(value, list) else value


@given(DOCUMENTS, DOCUMENTS)
def test_the_patch_makes_the_edit_and_keeps_undeclared_fields(before, after):
    document = with_undeclared(before)
    patched = jsonpatch.apply_patch(
        document, json_patch(document, carry_edit(document, before, after))
    )
    assert without_undeclared(patched) == after
    assert "undeclared" in patched


def test_an_item_keeps_its_undeclared_fields_when_it_moves_and_never_gets_anothers():
    document = [{"name": "a", "env": 1}, {"name": "b", "env": 2}]
    before, after = [{"name": "a"}, {"name": "b"}], [{"name": "c"}, {"name": "a", "image": "x"}]
    assert carry_edit(document, before, after) == [{"name": "c"}, after[1] | {"env": 1}]


@given(st.lists(st.integers(1, 20 * 24), min_size=20, max_size=40))
def test_a_certificate_is_served_only_if_it_was_published_before_and_is_valid(hours):
    now, published = START, certificates.rotated([], HOST, START)
    for step in hours:
        now += timedelta(hours=step)
        pairs = certificates.rotated(certificates.parse(certificates.as_text(published)), HOST, now)
        served = certificates.to_serve(pairs, now)
        assert served in published
        assert served.is_valid_for(HOST, now)
        assert len(pairs) <= 2
        published = pairs


def test_a_certificate_that_is_damaged_expired_or_for_another_name_is_replaced():
    good, other = certificates.issue(HOST, START), certificates.issue("other.team.svc", START)
    expired = certificates.issue(HOST, START - certificates.LIFETIME)
    for bad in (other, expired, good._replace(key=other.key), good._replace(certificate=b"junk")):
        (replacement,) = certificates.rotated([bad], HOST, START)
        assert replacement.is_valid_for(HOST, START)
        assert replacement != bad
    assert certificates.rotated([good], HOST, START) == [good]
