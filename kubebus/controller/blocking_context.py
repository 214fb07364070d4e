"""The twin of `Context` for a handler that is a plain `def`, and so runs in a thread."""

import contextlib
import functools
import inspect
from collections.abc import Awaitable, Callable
from typing import Any, Concatenate, ParamSpec, TypeVar

from kubebus.controller.context import Context
from kubebus.controller.outcomes import Outdated
from kubebus.runtime.blocking import LoopCaller, in_thread

P = ParamSpec("P")
R = TypeVar("R")


def _waits(
    method: Callable[Concatenate[Context, P], Awaitable[R]],
) -> Callable[Concatenate["BlockingContext", P], R]:
    return _on_loop(method)


def _plain(
    method: Callable[Concatenate[Context, P], R],
) -> Callable[Concatenate["BlockingContext", P], R]:
    return _on_loop(method)


def _on_loop(method: Callable[..., Any]) -> Callable[..., Any]:
    """Even a method that does not wait runs on the event loop, since the caches have no locks."""

    @functools.wraps(method)
    def twin(self: "BlockingContext", /, *args: object, **kwargs: object) -> Any:
        async def call() -> Any:
            result = method(self._context, *args, **kwargs)
            return await result if inspect.iscoroutine(result) else result

        return self.run(call())

    return twin


class BlockingContext:
    """It has the methods of `Context`, without `await`.

    Once the reconcile is cancelled, by a handover or its time limit, each of them raises
    `Outdated`. Let that pass, so that the handler ends.
    """

    def __init__(self, context: Context, caller: LoopCaller) -> None:
        self.now = context.now
        self.kube = context.kube
        """Its methods are async: pass their result to `run`."""
        self._context = context
        self._caller = caller

    def run(self, awaitable: Awaitable[R]) -> R:
        """Waits for async code on the service's event loop, as in `ctx.run(ctx.kube.version())`."""
        return self._caller.call(awaitable)

    def remembered(self, topic: str, fingerprint: object, compute: Callable[[], R]) -> R:
        return self.run(self._context.remembered(topic, fingerprint, lambda: in_thread(compute)))

    options = _plain(Context.options)
    shared = _plain(Context.shared)
    as_stored = _plain(Context.as_stored)
    children = _waits(Context.children)
    child = _waits(Context.child)
    get = _waits(Context.get)
    list = _waits(Context.list)
    fetch = _waits(Context.fetch)
    fetch_all = _waits(Context.fetch_all)
    confirm_current = _waits(Context.confirm_current)
    confirm = _waits(Context.confirm)
    apply = _waits(Context.apply)
    prune = _waits(Context.prune)
    create = _waits(Context.create)
    ensure = _waits(Context.ensure)
    patch = _waits(Context.patch)
    delete = _waits(Context.delete)
    add_finalizer = _waits(Context.add_finalizer)
    remove_finalizer = _waits(Context.remove_finalizer)
    heard = _plain(Context.heard)
    silence = _plain(Context.silence)
    order = _waits(Context.order)
    wake_on = _plain(Context.wake_on)
    daemon = _waits(Context.daemon)
    report = _plain(Context.report)
    condition = _plain(Context.condition)
    ready = _plain(Context.ready)
    waiting_for = _plain(Context.waiting_for)
    event = _plain(Context.event)
    record = _plain(Context.record)
    wake_at = _plain(Context.wake_at)
    wake_after = _plain(Context.wake_after)


async def call_blocking(
    handler: Callable[[Any, BlockingContext], R], obj: object, context: Context
) -> R:
    caller = LoopCaller(lambda: Outdated("the reconcile was cancelled while its thread ran"))
    async with contextlib.aclosing(caller):
        return await in_thread(handler, obj, BlockingContext(context, caller))
