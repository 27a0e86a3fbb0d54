"""The HTTP server. The page polls it, so a slow client holds nothing but its own socket."""

import asyncio
import logging
from collections.abc import AsyncIterator, Collection
from contextlib import AbstractContextManager, asynccontextmanager, closing, nullcontext
from functools import partial
from pathlib import Path

import msgspec
from aiohttp import web
from aiohttp.typedefs import Handler
from prometheus_client import generate_latest

from streamfilter.durations import SECOND
from streamfilter.errors import UserError, quoted
from streamfilter.messages.filter import Filter
from streamfilter.web import access, views
from streamfilter.web.metrics import Scrape
from streamfilter.web.monitor import Monitor

log = logging.getLogger(__name__)

Guard = AbstractContextManager[object]
_UNGUARDED = nullcontext()
_PAGE = Path(__file__).parent / "page"
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' data:",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-cache",
}


def application(monitor: Monitor, hosts: Collection[str], guard: Guard) -> web.Application:
    routes = web.RouteTableDef()

    def filter_of(request: web.Request) -> Filter:
        if active := monitor.pipeline.filters.get(request.match_info["filter"]):
            return active
        raise web.HTTPNotFound(text="no such filter\n")

    @routes.get("/")
    async def page(request: web.Request) -> web.StreamResponse:
        return web.FileResponse(_PAGE / "index.html")

    @routes.get("/healthz")
    async def health(request: web.Request) -> web.Response:
        return web.Response(text="ok\n")

    @routes.get("/readyz")
    async def readiness(request: web.Request) -> web.Response:
        if not monitor.is_ready():
            raise web.HTTPServiceUnavailable(text="not ready; the log says why\n")
        return web.Response(text="ready\n")

    @routes.get("/metrics")
    async def metrics(request: web.Request) -> web.Response:
        text = await asyncio.to_thread(generate_latest, Scrape(monitor, monitor.now()))
        return web.Response(
            body=text, headers={"Content-Type": "text/plain; version=0.0.4; charset=utf-8"}
        )

    @routes.get("/api")
    async def overview(request: web.Request) -> web.Response:
        return _json(views.overview(monitor, monitor.now()))

    @routes.get("/api/{filter}")
    async def listing(request: web.Request) -> web.Response:
        page = request.query.get("page", "1")
        if not (page.isdecimal() and len(page) < 10 and int(page)):
            raise web.HTTPBadRequest(text="page must be a number from 1\n")
        active = filter_of(request)
        if request.query.get("state", "") not in ("", *active.states):
            raise web.HTTPBadRequest(text="state must be one of the filter's, or unknown\n")
        if (order := request.query.get("sort")) and order not in active.overview.orders:
            raise web.HTTPBadRequest(
                text="sort must be reach or until, which the filter must have\n"
            )
        return _json(await views.listing(active, request.query, int(page), monitor.now()))

    @routes.get(r"/api/{filter}/{entity:[\s\S]+}")
    async def entity(request: web.Request) -> web.Response:
        active = filter_of(request)
        name, known = request.match_info["entity"], active.engine.entities.rows
        owner, _, leaf = name.rpartition("/")
        if leaf in ("changes", "course") and owner and name not in known:
            return await past(request, active.plan.name, owner, leaf, is_known=owner in known)
        row = known.get(name)
        if row is None:
            raise web.HTTPNotFound(text="no such entity\n")
        return _json(
            views.entity(active, row, monitor.now(), with_history="history" in request.query)
        )

    async def past(
        request: web.Request, name: str, entity: str, leaf: str, *, is_known: bool
    ) -> web.Response:
        if not monitor.store:
            raise web.HTTPNotFound(text="history is off\n")
        try:
            since = float(request.query.get("since", "-inf")) * SECOND
        except ValueError:
            raise web.HTTPBadRequest(text="since must be in epoch seconds\n") from None
        read = partial(
            views.past, monitor.store, name, entity, since, only_changes=leaf == "changes"
        )
        found, has_history = await asyncio.to_thread(read)
        if not (has_history or is_known):
            raise web.HTTPNotFound(text="no such entity\n")
        return _json(found)

    async def add_headers(request: web.Request, response: web.StreamResponse) -> None:
        response.headers.update(_HEADERS)

    @web.middleware
    async def guarded(request: web.Request, handler: Handler) -> web.StreamResponse:
        if not access.is_allowed(host := request.headers.get("Host", ""), hosts):
            raise web.HTTPForbidden(
                text=f"the host {quoted(host)} is not allowed; if it is yours, "
                "list it under `http_hosts` in the config\n"
            )
        with guard:
            return await handler(request)

    app = web.Application(middlewares=[guarded])
    app.add_routes([*routes, web.static("/page", _PAGE)])
    app.on_response_prepare.append(add_headers)
    return app


def _json(view: object) -> web.Response:
    return web.Response(body=msgspec.json.encode(view), content_type="application/json")


@asynccontextmanager
async def serve(
    monitor: Monitor, address: tuple[str, int], hosts: Collection[str], guard: Guard = _UNGUARDED
) -> AsyncIterator[None]:
    """`guard` is held during each request, where the filters run on another thread."""
    runner = web.AppRunner(
        application(monitor, [address[0], *hosts], guard),
        access_log=None,
        shutdown_timeout=0.5,
        keepalive_timeout=access.IDLE_SECONDS,
    )
    await runner.setup()
    assert runner.server
    host, port = address
    try:
        try:
            listener = await asyncio.get_running_loop().create_server(
                partial(access.connection_for, runner.server), host, port
            )
        except OSError as error:
            raise UserError(f"cannot listen on {host}:{port}: {error.strerror}", "http") from None
        with closing(listener):
            port = listener.sockets[0].getsockname()[1]
            log.info("the live page and /metrics are at http://%s:%d/", host, port)
            yield
    finally:
        await runner.cleanup()
