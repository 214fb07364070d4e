"""The administrator's list of the URLs that a sink, or a redirect from it, may have. No I/O."""

import re
from collections.abc import Iterable
from typing import NamedTuple
from urllib.parse import unquote

from yarl import URL

_ENTRY = re.compile(
    r"(?P<scheme>https?)://(?P<any_label>\*\.)?(?P<host>\[[0-9a-fA-F:.]+\]|[^\s/:@?#*\[\]]+)"
    r"(?::(?P<port>\*|[0-9]{1,5}))?(?P<path>/[^\s?#*]*)?"
)
# Servers differ on whether these separate or climb a path's segments.
_AMBIGUOUS_PATH = re.compile(r"\\|(^|/)\.\.?(;|/|$)|%")


class _Entry(NamedTuple):
    url: URL
    any_subdomain: bool
    any_port: bool

    def allows(self, url: URL) -> bool:
        host, own = url.raw_host or "", self.url.raw_host or ""
        prefix = self.url.raw_path.rstrip("/")
        return (
            url.scheme == self.url.scheme
            and (_is_subdomain(host, own) if self.any_subdomain else host == own)
            and (self.any_port or url.port == self.url.port)
            and f"{url.raw_path}/".startswith(f"{prefix}/")
            and not (prefix and _AMBIGUOUS_PATH.search(unquote(url.raw_path[len(prefix) :])))
        )


def _is_subdomain(host: str, domain: str) -> bool:
    """The suffix alone is not enough: an IPv6 address can end in a zone of that name."""
    return re.fullmatch(rf"([-a-z0-9_]+\.)+{re.escape(domain)}", host) is not None


class AllowList:
    def __init__(self, entries: Iterable[str]) -> None:
        """Raises `ValueError` for an entry that is not valid."""
        self._entries = list(map(_parse, entries))

    def allows(self, url: URL) -> bool:
        return any(each.allows(url) for each in self._entries)


def _parse(text: str) -> _Entry:
    problem = ValueError(
        f"{text!r} is no allowed sink; write it like https://hooks.example.com/team, "
        "https://*.example.com or http://127.0.0.1:*"
    )
    if (found := _ENTRY.fullmatch(text)) is None:
        raise problem
    # The last label of a host name is no number, and `*.1` must not match an address.
    if found["any_label"] and not re.search(r"(^|\.)(?!0x)[^\W\d][^.]*$", found["host"], re.I):
        raise problem
    port = "" if found["port"] in (None, "*") else f":{found['port']}"
    try:
        url = URL(f"{found['scheme']}://{found['host']}{port}{found['path'] or ''}")
    except ValueError:
        raise problem from None
    return _Entry(url, bool(found["any_label"]), found["port"] == "*")
