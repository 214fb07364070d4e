"""The gateway service. It is separate from the bridge so that `ps` works when no bridge runs."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Annotated

from msgspec import Meta

from kubebus.bus.requests import answer_requests
from kubebus.coordination.leader_election import LeaderElector
from kubebus.host.process import Host
from kubebus.runtime.tasks import alongside
from kubebus_bridge.gateway import requests
from kubebus_bridge.gateway.accounts import upload_accounts
from kubebus_bridge.gateway.service_credentials import issue_requested
from kubebus_schemas.core.objects import Object, Struct
from kubebus_schemas.kinds import ConfigMap
from kubebus_schemas.wire import permissions
from kubebus_schemas.wire.permissions import DEFAULT_NAMESPACE
from kubebus_schemas.wire.presence import Activity
from kubebus_schemas.wire.subjects import Subjects

GATEWAY = "gateway"

_STREAM_VERBS = ("STREAM.INFO", "STREAM.MSG.GET", "CONSUMER.NAMES")


class Options(Struct):
    system_credentials: Annotated[
        str, Meta(description="A .creds file with which to give NATS the recorded accounts.")
    ] = ""
    account_key: Annotated[
        str, Meta(description="A file with the key that signs the credentials of users' services.")
    ] = ""
    home: Annotated[str, Meta(description="The namespace in which they are recorded.")] = (
        DEFAULT_NAMESPACE
    )


class Gateway:
    name = GATEWAY
    crds: Sequence[type[Object]] = ()
    options = Options

    def permissions(self) -> permissions.Permissions:
        subjects = Subjects(permissions.ANY_CLUSTER)
        publish = {*permissions.lease_subjects(GATEWAY), subjects.cursors.subject("*", "*")}
        # A member's streams are named after it, and a wildcard cannot match part of a name.
        publish.update(f"$JS.API.{verb}.*" for verb in _STREAM_VERBS)
        publish.update(f"$JS.API.CONSUMER.{verb}.*.*" for verb in ("CREATE", "INFO", "DELETE"))
        return permissions.Permissions(
            "service",
            home_rules=permissions.policy_rules(
                [permissions.Right(ConfigMap, "list", "watch", "patch")]
            ),
            publish=tuple(sorted(publish)),
            subscribe=(f"{permissions.inbox_prefix(GATEWAY)}.>", subjects.gateway.subject(">")),
        )

    async def serve(self, host: Host) -> None:
        options = host.settings.options_of(Options)
        key = bytes.fromhex(Path(options.account_key).read_text()) if options.account_key else None
        elector = LeaderElector(
            host.bus, GATEWAY, lambda: Activity(problems=tuple(host.health.unready()))
        )

        async def lead() -> None:
            subject, answer = host.subjects.gateway.subject(">"), partial(requests.answer, host.bus)
            # One request per grant at a time, so that two cannot pick the same consumer name.
            work = [
                answer_requests(
                    host.bus,
                    subject,
                    requests.grant_of,
                    answer,
                    concurrency=1,
                    max_bytes=requests.max_bytes,
                )
            ]
            if options.system_credentials:
                work.append(upload_accounts(host, options.home, Path(options.system_credentials)))
            if key:
                work.append(issue_requested(host, options.home, key))
            async with alongside(*work):
                await elector.until_leadership_ends()

        await elector.run(host.health, host.stopping, lead)


service = Gateway()
