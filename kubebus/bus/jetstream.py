"""Runs nats-py's JetStream management calls on a `Connection`, and translates their errors."""

import contextlib
from collections.abc import Iterator
from typing import NamedTuple, cast

import msgspec
from nats.aio.client import Client, ServerVersion
from nats.js import JetStreamManager
from nats.js.errors import APIError

from kubebus.bus.connection import REQUEST_SECONDS, Connection
from kubebus.bus.decoding import decode_reply, reject
from kubebus.bus.errors import BusError, NotStored, Refused, SequenceMismatch, StorageFull
from kubebus_schemas.core.objects import Json

# By JetStream's `err_code`. Any other is a plain `BusError`, which callers retry. That includes
# 10005, "no suitable peers", which a cluster answers until enough of its nodes have joined.
_ERRORS: dict[int | None, type[BusError]] = {
    10002: StorageFull,  # the account's limit
    10014: NotStored,  # no such consumer
    10023: StorageFull,  # insufficient resources
    10037: NotStored,  # no such message
    10043: NotStored,  # no such sequence
    10047: StorageFull,  # insufficient storage
    10059: NotStored,  # no such stream
    10071: SequenceMismatch,
    10164: SequenceMismatch,
}
# What nats-py raises for a response that is not JSON, or lacks a field or has one of another type.
_MALFORMED = (ValueError, LookupError, TypeError, AttributeError, OverflowError, RecursionError)
_READS = ("$JS.API.STREAM.INFO.", "$JS.API.STREAM.MSG.GET.", "$JS.API.CONSUMER.INFO.")


class _Response(NamedTuple):
    data: bytes


class _ManagerClient:
    """The part of nats-py's `Client` that `JetStreamManager` calls.

    `Connection` takes the client's place because it reports a permissions violation as `Forbidden`,
    and can resend a read during an election.
    """

    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    @property
    def connected_server_version(self) -> ServerVersion:
        return self._connection.server_version

    async def request(self, subject: str, payload: bytes, timeout: float) -> _Response:
        return _Response(await _request(self._connection, subject, payload, timeout))


def manager(connection: Connection) -> JetStreamManager:
    """Its calls raise nats-py's errors, so make them inside `translated_errors`."""
    return JetStreamManager(cast(Client, _ManagerClient(connection)), timeout=REQUEST_SECONDS)


async def raw_request(
    connection: Connection, endpoint: str, request: Json, seconds: float = REQUEST_SECONDS
) -> Json:
    """Sends a request for which nats-py has no call. It raises as the manager's calls do."""
    body = msgspec.json.encode(request)
    response = decode_response(await _request(connection, f"$JS.API.{endpoint}", body, seconds))
    if not str(response.get("type")).startswith("io.nats.jetstream."):
        raise _invalid_response()
    return response


def decode_response(body: bytes) -> Json:
    """Raises nats-py's `APIError` if JetStream responded with an error."""
    response = decode_reply("$JS.API", body)
    if error := response.get("error"):
        try:
            APIError.from_error(error)
        except _MALFORMED:
            raise _invalid_response() from None
    return response


def _invalid_response() -> BusError:
    reject("$JS.API", "it is not a response of JetStream")
    return BusError("NATS's reply is not JetStream's; check what else subscribes to its subjects")


@contextlib.contextmanager
def translated_errors(stream: str) -> Iterator[None]:
    """Turns nats-py's `APIError` into the error that tells the caller what to do next."""
    try:
        yield
    except _MALFORMED:
        raise _invalid_response() from None
    except APIError as error:
        description = str(error.description or "")
        if error.code == 403:
            raise Refused(description) from None
        if "no space left on device" in description:
            raise StorageFull(
                f"NATS has no room in stream {stream}, as its disk is full; enlarge it"
            ) from None
        kind = _ERRORS.get(error.err_code, BusError) if type(error.err_code) is int else BusError
        if kind is StorageFull or ("maximum" in description and "exceeded" in description):
            raise StorageFull(
                f"NATS has no room in stream {stream} ({description}); "
                "raise the stream's or the account's storage limit"
            ) from None
        raise kind(f"NATS stream {stream}: {description}") from None


async def _request(connection: Connection, subject: str, body: bytes, seconds: float) -> bytes:
    if subject.startswith(_READS):
        return await connection.request_idempotent(subject, body, seconds)
    return await connection.request(subject, body, seconds)
