"""Gives the picked clusters their content, and empties the others, as the strategy allows."""

from collections.abc import Sequence
from dataclasses import dataclass

import kubebus as kb
from kubebus_schemas.apis.fleet.placement import Placement
from kubebus_schemas.apis.fleet.scopes import scope_of
from kubebus_schemas.apis.fleet.work import Work
from kubebus_services.placement.overrides.pins import Pin, pin_for
from kubebus_services.placement.overrides.placement_overrides import Overrides
from kubebus_services.placement.overrides.rules import Override
from kubebus_services.placement.picking import confirm_removal
from kubebus_services.placement.rollout import BindingInfo, plan_rollout
from kubebus_services.placement.snapshot_reading import Snapshot
from kubebus_services.placement.snapshots import Snapshots
from kubebus_services.placement.status import RolloutResult
from kubebus_services.placement.step import Step
from kubebus_services.placement.targets import TargetCluster, Targets

Results = dict[str, RolloutResult]

_AWAITS_SNAPSHOT = "waiting for the next snapshot, which its overrides may be meant for"


@dataclass(frozen=True)
class Updater:
    ctx: kb.Context
    step: Step
    placement: Placement
    targets: Targets
    snapshots: Snapshots
    overrides: Overrides

    async def follow_bindings(self) -> Results:
        """Under External the Works only follow the bindings, which update runs change."""
        await self.step.run(self._sync_works, self.targets.values())
        await self._remove(await self._clusters_with_orphaned_works())
        await self._read_details()
        return {
            name: RolloutResult(
                bool(spec.resource_snapshot_name),
                t.progress(),
                pin=t.pin,
                snapshot_index=spec.snapshot_index,
            )
            for name, t in self.targets.items()
            if (spec := t.spec)
        }

    async def roll_out(self, snapshot: Snapshot, desired: int) -> Results:
        targets, limits = self.targets, self.placement.spec.strategy.rolling_update
        await self.step.run(self._sync_works, targets.values())
        overrides = await self.overrides.current(snapshot)
        pins = {name: pin_for(overrides, t.labels) for name, t in targets.items() if t.binding}
        bindings = [self._info(targets[name], snapshot, pin) for name, pin in pins.items()]
        plan = plan_rollout(bindings, desired, limits)
        early = await self._ahead_of_content(overrides, {name: pins[name] for name in plan.update})
        to_update = [name for name in plan.update if name not in early]
        blocked = plan.blocked | dict.fromkeys(early, _AWAITS_SNAPSHOT)
        if to_update and (blocker := await self._blocker(snapshot, overrides)):
            to_update, blocked = [], blocked | dict.fromkeys(to_update, blocker)

        async def update(name: str) -> None:
            await targets[name].bind(snapshot.master, pins[name])
            await self._sync_works(targets[name])

        await self._remove([*plan.remove, *await self._clusters_with_orphaned_works()])
        if to_update:
            await self.ctx.confirm_current()
            await confirm_removal(self.ctx, self.placement)
        await self.step.run(update, to_update)
        await self._read_details()
        for name, blocker in blocked.items():
            self.ctx.waiting_for(f"cluster {name}", blocker)
        return {
            name: RolloutResult(
                target.has(snapshot.master, pins[name]),
                target.progress(),
                blocked.get(name, ""),
                pins[name],
                spec.snapshot_index,
            )
            for name, target in targets.items()
            if (spec := target.spec)
        }

    async def _blocker(self, snapshot: Snapshot, overrides: Sequence[Override]) -> str:
        """Why no cluster may be updated now, since it could get content without its overrides."""
        if unready := [each for each in overrides if not each.snapshot]:
            return f"waiting for a snapshot of {unready[0]}"
        if await self.overrides.fresh(snapshot) != overrides:
            return "its overrides have just changed"
        return ""

    async def _ahead_of_content(
        self, overrides: Sequence[Override], pins: dict[str, Pin]
    ) -> set[str]:
        """The clusters whose overrides have changed while a change of the content is debounced.

        One edit often changes both, as when a namespace is deleted with its overrides.
        """

        async def unknown() -> list[Sequence[Override]]:
            return []

        before = await self.ctx.remembered("overrides before a change", None, unknown)
        if not self.snapshots.is_changing:
            before[:] = [overrides]
        return {
            n for n, pin in pins.items() if before != [overrides] and pin != self.targets[n].pin
        }

    async def _sync_works(self, target: TargetCluster) -> None:
        await target.sync_works(self.snapshots, self.overrides)

    async def _remove(self, names: Sequence[str]) -> None:
        if names:
            await self.ctx.confirm_current()
            await confirm_removal(self.ctx, self.placement)
        await self.step.run(lambda name: self.targets[name].remove(), names)

    async def _read_details(self) -> None:
        async def none_yet() -> dict[str, Work]:
            return {}

        known = await self.ctx.remembered("works with details", None, none_yet)
        works = [target.works for target in self.targets.values()]
        for uid in known.keys() - {w.metadata.uid for each in works for w in each.by_name.values()}:
            del known[uid]
        await kb.together(*(each.read_details(known) for each in works if each.has_details))

    def _info(self, target: TargetCluster, latest: Snapshot, pin: Pin) -> BindingInfo:
        progress, spec, now = target.progress(), target.spec, self.ctx.now
        period = self.placement.spec.strategy.rolling_update.unavailable_period_seconds
        if (ready_at := progress.ready_at(period)) and ready_at > now:
            self.ctx.wake_at(ready_at)
        return BindingInfo(
            target.name,
            spec.state if spec else "Deleting",
            progress.health(now, period),
            up_to_date=target.has(latest.master, pin),
            has_works=bool(target.works.by_name),
            online=target.member is not None and target.member.eligible,
        )

    async def _clusters_with_orphaned_works(self) -> list[str]:
        """The eligible clusters with a Work but no binding, as after a create that landed late."""
        names = [
            name
            for name, target in self.targets.items()
            if target.binding is None and target.member and target.member.eligible
            if not all(work.deleting for work in target.works.by_name.values())
        ]
        if names:
            bindings = await self.ctx.children(scope_of(self.placement).binding, uncached=True)
            if not {each.spec.target_cluster for each in bindings}.isdisjoint(names):
                raise kb.Outdated
        return names
