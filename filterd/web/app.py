"""The routes, the security headers and the error pages."""

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from filterd.common.errors import FilterdError
from filterd.store import StoreError
from filterd.web import api
from filterd.web.admin import actions, health, lists, login, pages, reports
from filterd.web.dependencies import WebDependencies
from filterd.web.page_request import create_page_endpoint
from filterd.web.render import render_page, serve_stylesheet
from filterd.web.self_service.pages import handle_request as handle_self_service
from filterd.web.urls import validate_return_url

_HEADERS = [
    (
        b"content-security-policy",
        b"default-src 'none'; style-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    ),
    (b"x-content-type-options", b"nosniff"),
    (b"referrer-policy", b"no-referrer"),
    (b"cache-control", b"no-store"),
]
_ADMIN_ROUTES = (
    ("/", "GET", pages.show_overview),
    ("/history", "GET", pages.show_history),
    ("/quarantine", "GET", pages.show_quarantine),
    ("/message", "GET", pages.show_message),
    ("/source", "GET", pages.download_message),
    ("/act", "POST", actions.handle_action),
    ("/reports", "GET", reports.show_reports),
    ("/reports", "POST", reports.withdraw_reports),
    ("/lists", "GET POST", lists.handle_lists),
    ("/health", "GET", health.show_health),
    ("/logout", "POST", login.log_out),
)


def create_app(dependencies: WebDependencies) -> ASGIApp:
    app = Starlette(
        routes=[
            *(
                Route(path, create_page_endpoint(login.require_login(handler)), methods=methods.split())
                for path, methods, handler in _ADMIN_ROUTES
            ),
            Route("/login", create_page_endpoint(login.log_in), methods=["GET", "POST"]),
            Route("/release", create_page_endpoint(handle_self_service), methods=["GET", "POST"]),
            Route("/style.css", serve_stylesheet),
            Route("/v1/check", api.check_message, methods=["POST"]),
            Route("/v1/learn/{label}", api.learn_message, methods=["POST"]),
            Route("/v1/history", api.search_history),
        ],
        exception_handlers=dict.fromkeys((HTTPException, FilterdError, ClientDisconnect), _render_error),
    )
    app.router.redirect_slashes = False  # its absolute URL would lose a proxy's path prefix
    app.state.dependencies = dependencies
    app.state.failed_logins = login.FailedLogins()

    async def add_security_headers(scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                message["headers"] = [*message["headers"], *_HEADERS]
            await send(message)

        await app(scope, receive, send_with_headers)

    return add_security_headers


def _render_error(request: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        status, text, headers = error.status_code, error.detail, error.headers
    elif isinstance(error, StoreError):
        # The cause names hosts and paths, and the visitor may be anyone.
        status, text, headers = 503, "The store cannot be used at present. Try again later.", None
    else:
        status, text, headers = 400, str(error), None
    if request.scope["path"].startswith("/v1/"):
        return JSONResponse({"error": text}, status, headers)
    path = request.scope["path"]
    if path == "/release":  # a recipient cannot open the administrator's pages
        back = getattr(request.state, "self_service_url", None)
    else:
        back = validate_return_url(getattr(request.state, "back", ""))
    root = "../" * (path.count("/") - 1)
    response = render_page("notice", status, title="That did not work", text=text, back=back, root=root)
    response.headers.update(headers or {})
    return response
