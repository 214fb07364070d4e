"""A sink's URL, headers and signing key, from its spec and its Secret. No I/O.

Any part of a Secret's URL may be a password, so no message quotes it.
"""

import base64
import re
from collections.abc import Mapping
from dataclasses import dataclass

from yarl import URL

import kubebus as kb
from kubebus_schemas.apis.notifications import Sink
from kubebus_services.notifier.allow_list import AllowList

# The names are fixed, so that a subscription cannot send what other Secrets hold.
_KEYS = ("url", "headers", "signingKey")
_HEADER = re.compile(r"([-!#$%&'*+.^_`|~0-9A-Za-z]+):[ \t]*([\t\x20-\x7e]*)")
_RESERVED_HEADERS = (
    *("host", "content-length", "content-encoding", "transfer-encoding", "connection", "upgrade"),
    *("expect", "idempotency-key", "webhook-id", "webhook-timestamp", "webhook-signature"),
)
_MAX_VALUE_BYTES = 16384


@dataclass(frozen=True, repr=False)
class Endpoint:
    url: URL
    headers: tuple[tuple[str, str], ...] = ()
    signing_key: bytes = b""


def endpoint_of(sink: Sink, secret: Mapping[str, bytes] | None, allowed: AllowList) -> Endpoint:
    """`secret` is the `data` of the sink's Secret. Raises `Stalled` if the sink is unusable."""
    name = f"the Secret {sink.secret_ref.name}" if sink.secret_ref else ""
    values = {key: _text(name, key, secret[key]) for key in _KEYS if secret and key in secret}
    if secret is not None and not values:
        raise _invalid(f"{name} has none of the keys {', '.join(_KEYS)}; rename its keys")
    if bool(sink.url) == ("url" in values):
        amount = "both have a URL; remove one" if sink.url else "have no URL; give one of them one"
        raise _invalid(f"spec.sink.url and {name or 'a Secret'} {amount}")
    source = "spec.sink.url" if sink.url else f"the key url of {name}"
    url = parse_url(sink.url or values["url"])
    if url is None:
        raise _invalid(f"{source} is not an http or https URL; correct it")
    if sink.format == "Alertmanager" and url.raw_path == "/":
        url = url.with_path("/api/v2/alerts", keep_query=True)
    if not allowed.allows(url):
        raise kb.Stalled(
            "SinkNotAllowed",
            f"{source} is not an allowed sink; ask an administrator to add it to the notifier's "
            "--allowed-sinks, which is services.notifier.allowedSinks in the chart",
        )
    headers = _headers(name, values.get("headers", ""))
    if (url.user or url.password) and any(k.lower() == "authorization" for k, _ in headers):
        raise _invalid(f"{name} has both a login in its URL and an Authorization header; keep one")
    key = _signing_key(name, values["signingKey"]) if "signingKey" in values else b""
    return Endpoint(url, headers, key)


def parse_url(text: str, base: URL | None = None) -> URL | None:
    try:
        url = base.join(URL(text)) if base else URL(text)
        is_valid = url.scheme in ("http", "https") and url.raw_host and url.port
    except ValueError:
        return None
    return url if is_valid and not re.search(r"[\x00-\x20]", text) else None


def _text(name: str, key: str, value: bytes) -> str:
    if len(value) > _MAX_VALUE_BYTES:
        raise _invalid(f"the key {key} of {name} is over {_MAX_VALUE_BYTES} bytes; shorten it")
    try:
        return value.decode("utf-8-sig").strip()
    except UnicodeDecodeError:
        raise _invalid(f"the key {key} of {name} is not UTF-8; save it as that") from None


def _headers(name: str, text: str) -> tuple[tuple[str, str], ...]:
    headers = []
    for number, line in enumerate(map(str.strip, text.splitlines()), 1):
        where = f"line {number} of the key headers of {name}"
        if found := _HEADER.fullmatch(line):
            if found[1].lower() in _RESERVED_HEADERS:
                raise _invalid(f"{where} sets {found[1]}, which the notifier sets; remove it")
            headers.append((found[1], found[2]))
        elif line:
            raise _invalid(f"{where} is not a header; write it as `Name: value`, in ASCII")
    return tuple(headers)


def _signing_key(name: str, text: str) -> bytes:
    """Standard Webhooks writes a key as `whsec_` and its base64."""
    try:
        is_encoded = text.startswith("whsec_")
        key = base64.b64decode(text[6:], validate=True) if is_encoded else text.encode()
    except ValueError:
        key = b""
    if not key:
        raise _invalid(
            f"the key signingKey of {name} is empty, or no base64 follows whsec_; redo it"
        )
    return key


def _invalid(message: str) -> kb.Stalled:
    return kb.Stalled("InvalidSink", message)
