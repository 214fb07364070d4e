"""`kubebus describe` shows what each service reports about one object."""

import uvloop

from kubebus.bus.connection import connected
from kubebus.cli import options
from kubebus.cli.options import NamespaceFlag, Output, OutputFlag
from kubebus.cli.terminal import age, print_json, print_table, print_wrapped, say
from kubebus.coordination import inspection
from kubebus.coordination.inspection import Description, ServicePart
from kubebus.kube.names import resolve
from kubebus.registry.services import kinds_of
from kubebus.runtime.errors import KubebusError
from kubebus.runtime.settings import Settings
from kubebus_schemas.core.objects import Key
from kubebus_schemas.status.display import clusters_of, condition_text, fields_of, summary
from kubebus_schemas.wire.presence import Progress


@options.with_settings(options.BUS)
def describe(
    settings: Settings,
    target: options.Resource,
    namespace: NamespaceFlag = "default",
    output: OutputFlag = Output.TABLE,
) -> None:
    """Show who reports what about an object, and what it is waiting for."""
    resource, name = options.resource_and_name(target)

    async def fetch() -> Description:
        async with connected(settings, "kubebus-describe") as bus:
            overview = await inspection.overview(bus)
            apis = [*(kind.api for kind in kinds_of([])), *overview.resources]
            if (api := resolve(resource, apis)) is None:
                choices = ", ".join(each.resource for each in overview.resources) or "none"
                raise KubebusError(f"no service reconciles {resource!r}; choose from: {choices}")
            key = Key(namespace if api.namespaced else "", name)
            return await inspection.describe(bus, overview, api, key)

    description = uvloop.run(fetch())
    if output is Output.JSON:
        print_json(description)
    else:
        _print_description(description)


def _print_description(description: Description) -> None:
    stored = description.stored
    title = f"{stored.kind} {stored.key}, generation {stored.generation}, shard {description.shard}"
    print_wrapped("", title)
    if stored.resource_version:
        print_wrapped("Stored: ", summary(stored))
    if clusters := clusters_of(stored):
        print()
        print_table(["CLUSTER", "STATE", "CAUSE"], ([name, *its] for name, its in clusters.items()))
    for part in description.services:
        print()
        say(f"{part.service}:")
        for label, text in _rows(part):
            print_wrapped(f"  {label + ':':<13}", text)
    print()
    if description.waiting:
        rows = (
            [each.subject, each.blocker, age(each.since) if each.since else "", each.reported_by]
            for each in description.waiting
        )
        print_table(["WAITING", "BLOCKER", "FOR", "REPORTED BY"], rows)
    else:
        say("Waiting for nothing.")


def _rows(part: ServicePart) -> list[tuple[str, str]]:
    facts = [("Replica", part.replica or "none holds this object")]
    if report := part.report:
        facts.append(("Generation", str(report.generation)))
        fields = " ".join(f"{name}={value}" for name, value in fields_of(report.fields).items())
        facts.append(("Fields", fields or "none"))
        facts += [("Condition", condition_text(each)) for each in report.conditions]
    return facts + (progress_rows(part.progress) if part.progress else [])


def progress_rows(progress: Progress) -> list[tuple[str, str]]:
    facts = []
    if progress.last_error:
        facts.append(("Last error", progress.last_error))
    if progress.restarts:
        cause = f"{progress.restarts} in a row, last because {progress.restart_cause}"
        facts.append(("Restarts", cause))
    if progress.running_since:
        facts.append(("Running", f"for {age(progress.running_since)}"))
    if progress.queued_since:
        facts.append(("Queued", f"for {age(progress.queued_since)}"))
    elif progress.next_run:
        retry = "Next retry" if progress.failures else "Next run"
        facts.append((retry, f"in {age(progress.next_run)}"))
    if progress.blocked_by:
        facts.append(("Blocked by", progress.blocked_by))
    return facts
