"""Seeded properties of the parsers of selectors, quantities and subjects."""

import re
import string
import tracemalloc
from decimal import Context, Decimal
from fractions import Fraction
from urllib.parse import unquote

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from kubebus_schemas.core.objects import Key
from kubebus_schemas.core.quantities import parse_quantity
from kubebus_schemas.core.selectors import LabelSelector, Requirement
from kubebus_schemas.wire.grants import intersect_filters
from kubebus_schemas.wire.subjects import Subjects, is_well_formed, key_tokens, purpose_of, token

NAMES = ["a", "in", "notin", "A.b_c-9", "x" * 63]
keys = st.sampled_from([*NAMES, "example.com/a", f"{'a.' * 126}a/b"])
values = st.sampled_from(["", *NAMES])
requirements = st.builds(
    Requirement, keys, st.sampled_from(["Exists", "DoesNotExist"])
) | st.builds(
    Requirement, keys, st.sampled_from(["In", "NotIn"]), st.lists(values, min_size=1).map(tuple)
)
labels = st.dictionaries(keys, values)


@given(st.builds(LabelSelector, labels, st.lists(requirements, max_size=3).map(tuple)), labels)
def test_a_selector_means_the_same_after_it_is_printed_and_parsed(selector, given_labels):
    parsed = LabelSelector.parse(str(selector))
    assert LabelSelector.parse(str(parsed)) == parsed
    for each in (given_labels, given_labels | selector.match_labels):
        assert parsed.matches(each) == selector.matches(each)


def is_name(text):
    inner = set(string.ascii_letters + string.digits + "-_.")
    return 0 < len(text) <= 63 and set(text) <= inner and (text[0] + text[-1]).isalnum()


def is_key(text):
    prefix, slash, name = text.rpartition("/")
    parts = [re.fullmatch("[a-z0-9]([-a-z0-9]*[a-z0-9])?", each) for each in prefix.split(".")]
    return is_name(name) and (not slash or (all(parts) and len(prefix) <= 253))


def kubernetes_accepts(text):
    """The grammar in the comment of apimachinery's `labels.Parse`, over that lexer's tokens."""
    symbols = {"!": "!", "=": "=", "==": "=", "!=": "=", "(": "(", ")": ")", ",": ","}

    def kind(word):
        if word in ("in", "notin"):
            return "i"
        return symbols.get(word) or ("n" if is_name(word) else "k" if is_key(word) else "?")

    tokens = "".join(map(kind, re.findall(r"[!=]=|[!=(),]|[^!=(), \t\r\n]+", text)))
    term = r"(![kni]|[kni](=[ni]?|i\([ni]?(,[ni]?)*\))?)"
    return re.fullmatch(f"({term}(,{term})*)?", tokens) is not None


PIECES = [*"ab,,!=() \t\n/.-", " in ", " notin ", "a=b", "(a,b)", "A", "\xa0", "\f", "x" * 63]


@settings(max_examples=500)
@given(st.lists(st.sampled_from(PIECES), max_size=7).map("".join))
@example("a..b/c")
@example("a.-b/c")
@example("a\xa0=\xa0b")
@example("a,")
@example("a in (b),(")
def test_a_selector_is_accepted_exactly_if_kubernetes_grammar_has_it(text):
    if kubernetes_accepts(text):
        assert bool(LabelSelector.parse(text).match_expressions) == bool(text.strip())
    else:
        with pytest.raises(ValueError, match=r"is not a label test; write key"):
            LabelSelector.parse(text)


@pytest.mark.parametrize("piece", [",", "(", "a", " ", "a.", "a in (", "=", "a,"])
def test_a_very_long_selector_gets_a_short_refusal(piece):
    with pytest.raises(ValueError, match="is not a label test") as refusal:
        LabelSelector.parse(piece * 50_000 + "?")
    assert len(str(refusal.value)) < 600


DECIMAL = dict(zip([*"num", "", *"kMGTPE"], range(-9, 19, 3), strict=True))
BINARY = {f"{letter}i": 10 * power for power, letter in enumerate("KMGTPE", 1)}


def by_kubernetes_grammar(text):
    """The value by the grammar in the comment of apimachinery's `Quantity`, or `None`."""
    number, suffix = re.match(r"([-+]?[0-9.]*)(.*)", text, re.S).groups()
    if number.count(".") > 1 or not number.strip("+-."):
        return None
    if suffix in BINARY:
        return Fraction(Decimal(number)) * 2 ** BINARY[suffix]
    if suffix in DECIMAL or re.fullmatch("[eE][-+]?[0-9]{1,3}", suffix):
        exponent = DECIMAL[suffix] if suffix in DECIMAL else int(suffix[1:])
        return Fraction(Decimal(number).scaleb(exponent, Context(prec=200)))
    return None


@settings(max_examples=500)
@given(
    st.tuples(
        st.sampled_from(["", "", "+", "-", " "]),
        st.text("0123456789.", max_size=6) | st.text("1._/٣ ", max_size=3),
        st.sampled_from([*DECIMAL, *BINARY, "e3", "E-3", "e+999", "K", "ki", "e", "e1.5", "\n"]),
    ).map("".join)
)
def test_a_quantity_has_the_value_that_kubernetes_grammar_gives_it(text):
    assert parse_quantity(text) == by_kubernetes_grammar(text)


@pytest.mark.parametrize(
    "text", ["1e999999999", "1e-999999999", "9" * 10**6, "." + "9" * 10**6], ids=range(4)
)
def test_a_quantity_past_the_limits_is_refused_before_it_is_computed(text):
    tracemalloc.start()
    try:
        assert parse_quantity(text) is None
        assert tracemalloc.get_traced_memory()[1] < 100_000
    finally:
        tracemalloc.stop()


texts = st.text("._%2E5F*> \r\n\x00aé\udcff", max_size=4) | st.text(max_size=20)


@given(texts)
def test_a_token_is_safe_in_a_subject_and_can_be_read_back(text):
    encoded = token(text)
    assert is_well_formed(encoded)
    assert "." not in encoded
    read = "" if encoded == "_" else unquote(encoded.replace("_", "."), errors="surrogatepass")
    assert read == text


@given(texts, texts)
def test_long_names_give_short_subjects_that_differ(one, other):
    one, other = (Key("n" * 63, "é" * 500 + each) for each in (one, other))
    subject = Subjects("hub").status.subject("core.pods", key_tokens(one))
    assert (is_well_formed(subject), purpose_of(subject)) == (True, "status")
    assert (key_tokens(one) == key_tokens(other)) == (one == other)


def matches(filter, subject):
    pattern = re.escape(filter).replace(r"\*", "[^.]+")
    return re.fullmatch(re.sub(">$", ".+", pattern), subject) is not None


def dotted(*tokens):
    return st.lists(st.sampled_from(tokens), min_size=1, max_size=3).map(".".join)


@settings(max_examples=300)
@given(dotted("a", "b", "*", "*", ">", ""), dotted("a", "*"), st.booleans(), dotted("a", "b"))
def test_an_intersection_of_filters_matches_what_both_match(wanted, allowed, open_ended, subject):
    allowed += ".>" * open_ended
    found = any(matches(each, subject) for each in intersect_filters(wanted, [allowed]))
    assert found == (matches(wanted, subject) and matches(allowed, subject))
