"""The interface through which the fault suite tests one API's controllers."""

import abc
import asyncio
import contextlib
import dataclasses
from collections import Counter


@dataclasses.dataclass
class CheckResult:
    violations: list = dataclasses.field(default_factory=list)
    counts: Counter = dataclasses.field(default_factory=Counter)
    faults: Counter = dataclasses.field(default_factory=Counter)


class Workload(abc.ABC):
    """One seed's edits and checks. Read and write the hub through `testbed.observer`."""

    services = ()
    """Each gets a replica in both zones, as the bridge does."""
    creators = ()
    """The services whose creates may land late after a freeze."""
    env = {}
    views = ()
    """The views whose streams a fault may fill."""
    disposable_kinds = ()
    """The kinds whose CRDs a fault may delete and install again."""
    admitted = {}
    """For each API, the operations that a webhook may hold. The edits need none of them."""

    @classmethod
    @contextlib.asynccontextmanager
    async def prepared(cls, testbed):
        """Starts what all seeds share, such as members. Its value is `testbed.shared`."""
        yield None

    def __init__(self, testbed, seed, random):
        self.testbed, self.world, self.seed, self.random = testbed, testbed.world, seed, random
        self.late_windows = []
        """Spans of the hub's resourceVersions in which a write may have landed late."""
        self.lock = asyncio.Lock()

    @abc.abstractmethod
    def observed(self):
        """An async context manager, during which the events for `check_history` are recorded."""

    @abc.abstractmethod
    async def start(self):
        """Makes the first objects."""

    @abc.abstractmethod
    async def keep_editing(self):
        """Runs until cancelled, holding `lock` for each edit."""

    @abc.abstractmethod
    async def delete_something(self, random):
        """Called while no bridge can see it happen."""

    @abc.abstractmethod
    def enormous_objects(self, namespace):
        """An async context manager that makes them, sees them reconciled, and then removes them."""

    @abc.abstractmethod
    async def check_converged(self):
        """Asserts that the cluster matches the latest edits."""

    @abc.abstractmethod
    def check_history(self):
        """Checks the recorded events, and returns a `CheckResult`."""

    @abc.abstractmethod
    def history(self):
        """Returns the recorded events, as JSON values."""

    @abc.abstractmethod
    async def clear(self):
        """Removes this seed's objects."""

    def extra_faults(self):
        return []

    def pausing_edits(self):
        return self.lock

    async def restore(self, kind):  # noqa: B027
        """Called when a kind's CRD is back."""

    async def undo_blocking_edits(self):  # noqa: B027
        """Called after the last edit, to undo those that would rightly prevent convergence."""

    def writes_since(self, mark):
        return self.world.writes(mark)
