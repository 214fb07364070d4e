"""Asks the bridge for an object's status as the API server has it."""

import msgspec

from kubebus.bus.connection import REQUEST_SECONDS, Bus, Message
from kubebus.bus.decoding import decode
from kubebus.bus.errors import BusError, NoResponders
from kubebus.bus.requests import ANSWER_SECONDS
from kubebus_schemas.core.objects import Api, Key
from kubebus_schemas.feed import Confirmation
from kubebus_schemas.wire.presence import ObjectQuery
from kubebus_schemas.wire.subjects import Subjects, object_tokens


def query_in(message: Message) -> ObjectQuery | None:
    return decode(message.subject, message.data, ObjectQuery)


async def confirm(
    bus: Bus, api: Api, key: Key, *, inputs: bool = False, hub: str = ""
) -> Confirmation:
    """With `inputs`, the object's controllers also check them. Any failure is in `error`.

    `hub` is given for an agent's feed. That cluster's bridge then asks the agent.
    """
    cluster = bus.settings.cluster if hub else ""
    subject = Subjects(hub or bus.settings.cluster).confirmations.subject(object_tokens(api, key))
    query = msgspec.json.encode(ObjectQuery(api.resource, key, inputs, cluster))
    try:
        body = await bus.connection.request(
            subject, query, ANSWER_SECONDS if inputs else REQUEST_SECONDS
        )
    except NoResponders:
        return Confirmation("no bridge is running; see `kubebus ps`")
    except BusError as error:
        return Confirmation(f"no bridge answers: {error}")
    invalid = f"the answer is invalid; see what subscribes to {subject}"
    answer = decode(subject, body, Confirmation)
    return answer if answer and answer.cluster == cluster else Confirmation(invalid)
