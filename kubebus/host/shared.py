"""What a service's lifespan has opened, such as a connection pool, looked up by its type."""

from typing import TypeVar

from kubebus.runtime.errors import KubebusError

V = TypeVar("V")


class Shared:
    def __init__(self) -> None:
        self._values: tuple[object, ...] = ()

    def set(self, yielded: object) -> None:
        """A plain tuple stands for its items."""
        self._values = yielded if type(yielded) is tuple else (yielded,)

    def get(self, kind: type[V]) -> V:
        found = [each for each in self._values if isinstance(each, kind)]
        if len(found) != 1:
            raise KubebusError(
                f"the service shares {len(found)} values of the type {kind.__name__}; "
                "yield exactly one from its `lifespan`"
            )
        return found[0]
