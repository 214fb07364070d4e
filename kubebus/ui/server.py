"""Serves the page, its JSON and its server-sent events. Everything but the page needs the token.

The token travels in a header. A cookie would also go to every other server on the same host.
"""

import asyncio
import contextlib
import hmac
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable
from functools import partial
from importlib.resources import files

import msgspec
from aiohttp import web

from kubebus.bus.connection import Bus
from kubebus.runtime.errors import KubebusError
from kubebus.runtime.tasks import alongside, wait_up_to
from kubebus.ui.clusters import Cluster, Clusters
from kubebus.ui.details import by_cluster, details_of
from kubebus.ui.store import Item
from kubebus_schemas.core.objects import Json, Key
from kubebus_schemas.status.health import State

_STATIC = {
    "/": ("index.html", "text/html"),
    "/style.css": ("style.css", "text/css"),
    "/icon.svg": ("icon.svg", "image/svg+xml"),
    **{f"/{n}.js": (f"{n}.js", "text/javascript") for n in ("app", "api", "dom", "plot", "views")},
}
_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; "
    "img-src 'self'; connect-src 'self'; base-uri 'none'; form-action 'none'; "
    "frame-ancestors 'none'; require-trusted-types-for 'script'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-store",
}
_FILTERS = ("resource", "namespace", "health")
_HEARTBEAT_SECONDS = 2.0
_BATCH_SECONDS = 0.2
_MAX_STREAMS = 200

_Handler = Callable[[web.Request], Awaitable[web.StreamResponse]]
_ClusterHandler = Callable[[web.Request, Cluster], Awaitable[web.StreamResponse]]
_Events = Iterable[tuple[str, object]]


class _Server:
    def __init__(self, bus: Bus, token: str) -> None:
        self.clusters = Clusters(bus)
        self._token = token
        self._reading_details = asyncio.Semaphore(4)
        self._streams = 0

    def application(self) -> web.Application:
        app = web.Application(middlewares=[self._authorize])
        app.on_response_prepare.append(_add_headers)
        routes: dict[str, _ClusterHandler] = {
            "/api/objects": self._objects,
            "/api/objects/{id:.+}": self._object,
            "/api/services": self._services,
            "/api/clusters": self._clusters,
            "/api/events": self._events,
            "/api/rows": self._rows,
        }
        for path, handler in routes.items():
            app.router.add_get(path, partial(self._for_cluster, handler), allow_head=False)
        app.add_routes(web.get(path, _static) for path in _STATIC)
        return app

    @web.middleware
    async def _authorize(self, request: web.Request, handler: _Handler) -> web.StreamResponse:
        given = request.headers.get("Authorization", "").encode(errors="surrogateescape")
        if request.path in _STATIC or hmac.compare_digest(given, f"Bearer {self._token}".encode()):
            return await handler(request)
        raise web.HTTPUnauthorized(
            text="send the header `Authorization: Bearer TOKEN`, with the token of `kubebus ui`",
            headers={"WWW-Authenticate": "Bearer"},
        )

    async def _for_cluster(
        self, handler: _ClusterHandler, request: web.Request
    ) -> web.StreamResponse:
        names = self.clusters.names()
        if (name := request.query.get("cluster", names[0])) not in names:
            raise web.HTTPNotFound(text="no cluster of that name has a feed; see `feeds`")
        try:
            async with self.clusters.using(name) as cluster:
                return await handler(request, cluster)
        except KubebusError as error:
            raise web.HTTPServiceUnavailable(text=str(error)) from None

    def _feed(self, cluster: Cluster) -> Json:
        name, stale = cluster.bus.settings.cluster, cluster.services.staleness()
        return {"cluster": name, "feeds": self.clusters.names(), "stale": stale}

    def _json(self, cluster: Cluster, **content: object) -> web.Response:
        body = msgspec.json.encode(self._feed(cluster) | content)
        return web.Response(body=body, content_type="application/json")

    async def _objects(self, request: web.Request, cluster: Cluster) -> web.Response:
        matches, order = _filter(request, _FILTERS), list(State)
        rows = [each.row for each in cluster.store.objects() if matches(each)]
        return self._json(
            cluster, objects=sorted(rows, key=lambda row: (order.index(row.health), row.id))
        )

    async def _object(self, request: web.Request, cluster: Cluster) -> web.Response:
        _filter(request, ())
        resource, _, rest = request.match_info["id"].partition("/")
        namespace, _, name = rest.rpartition("/")
        if (item := cluster.store.get(resource, Key(namespace, name))) is None:
            raise web.HTTPNotFound(text="the feed has no such object; see /api/objects")
        async with self._reading_details:
            return self._json(
                cluster, **await details_of(cluster.bus, item, cluster.services.overview)
            )

    async def _services(self, request: web.Request, cluster: Cluster) -> web.Response:
        _filter(request, ())
        return self._json(cluster, **cluster.services.as_json())

    async def _clusters(self, request: web.Request, cluster: Cluster) -> web.Response:
        _filter(request, ())
        return self._json(cluster, clusters=by_cluster(cluster.store.objects()))

    async def _events(self, request: web.Request, cluster: Cluster) -> web.StreamResponse:
        """For tools: each object's CloudEvent, and then every change."""
        matches, listed = _filter(request, ("resource", "namespace")), False

        def events(items: list[Item], is_list: bool) -> _Events:
            nonlocal listed
            if is_list and listed:
                yield "gap", {"reason": "changes may have been missed"}
            listed = True
            yield from (("status", each.event) for each in items if matches(each))

        return await self._stream(request, cluster, events, partial(self._feed, cluster), 0)

    async def _rows(self, request: web.Request, cluster: Cluster) -> web.StreamResponse:
        """For the page: batches of rows."""

        def events(items: list[Item], is_list: bool) -> _Events:
            last = {each.row.id: each for each in items}.values()
            rows = [each.row for each in last if not each.event.deleted]
            removed = [each.row.id for each in last if each.event.deleted]
            if last or is_list:
                yield "rows", {"isList": is_list, "rows": rows, "removed": removed}

        def state() -> Json:
            return self._feed(cluster) | cluster.services.as_json()

        return await self._stream(request, cluster, events, state, _BATCH_SECONDS)

    async def _stream(
        self,
        request: web.Request,
        cluster: Cluster,
        events: Callable[[list[Item], bool], _Events],
        state: Callable[[], Json],
        pause_seconds: float,
    ) -> web.StreamResponse:
        """The event `feed` has the `state`. It also shows the client that the stream is alive."""
        if self._streams >= _MAX_STREAMS:
            raise web.HTTPServiceUnavailable(text=f"{_MAX_STREAMS} streams are open; close one")
        headers = {"Content-Type": "text/event-stream", "X-Accel-Buffering": "no"}
        response, state_due = web.StreamResponse(headers=headers), 0.0
        self._streams += 1
        try:
            with cluster.store.listening() as listener, contextlib.suppress(ConnectionError):
                await response.prepare(request)
                while True:
                    listener.arrived.clear()
                    is_list, listener.must_list = listener.must_list, False
                    items = cluster.store.objects() if is_list else list(listener.changes)
                    listener.changes.clear()
                    batch = list(events(items, is_list))
                    if is_list or time.monotonic() >= state_due:
                        batch.insert(0, ("feed", state()))
                        state_due = time.monotonic() + _HEARTBEAT_SECONDS
                    await response.write(b"".join(_encoded(*each) for each in batch))
                    await asyncio.sleep(pause_seconds)
                    await wait_up_to(listener.arrived, state_due - time.monotonic())
        finally:
            self._streams -= 1
        return response


def _encoded(name: str, data: object) -> bytes:
    return b"event: %b\ndata: %b\n\n" % (name.encode(), msgspec.json.encode(data))


def _filter(request: web.Request, allowed: tuple[str, ...]) -> Callable[[Item], bool]:
    """A parameter that is given several times matches any of its values."""
    if unknown := sorted(request.query.keys() - {*allowed, "cluster"}):
        choices = ", ".join([*allowed, "cluster"])
        raise web.HTTPBadRequest(text=f"there is no parameter {unknown[0]!r}; it takes {choices}")
    wanted = {name: request.query.getall(name) for name in allowed if name in request.query}
    if not set(wanted.get("health", ())) <= set(State):
        raise web.HTTPBadRequest(text=f"health is one of {', '.join(State)}")
    return lambda item: all(getattr(item.row, name) in its for name, its in wanted.items())


async def _static(request: web.Request) -> web.Response:
    name, content_type = _STATIC[request.path]
    body = (files(__package__) / "static" / name).read_bytes()
    return web.Response(body=body, content_type=content_type, charset="utf-8")


async def _add_headers(request: web.Request, response: web.StreamResponse) -> None:
    response.headers.update(_HEADERS)


@contextlib.asynccontextmanager
async def serving(bus: Bus, host: str, port: int, token: str) -> AsyncIterator[int]:
    """Yields the port, which the system chooses if `port` is 0."""
    server = _Server(bus, token)
    runner = web.AppRunner(
        server.application(), access_log=None, handler_cancellation=True, shutdown_timeout=0.1
    )
    await runner.setup()
    try:
        await web.TCPSite(runner, host, port).start()
        async with alongside(server.clusters.run()):
            yield runner.addresses[0][1]
    finally:
        await runner.cleanup()
