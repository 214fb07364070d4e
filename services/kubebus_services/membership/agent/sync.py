"""One sync of a batch of Works: it applies their manifests and removes what they no longer name.

A large placement is split into several Works, its parts, and an object may move between them. So
the parts are applied only all together, and nothing is removed until all have been applied.
"""

import itertools
from collections import defaultdict
from collections.abc import Awaitable, Callable, Sequence
from functools import cached_property

from msgspec.structs import replace

import kubebus as kb
from kubebus_schemas.apis.fleet.differences import Difference
from kubebus_schemas.apis.fleet.work import AppliedWork
from kubebus_schemas.apis.work import Identifier
from kubebus_schemas.core.objects import without_nulls
from kubebus_schemas.kinds import CustomResourceDefinition
from kubebus_services.membership.agent.applied_works import (
    AppliedWorks,
    applied_work_name,
    finished_jobs,
    holder_of,
)
from kubebus_services.membership.agent.apply import Applier
from kubebus_services.membership.agent.availability import availability
from kubebus_services.membership.agent.comparison import MISSING
from kubebus_services.membership.agent.manifests import (
    Identity,
    Manifest,
    ManifestError,
    in_waves,
    manifests_of,
)
from kubebus_services.membership.agent.progress import Progress
from kubebus_services.membership.agent.recreation import has_finished, job_run_id
from kubebus_services.membership.agent.removal import Remover
from kubebus_services.membership.agent.rest_mapper import RestMapper
from kubebus_services.membership.agent.state import SharedState
from kubebus_services.membership.agent.volume_claims import ClaimOwners
from kubebus_services.membership.protocol import (
    ConditionResult,
    ManifestDetails,
    ManifestResult,
    WorkRequest,
)

_APPLIED = ConditionResult(True, "Applied", "it is applied")


def newest_complete_parts(requests: Sequence[WorkRequest]) -> list[WorkRequest]:
    """The Works of the newest snapshot of which every part has arrived, with the same strategy."""
    groups = defaultdict(list)
    for each in requests:
        if each.version.intent == "apply":
            groups[each.version.index, each.strategy].append(each)
    complete = (g for g in groups.values() if any(len(g) >= each.version.parts for each in g))
    newest = max(complete, key=lambda group: group[0].version.index, default=[])
    return sorted(newest, key=lambda each: each.work.name)


class BatchSync:
    def __init__(
        self, state: SharedState, requests: Sequence[WorkRequest], *, incomplete: bool
    ) -> None:
        """`incomplete` says that the hub has not yet sent some Work of this batch in this run."""
        self.progress = defaultdict[str, Progress](Progress)
        """By UID, for the Works that this sync has reached."""
        self._state = state
        self._applied_works = AppliedWorks(state.kube)
        self._requests = requests
        self._incomplete = incomplete
        self._parts = newest_complete_parts(requests)
        self._manifests = {part.work.uid: manifests_of(part) for part in self._parts}
        self._all_manifests = list(itertools.chain(*self._manifests.values()))
        self._mapper = RestMapper(state.kube)
        self._applier = Applier(state, self._applied_works, self._all_manifests)
        self._claim_owners = ClaimOwners(state.kube)
        self._finished_jobs: set[str] = set()

    @cached_property
    def _applied(self) -> set[Identity]:
        return {each.identity for each in self._all_manifests}

    @cached_property
    def _requested(self) -> set[Identity]:
        return {each.identity for request in self._requests for each in manifests_of(request)}

    async def run(self) -> None:
        """Raises if the member's API server is unreachable."""
        orphaned = [each for each in self._requests if each.version.intent == "orphan"]
        deleted = [each for each in self._requests if each.version.intent == "delete"]
        try:
            for request in orphaned:
                await self._remove_work(request)
            if any(each.strategy.reports_diff for each in self._parts):
                await self._for_each_manifest(self._report_diff, "FailedToReportDiff")
            else:
                await self._apply_works(expect_taken_names=bool(orphaned or deleted))
            for request in () if self._incomplete else deleted:
                await self._remove_work(request)
        except kb.ApiError as error:  # errors about a manifest's own object are caught earlier
            for request in (*orphaned, *deleted, *self._parts):
                if not (progress := self.progress[request.work.uid]).gone:
                    progress.problem = f"cannot keep its AppliedWork: {kb.redact_error(error, {})}"
        if any(each.failed for each in self.progress.values()):
            await self._state.kube.check_ready()  # an outage must not be reported as a failure

    async def _remove_work(self, request: WorkRequest) -> None:
        if record := await self._applied_works.of(request.work):
            if remaining := await self._remove(request, record, record.status.applied_resources):
                await self._applied_works.set_resources(record, remaining)
                return
            await self._applied_works.delete(record)
        self.progress[request.work.uid].gone = True

    async def _remove(
        self, request: WorkRequest, record: AppliedWork, resources: Sequence[Identifier]
    ) -> list[Identifier]:
        """Returns the resources that the Work still holds."""
        if not resources:
            return []
        remover = Remover(
            self._state,
            self._applied_works,
            self._mapper,
            self._claim_owners,
            applied=self._applied,
            requested=self._requested,
            version=request.version,
            holder=holder_of(record),
            progress=self.progress[request.work.uid],
        )
        return await remover.remove_all(resources)

    async def _apply_works(self, expect_taken_names: bool) -> None:
        records: dict[str, AppliedWork] = {}
        for part in self._parts:
            if record := await self._applied_works.ensure(part):
                records[part.work.uid] = record
                continue
            progress, name = self.progress[part.work.uid], applied_work_name(part.work)
            progress.waiting = True
            if not (expect_taken_names or self._incomplete):
                progress.problem = f"AppliedWork {name} is being deleted, or another Work's"
            return
        # An object is recorded before it is created, so that a crash cannot leak it.
        for uid, manifests in self._manifests.items():
            resources = _identifiers(manifests) + _dropped(records[uid], manifests)
            records[uid] = await self._applied_works.set_resources(records[uid], resources)
        self._finished_jobs.update(*map(finished_jobs, records.values()))
        await self._for_each_manifest(
            lambda each: self._apply(each, records[each.request.work.uid])
        )
        for uid, manifests in self._manifests.items():
            jobs = self._finished_jobs & {job_run_id(each) for each in manifests if each.is_job}
            records[uid] = await self._applied_works.set_finished_jobs(records[uid], jobs)
        # An unreadable manifest may be of an object that would otherwise seem to have been dropped.
        if not (self._incomplete or any(each.error for each in self._all_manifests)):
            for part in self._parts:
                record, manifests = records[part.work.uid], self._manifests[part.work.uid]
                remaining = await self._remove(part, record, _dropped(record, manifests))
                await self._applied_works.set_resources(record, _identifiers(manifests) + remaining)

    async def _for_each_manifest(
        self, action: Callable[[Manifest], Awaitable[ManifestResult]], failure_reason: str = ""
    ) -> None:
        firsts = {each.identity: each for each in reversed(self._all_manifests)}
        results: dict[str, list[ManifestResult]] = {uid: [] for uid in self._manifests}

        async def attempt(manifest: Manifest) -> None:
            try:
                self._validate(manifest, duplicate=firsts[manifest.identity] is not manifest)
                result = await action(manifest)
            except Exception as error:
                reason = "ManifestApplyFailed"
                if isinstance(error, ManifestError):
                    reason = error.reason
                    self._add_details(manifest, error.details)
                # Only Fleet has overrides, whose numbers are secret. A Service's ports are not.
                is_karmada = manifest.request.work.family == "karmada"
                message = kb.redact_error(error, manifest.content, keep_numbers=is_karmada)
                failure = ConditionResult(False, failure_reason or reason, message)
                result = ManifestResult(manifest.identifier, failure)
            results[manifest.request.work.uid].append(result)

        await in_waves(attempt, self._all_manifests, lambda each: each.wave)
        for uid, own in results.items():
            own.sort(key=lambda each: each.identifier.ordinal)
            self.progress[uid].manifests = tuple(own)

    def _validate(self, manifest: Manifest, duplicate: bool) -> None:
        if manifest.error:
            raise ManifestError(manifest.error_reason, manifest.error)
        if duplicate:
            raise ManifestError("Duplicated", "an earlier manifest is of the same object")
        identity = manifest.identity
        if identity in self._state.reserved or identity.kind == AppliedWork.api.kind:
            raise ManifestError("FailedToTakeOver", "the agent needs it for itself; leave it out")

    async def _apply(self, manifest: Manifest, record: AppliedWork) -> ManifestResult:
        api = await self._mapper.require(manifest.identifier)
        if await self._is_cleaned_up_job(manifest, api):
            document = manifest.content
        else:
            document, adopted, drifts = await self._applier.apply(manifest, api, holder_of(record))
            self._add_details(manifest, _details(manifest.request, document, drifts))
            if adopted:
                self.progress[manifest.request.work.uid].adopted.append(manifest.identity)
            if manifest.is_job and has_finished(document):
                self._finished_jobs.add(job_run_id(manifest))
        available = availability(api.group, api.kind, document)
        if api.resource == CustomResourceDefinition.api.resource and not available.holds:
            self._mapper.expect_new_kinds()
        identifier = replace(manifest.identifier, resource=api.plural)
        return ManifestResult(identifier, _APPLIED, available)

    async def _report_diff(self, manifest: Manifest) -> ManifestResult:
        """It writes nothing, so what the Work held before stays as it is, and stays held."""
        api = await self._mapper.find(manifest.identifier)
        found, generation = MISSING, 0
        if api and (document := await self._state.kube.get(api, manifest.identity.key)):
            found = await self._applier.compare(manifest, api, document)
            generation = document["metadata"].get("generation", 0)
        identifier = replace(manifest.identifier, resource=api.plural if api else "")
        if not found.differences:
            return ManifestResult(identifier, ConditionResult(True, "NoDiffFound", "it is alike"))
        self._add_details(manifest, ManifestDetails(generation, diffs=found.differences))
        return ManifestResult(
            identifier, ConditionResult(True, found.reason("FoundDiff"), "it differs")
        )

    def _add_details(self, manifest: Manifest, details: ManifestDetails | None) -> None:
        if details:
            self.progress[manifest.request.work.uid].details[manifest.identifier.ordinal] = details

    async def _is_cleaned_up_job(self, manifest: Manifest, api: kb.Api) -> bool:
        """A Job that finished and was then deleted on the member must not run again."""
        has_run = manifest.is_job and job_run_id(manifest) in self._finished_jobs
        return has_run and await self._state.kube.get(api, manifest.identity.key) is None


def _details(
    request: WorkRequest, document: kb.Json, drifts: tuple[Difference, ...]
) -> ManifestDetails | None:
    status = None
    if request.mirrors_status and "status" in document:
        status = without_nulls({name: document[name] for name in ("apiVersion", "kind", "status")})
    generation = document["metadata"].get("generation", 0)
    return ManifestDetails(generation, drifts, status=status) if drifts or status else None


def _identifiers(manifests: Sequence[Manifest]) -> list[Identifier]:
    return [each.identifier for each in manifests if not each.error]


def _dropped(record: AppliedWork, manifests: Sequence[Manifest]) -> list[Identifier]:
    """The objects that the AppliedWork lists and the Work no longer names."""
    named = {each.identity for each in manifests}
    return [each for each in record.status.applied_resources if Identity.of(each) not in named]
