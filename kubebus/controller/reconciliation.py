"""One reconcile of one object: finalizers, the handler, and the report of how it went."""

import asyncio
import contextlib
import logging
import traceback
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime
from functools import cache, partial
from typing import Any, NamedTuple

import msgspec
from msgspec.structs import replace

from kubebus.bus.errors import BusError
from kubebus.cache.typed import Undecodable, ViewIncomplete
from kubebus.controller.blocking_context import call_blocking
from kubebus.controller.context import Context
from kubebus.controller.daemons import Daemons
from kubebus.controller.declaration import Controller
from kubebus.controller.outcomes import Failed, Outdated, Stalled, Unfinished, Waiting
from kubebus.controller.predicates import fingerprint
from kubebus.controller.reporter import Reporter
from kubebus.controller.sources import Dependency, Fingerprint, ObjectState, Sources
from kubebus.controller.status_builder import StatusBuilder
from kubebus.controller.writer import Writer
from kubebus.coordination.lease import NotHolder
from kubebus.coordination.presence import is_running
from kubebus.host.events import Recorder
from kubebus.host.process import Host
from kubebus.runtime.blocking import is_async
from kubebus.runtime.clock import now
from kubebus.runtime.errors import KubebusError, explain
from kubebus_schemas.core.managed_fields import managers_of
from kubebus_schemas.core.objects import Json, Key, Object, Status
from kubebus_schemas.wire.redaction import without_secrets
from kubebus_schemas.wire.reports import Report, merge

log = logging.getLogger(__name__)

_RESTART_ERRORS = (Outdated, ViewIncomplete, NotHolder, BusError)


class Result(NamedTuple):
    """How a reconcile ended, which decides when it is requeued."""

    unfinished: Unfinished | None = None
    requeue_at: datetime | None = None


class _Undecoded(Object):
    """The metadata and raw status of an object that does not fit its kind's type."""

    status: Any = None


@dataclass(frozen=True)
class Reconciliation:
    """Runs reconciles for one controller."""

    host: Host
    service: str
    controller: Controller[Any]
    sources: Sources
    reporter: Reporter | None
    recorder: Recorder
    daemons: Daemons

    async def run(
        self,
        key: Key,
        state: ObjectState,
        guard: Callable[[], None],
        depend_on: Callable[[Dependency], None],
    ) -> Result | None:
        """Returns `None` if the object does not exist."""
        if self.sources.primary.store(key).get(key) is None:
            return None
        previous = await self.reporter.last(key, is_new=state.is_new) if self.reporter else None
        obj, invalid = await self._read(key, previous)
        if obj is None:
            return None
        if state.is_discarded:  # the handler would run once more than it has to
            raise Outdated("a cache was synced, or the object replaced, as the reconcile began")
        seen = None if invalid else self._fingerprint(obj)
        if previous and previous.uid != obj.metadata.uid:
            previous = None
        status_builder = StatusBuilder(self.controller.status, previous)
        writer = Writer(self.service, obj, self.sources, self.host.kube.guarded_by(guard), state)
        context = Context(
            self.host, self.sources, writer, status_builder, self.recorder, depend_on, self.daemons
        )
        if not (await self._is_managed(obj) and (invalid or self._needs_handler(obj))):
            self.daemons.stop(key)
            return Result()
        unfinished = invalid or await self._handle(
            _with_report(obj, previous, self.controller.status_type), context
        )
        if not (context.has_daemon or isinstance(unfinished, Failed)):
            self.daemons.stop(key)
        if not (self.reporter or status_builder.is_empty):
            _warn_of_unwritten_status(self.controller.kind.__name__)
        if unfinished:
            self._report_outcome(obj, unfinished, status_builder, state)
        if unfinished is None or isinstance(unfinished, Waiting):
            state.problem = "", ""
        if self.reporter:
            report = status_builder.finish(self.service, obj, unfinished=unfinished)
            report = replace(report, checks_inputs=self.controller.confirm_handler is not None)
            await self.reporter.publish(key, report, guard)
        state.seen = seen
        return Result(unfinished, context.requeue_at)

    async def skip_if_unchanged(
        self, key: Key, state: ObjectState, guard: Callable[[], None]
    ) -> bool:
        """Returns whether the object's changes since its last reconcile need no other.

        That reconcile's report then holds for the current generation too, and is sent again.
        """
        earlier = state.seen
        with contextlib.suppress(*_RESTART_ERRORS, KubebusError):  # a reconcile deals with these
            obj = await self.sources.primary.get(key, key)
            seen = obj and self._fingerprint(obj)
            if not (earlier and seen and seen.is_like(earlier)):
                return False
            if self.reporter and seen.generation != earlier.generation:
                if (report := await self.reporter.last(key)) is None:
                    return False
                await self.reporter.publish(key, report.at_generation(seen.generation), guard)
            state.seen = seen
            return True
        return False

    def _fingerprint(self, obj: Object) -> Fingerprint | None:
        cached = self.sources.primary.store(obj.key).get(obj.key)
        return fingerprint(self.controller, obj, cached) if cached else None

    async def _is_managed(self, obj: Object) -> bool:
        """An object that has left the selector keeps the finalizer, and gets only its cleanup."""
        finalizer = self.controller.view.finalizer
        if not finalizer or self.controller.view.selector.matches(obj.labels):
            return True
        if not obj.deleting:
            return False
        # Two services may share a finalizer's name, and split the objects by their selectors.
        stored = await self.host.kube.get(self.controller.kind.api, obj.key)
        if not stored or finalizer not in stored["metadata"].get("finalizers", ()):
            return False  # its own service has finished the cleanup, and the cache lags
        added_by = managers_of(stored, "f:metadata", "f:finalizers", f'v:"{finalizer}"')
        services = {m.removeprefix("kubebus-") for m in added_by if m.startswith("kubebus-")}
        if not services or self.service in services:
            return True
        if not await is_running(self.host.bus, other := min(services)):
            message = (
                f"its finalizer was added by the service {other}, which is not running; start "
                f"that, or label the object so that {self.service} selects it and cleans it up"
            )
            self.recorder.record(obj.api, obj.metadata, "CleanupSkipped", message, warning=True)
        return False

    async def _read(
        self, key: Key, previous: Report | None
    ) -> tuple[Object | None, Stalled | None]:
        primary = self.sources.primary
        try:
            obj: Object | None = await primary.get(key, key)
            if obj and previous and previous.generation > obj.metadata.generation:
                await primary.refresh(key)  # the shard's last holder had seen a newer version
                obj = await primary.get(key, key)
        except Undecodable as error:
            slot = primary.store(key).get(key)
            assert slot
            unreadable = msgspec.json.decode(slot.json(), type=_Undecoded)
            return unreadable, Stalled("InvalidObject", str(error))
        return obj, None

    def _needs_handler(self, obj: Object) -> bool:
        finalizer = self.controller.finalizer
        if not obj.deleting:
            return True
        if finalizer:
            return finalizer in obj.metadata.finalizers
        return self.controller.cleanup_handler is not None

    async def _handle(self, obj: Object, context: Context) -> Unfinished | None:
        seconds = self.host.settings.reconcile_timeout
        redact = partial(without_secrets, obj, self.controller.view.secret_paths)
        try:
            try:
                async with asyncio.timeout(seconds) as limit:
                    await self._call_handler(obj, context)
            except ExceptionGroup as errors:
                raise _most_significant(errors) from None
        except _RESTART_ERRORS:
            raise
        except Unfinished as unfinished:
            unfinished.message = redact(unfinished.message)
            return unfinished
        except Undecodable as error:
            return Stalled("InvalidObject", str(error))
        except Exception as error:
            if limit.expired():
                return Failed("ReconcileTimeout", f"the reconcile took more than {seconds:g} s")
            if not isinstance(error, KubebusError):
                trace = traceback.format_exc()
                has_no_secret, name = redact(trace) == trace, f"{obj.api.kind} {obj.key}"
                quoted = "" if has_no_secret else f": {redact(trace)}"
                log.error("%s: the reconciler raised%s", name, quoted, exc_info=has_no_secret)
            return Failed("ReconcileFailed", redact(explain(error)))
        return None

    async def _call_handler(self, obj: Object, context: Context) -> None:
        controller, finalizer = self.controller, self.controller.finalizer
        if finalizer and finalizer not in obj.metadata.finalizers:
            patched = await context.add_finalizer(obj, finalizer)
            obj = replace(obj, metadata=patched.metadata)
        handler = controller.cleanup_handler if obj.deleting else controller.reconcile
        if handler:
            call = handler if is_async(handler) else partial(call_blocking, handler)
            if (status := await call(obj, context)) is not None:
                context.report(status)
        if finalizer and obj.deleting:
            # The handler may have patched the object, and the precondition needs that version.
            latest = await self.sources.primary.get(obj.key, obj.key)
            if latest and latest.metadata.uid == obj.metadata.uid:
                await context.remove_finalizer(latest, finalizer)

    def _report_outcome(
        self, obj: Object, unfinished: Unfinished, status_builder: StatusBuilder, state: ObjectState
    ) -> None:
        owned = self.controller.status
        first = next(iter(owned.conditions), "")
        type = first if unfinished.condition is None else unfinished.condition
        shown = {"reason": unfinished.reason}
        if type:
            holds = type in owned.negative_polarity
            status_builder.set_condition(type, holds, unfinished.reason, unfinished.message)
            shown |= {"type": type, "status": str(holds)}
        if isinstance(unfinished, Waiting):
            return
        occurrence = _occurrence(obj, type, unfinished.reason, state)
        if not _is_stored(obj, shown):
            self.recorder.record(
                self.controller.kind.api,
                obj.metadata,
                unfinished.reason,
                unfinished.message,
                warning=True,
                occurrence=unfinished.occurrence or occurrence,
            )


@cache
def _warn_of_unwritten_status(kind: str) -> None:
    log.warning(
        "the reconciler of %s sets a status that is not stored, since the kind is `external` or "
        "has no status from kb.Status; return None, and record Events instead",
        kind,
    )


def _most_significant(errors: ExceptionGroup[Exception]) -> Exception:
    """Picks one of a task group's errors. A restart comes first: it may have caused the others."""
    error: Exception = errors.subgroup(_RESTART_ERRORS) or errors
    while isinstance(error, ExceptionGroup):
        error = error.exceptions[0]
    return error


def _occurrence(obj: Object, condition: str, reason: str, state: ObjectState) -> str:
    """Names one spell of a problem, so that its retries share a Warning and its return has another.

    With no sign that the object was ever otherwise it is "", so a restart repeats no Warning.
    """
    if reason != state.problem[0]:
        generation = obj.metadata.generation
        returned = state.warned.get(reason) == generation or _is_stored(obj, {"type": condition})
        state.problem = reason, obj.metadata.resource_version if returned else ""
        state.warned = {each: at for each, at in state.warned.items() if at == generation}
        state.warned[reason] = generation
    return state.problem[1]


def _is_stored(obj: Object, wanted: Json) -> bool:
    status = msgspec.to_builtins(getattr(obj, "status", None))
    conditions = status.get("conditions") if isinstance(status, dict) else None
    return isinstance(conditions, list | tuple) and any(
        isinstance(each, dict) and wanted.items() <= each.items() for each in conditions
    )


def _with_report(obj: Object, report: Report | None, status_type: type[Status] | None) -> Object:
    """The object as it will be once the bridge has stored this service's last report."""
    status = getattr(obj, "status", None)
    if report is None or status_type is None or not isinstance(status, Status | None):
        return obj
    stored = msgspec.json.decode(msgspec.json.encode(status)) or {}
    merged = merge(stored, [replace(report, writers=())], now())
    try:
        return replace(obj, status=msgspec.convert(merged, status_type))
    except msgspec.ValidationError:
        return obj  # an earlier release reported it, with another type
