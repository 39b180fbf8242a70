"""The web server: who is answered, the dashboard's files, and the JSON API."""

import asyncio
import socket
import ssl
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from pathlib import Path
from urllib.parse import urlsplit

import uvicorn
from fastapi import FastAPI, Request, Response
from fastapi.responses import FileResponse

from stgraph.errors import StgraphError
from stgraph.live.access import Access, is_loopback
from stgraph.live.routes import UnknownSensor, reply, routes
from stgraph.live.service import Service
from stgraph.report.assets import PLOTLY, STATIC

KINDS = {".html": "text/html", ".css": "text/css", ".js": "text/javascript"}  # Windows' own table may be wrong
OWN = Path(__file__).with_name("static")
PAGES = {
    "/": OWN / "dashboard.html",
    "/plotly.js": PLOTLY,
    **{f"/{file.name}": file for file in OWN.iterdir() if file.suffix in KINDS},
    **{f"/shared/{file.name}": file for file in STATIC.iterdir() if file.suffix in KINDS},
}
HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src data:; base-uri 'none'; frame-ancestors 'none'",
    "X-Frame-Options": "DENY",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


def refusal(request: Request, access: Access) -> Response | None:
    headers = request.headers
    # A page that has pointed its own name at this machine still sends that name. It cannot know a token.
    if not access.token and not is_loopback(_host_name(headers.get("host", ""))):
        return reply({"error": "without a token, open this service as localhost or 127.0.0.1"}, 403)
    if request.scope["path"] not in PAGES and not access.admits(
        headers.get("authorization", "").removeprefix("Bearer ")
    ):
        return reply({"error": "send the token as `Authorization: Bearer TOKEN`"}, 401)
    if request.method not in ("GET", "HEAD"):
        origin = headers.get("origin")
        if headers.get("sec-fetch-site", "same-origin") != "same-origin" or (
            origin is not None and origin.partition("://")[2] != headers.get("host")
        ):
            return reply({"error": "advice is answered on the dashboard, not from another page"}, 403)
    return None


def _host_name(header: str) -> str:
    with suppress(ValueError):
        return urlsplit(f"//{header}").hostname or ""
    return ""


def application(service: Service, access: Access) -> FastAPI:
    app = FastAPI(openapi_url=None)

    @app.middleware("http")
    async def guard(request: Request, answer: Callable[[Request], Awaitable[Response]]) -> Response:
        response = refusal(request, access) or await answer(request)
        response.headers.update(HEADERS)
        response.headers.setdefault("Cache-Control", "no-store")
        return response

    @app.exception_handler(StgraphError)
    async def explain(request: Request, error: StgraphError) -> Response:
        return reply({"error": str(error)}, 404 if isinstance(error, UnknownSensor) else 500)

    async def page(request: Request) -> Response:
        file = PAGES[request.scope["path"]]
        kept = {"Cache-Control": "max-age=86400"} if file == PLOTLY else None
        return FileResponse(file, headers=kept, media_type=KINDS[file.suffix])

    for path in PAGES:
        app.get(path)(page)
    app.include_router(routes(service))
    return app


class _Server(uvicorn.Server):
    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        """Signals stop the whole service, not just this part."""
        yield


@asynccontextmanager
async def web_server(service: Service, access: Access) -> AsyncIterator[str]:
    """Yields the dashboard's address."""
    identity = access.identity
    config = uvicorn.Config(
        application(service, access),
        lifespan="off",
        log_config=None,
        access_log=False,
        proxy_headers=False,
        timeout_graceful_shutdown=30,
        ssl_certfile=identity.certificate if identity else None,
        ssl_keyfile=identity.private_key if identity else None,
    )
    try:
        config.load()
    except ssl.SSLError:
        raise StgraphError("HTTPS needs the certificate and its private key as PEM files") from None
    try:
        family = socket.AF_INET6 if ":" in access.address else socket.AF_INET
        listener = socket.create_server((access.address, access.port), family=family)
    except OSError as error:
        raise StgraphError(f"cannot listen on port {access.port} ({error.strerror}); choose another --port") from None
    server = _Server(config)
    running = asyncio.create_task(server.serve([listener]))
    try:
        yield access.url("https" if identity else "http", listener.getsockname()[1])
    finally:
        server.should_exit = True
        await running
        listener.close()
