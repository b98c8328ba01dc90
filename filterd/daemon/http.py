"""The HTTP listener: metrics and health checks here, and every other path to the web application."""

import asyncio
import functools
import socket

import prometheus_client
import uvicorn
lazy from starlette.types import ASGIApp, Receive, Scope, Send

from filterd.daemon.collector import MetricsCollector
from filterd.monitoring.worker_status import WorkerStatusTable
from filterd.web.dependencies import WebDependencies
lazy from filterd.web.app import create_app

_METRICS_CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"


def serve_http(
    server_socket: socket.socket, dependencies: WebDependencies, metrics: MetricsCollector, status: WorkerStatusTable
) -> None:
    """Never returns. Give it a thread of its own, so that no page can block the mail's event loop."""
    config = uvicorn.Config(
        _RootApplication(dependencies, metrics, status),
        interface="asgi3",
        loop="uvloop",
        http="h11",
        ws="none",
        lifespan="off",
        log_config=None,
        log_level="error",
        access_log=False,
        server_header=False,
        limit_concurrency=dependencies.settings.limits.connections,
    )
    uvicorn.Server(config).run([server_socket])


class _RootApplication:
    def __init__(self, dependencies: WebDependencies, metrics: MetricsCollector, status: WorkerStatusTable) -> None:
        self._dependencies, self._metrics, self._status = dependencies, metrics, status

    @functools.cached_property
    def _web_application(self) -> ASGIApp:
        return create_app(self._dependencies)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["path"] == "/metrics":
            status, body = 200, await asyncio.to_thread(prometheus_client.generate_latest, self._metrics)
        elif scope["path"] == "/healthz":
            status, body = 200, b"ok\n"
        elif scope["path"] == "/readyz":
            status, body = (200, b"ready\n") if self._status.count_serving_workers() else (503, b"not taking mail\n")
        else:
            return await self._web_application(scope, receive, send)
        headers = [(b"content-type", _METRICS_CONTENT_TYPE.encode()), (b"content-length", b"%d" % len(body))]
        await send({"type": "http.response.start", "status": status, "headers": headers})
        return await send({"type": "http.response.body", "body": body})
