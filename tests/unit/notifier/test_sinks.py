"""Which URLs are allowed, and what a Secret may hold. No request is sent."""

import pytest

import kubebus as kb
from kubebus_schemas.apis.notifications import SecretReference, Sink
from kubebus_services.notifier.allow_list import AllowList
from kubebus_services.notifier.endpoint import endpoint_of, parse_url

ALLOWED = AllowList(["https://hooks.example/team", "https://*.chat.example", "http://[::1]:*"])
SINK = Sink(secret_ref=SecretReference("hook"))
URL = b"https://hooks.example/team/hush"


@pytest.mark.parametrize(
    "url",
    [
        *("https://hooks.example/team", "https://HOOKS.example:443/team/a?b=/../c"),
        *("https://a.b.chat.example", "http://[::1]:1/x", "https://u:p@hooks.example/team/"),
    ],
)
def test_allowed(url):
    assert ALLOWED.allows(parse_url(url))
    assert not AllowList([]).allows(parse_url(url))


@pytest.mark.parametrize(
    "url",
    [
        *("http://hooks.example/team", "https://hooks.example:444/team", "https://chat.example"),
        *("https://hooks.example/teams", "https://hooks.example/?/team", "https://xchat.example"),
        *("https://hooks.example.other.example/team", "https://hooks.example@other.example/team"),
        *("https://[::1%25.chat.example]/", "https://127.0.0.1%00.chat.example/"),
        *("https://other.example/.chat.example", "https://other.example#.chat.example"),
        *(
            f"https://hooks.example/team/{up}x"
            for up in ("../", "%2e%2e/", "..%2f", "..;/", "..\\")
        ),
        *("https://hooks.example/team/%252e%252e/x", "https://other.example\\.chat.example"),
        *("ftp://hooks.example/team", "https://hooks.example/team/\r\nx", "https://[", "//a", ""),
    ],
)
def test_not_allowed(url):
    parsed = parse_url(url)
    assert parsed is None or not ALLOWED.allows(parsed)


@pytest.mark.parametrize(
    "entry", ["*", "hooks.example", "https://*", "http://*.0.0.1", "https://a/*", "https://a:99999"]
)
def test_an_entry_that_is_not_valid_is_refused(entry):
    with pytest.raises(ValueError, match="is no allowed sink"):
        AllowList([entry])


def test_a_secret_from_a_windows_editor_gives_the_same_endpoint():
    clean = {"url": URL, "headers": b"A: 1\nB: 2", "signingKey": b"whsec_a2V5"}
    saved = {
        k: b"\xef\xbb\xbf" + v.replace(b"\n", b" \r\n\r\n") + b"\r\n" for k, v in clean.items()
    }
    endpoint = endpoint_of(SINK, saved, ALLOWED)
    assert endpoint == endpoint_of(SINK, clean, ALLOWED)
    assert (endpoint.headers, endpoint.signing_key) == ((("A", "1"), ("B", "2")), b"key")
    assert "hush" not in repr(endpoint)


@pytest.mark.parametrize(
    ("secret", "cause"),
    [
        ({"password": b"hush"}, "none of the keys"),
        ({"url": b"hush"}, "not an http or https URL"),
        ({"url": b"https://hush.example/"}, "not an allowed sink"),
        ({"url": URL.decode().encode("utf-16")}, "not UTF-8"),
        ({"url": URL, "headers": b"A: 1\nhush"}, "line 2"),
        ({"url": URL, "headers": b"Host: hush"}, "which the notifier sets"),
        ({"url": URL, "signingKey": b"whsec_hush!"}, "base64"),
    ],
)
def test_a_mistake_is_named_and_no_value_is_quoted(secret, cause):
    with pytest.raises(kb.Stalled, match=cause) as raised:
        endpoint_of(SINK, secret, ALLOWED)
    assert "hush" not in raised.value.message
