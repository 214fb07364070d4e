"""Posts one request to a sink, and follows its redirects within the allow-list."""

import asyncio
import base64
import hmac
import time
from http import HTTPStatus
from typing import NamedTuple

import aiohttp

from kubebus_services.notifier.allow_list import AllowList
from kubebus_services.notifier.endpoint import Endpoint, parse_url
from kubebus_services.notifier.formats import Request

TIMEOUT_SECONDS = 10
_MAX_REDIRECTS = 5
_MAX_RETRY_AFTER_SECONDS = 600
_REDIRECTS = (301, 302, 307, 308)
_ABOUT_THE_CONTENT = (400, 413, 422)
_PHRASES = {each.value: each.phrase for each in HTTPStatus}


class Failure(NamedTuple):
    """Its message has nothing that the sink chose, and nothing of its URL."""

    message: str
    is_about_content: bool = False
    """The sink may accept other notifications."""
    retry_after: float = 0.0


def new_session() -> aiohttp.ClientSession:
    """Each subscription has its own, so that a slow sink takes no other's connections."""
    return aiohttp.ClientSession(
        cookie_jar=aiohttp.DummyCookieJar(), headers={"User-Agent": "kubebus-notifier"}
    )


async def post(
    session: aiohttp.ClientSession, endpoint: Endpoint, allowed: AllowList, request: Request
) -> Failure | None:
    try:
        async with asyncio.timeout(TIMEOUT_SECONDS):
            return await _post(session, endpoint, allowed, request)
    except TimeoutError:
        return Failure(f"the sink did not answer within {TIMEOUT_SECONDS} s")
    except aiohttp.ClientSSLError:
        return Failure("TLS failed; check the sink's certificate, and the notifier's SSL_CERT_FILE")
    except aiohttp.ClientConnectorDNSError:
        return Failure("the sink's host name does not resolve")
    except aiohttp.ClientConnectorError:
        return Failure("the sink refuses connections, or cannot be reached")
    except (aiohttp.ClientError, OSError, ValueError) as error:
        return Failure(f"the request failed with {type(error).__name__}")


async def _post(
    session: aiohttp.ClientSession, endpoint: Endpoint, allowed: AllowList, request: Request
) -> Failure | None:
    url, secret_headers = endpoint.url, endpoint.headers
    for _ in range(_MAX_REDIRECTS + 1):
        headers = _own_headers(request, endpoint.signing_key)
        replaced = {name.lower() for name, _ in secret_headers}
        sent = [*(each for each in headers if each[0].lower() not in replaced), *secret_headers]
        async with session.post(
            url, data=request.body, headers=sent, allow_redirects=False
        ) as response:
            if response.status not in _REDIRECTS:
                return _failure_of(response)
            target = parse_url(response.headers.get("Location") or " ", url)
        if target is None or not allowed.allows(target):
            return Failure("the sink redirects to a URL that is not an allowed sink")
        if target.origin() != url.origin():
            secret_headers = ()
        url = target
    return Failure(f"the sink redirects more than {_MAX_REDIRECTS} times")


def _failure_of(response: aiohttp.ClientResponse) -> Failure | None:
    if 200 <= (status := response.status) < 300:
        return None
    wait = response.headers.get("Retry-After", "")
    seconds = float(wait) if wait.isascii() and wait.isdecimal() else 0.0
    return Failure(
        f"the sink answered {status} {_PHRASES.get(status, '')}".rstrip(),
        status in _ABOUT_THE_CONTENT,
        min(seconds, _MAX_RETRY_AFTER_SECONDS),
    )


def _own_headers(request: Request, signing_key: bytes) -> list[tuple[str, str]]:
    """The signature is that of Standard Webhooks."""
    headers = {"Content-Type": request.content_type, "Idempotency-Key": request.key}
    if signing_key:
        moment = str(int(time.time()))
        signed = hmac.digest(
            signing_key, f"{request.key}.{moment}.".encode() + request.body, "sha256"
        )
        headers |= {"webhook-id": request.key, "webhook-timestamp": moment}
        headers["webhook-signature"] = f"v1,{base64.b64encode(signed).decode()}"
    return list(headers.items())
