"""What a process can be told. `kubebus.cli.options` maps flags and variables onto it."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeVar

from kubebus_schemas.objects import Struct

S = TypeVar("S", bound=Struct)


@dataclass(frozen=True, kw_only=True)
class Settings:
    kubeconfig: str | None = None
    context: str | None = None
    api_rate: float = 0.0
    """API requests per second for each replica; 0 leaves pacing to the API server."""

    nats_url: str = field(default="nats://127.0.0.1:4222", repr=False)
    """One URL, or several with commas between."""
    nats_user: str | None = None
    nats_password: str | None = field(default=None, repr=False)
    nats_credentials: Path | None = None
    nats_ca: Path | None = None
    nats_certificate: Path | None = None
    nats_key: Path | None = None
    stream_replicas: int = 1
    cluster: str = "hub"

    concurrency: int = 16
    lease_seconds: float = 3.0
    drain_seconds: float = 5.0
    reconcile_timeout: float = 300.0
    view_expiry_seconds: float = 600.0
    health_address: str | None = None

    agent_name: str | None = None
    """The node or member that an agent speaks for."""
    options: Struct | None = None
    """The values of the service's own options."""

    def options_of(self, type: type[S]) -> S:
        return self.options if isinstance(self.options, type) else type()
