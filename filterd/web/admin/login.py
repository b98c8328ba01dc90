"""Logging in and out. There is one password, and no default."""

import threading
import time
from collections import deque
from collections.abc import Callable

from starlette.responses import RedirectResponse, Response

from filterd.web.admin.session import Session
from filterd.web.credentials import matches_secret
from filterd.web.page_request import Handler, PageRequest
from filterd.web.render import render_page
from filterd.web.urls import build_url, validate_return_url

_WINDOW_SECONDS = 60
_MAX_FAILURES_PER_CLIENT = 10
_MAX_FAILURES = 100


class FailedLogins:
    def __init__(self) -> None:
        self._failures: deque[tuple[float, str]] = deque()
        self._lock = threading.Lock()

    def record_attempt(self, client: str, is_correct: bool) -> bool:
        """Return False if the rate limit refuses the attempt, whether or not its password is correct."""
        with self._lock:
            while self._failures and self._failures[0][0] < time.monotonic() - _WINDOW_SECONDS:
                self._failures.popleft()
            client_failure_count = sum(address == client for _, address in self._failures)
            if len(self._failures) >= _MAX_FAILURES or client_failure_count >= _MAX_FAILURES_PER_CLIENT:
                return False
            if not is_correct:
                self._failures.append((time.monotonic(), client))
            return True


def require_login(handler: Callable[[PageRequest, Session], Response]) -> Handler:
    def check_session(page: PageRequest) -> Response:
        if not page.settings.web.password or not (session := Session(page)).is_logged_in:
            back = page.fields.get("back", "") if page.is_post else page.relative_url
            return RedirectResponse(build_url("login", back=back.removeprefix("./") and back, form=page.is_post), 303)
        if page.is_post:
            session.check_csrf_token()
        return handler(page, session)

    return check_session


def log_in(page: PageRequest) -> Response:
    if not (password := page.settings.web.password):
        text = "Set web.password in filterd's configuration file and reload filterd. There is no default password."
        return render_page("notice", 403, title="Login is disabled", text=text)
    session, back = Session(page), validate_return_url(page.fields.get("back", ""))
    if session.is_logged_in and not page.is_post:
        return session.redirect_to(back)
    if not page.is_post:
        if page.fields.get("form"):
            notice = "Your session had ended, so nothing was changed. Log in and try again."
            return session.render_page("admin/login", back=back, notice=notice, is_error=True)
        return session.render_page("admin/login", back=back)
    session.check_csrf_token()
    client = page.request.client
    is_correct = matches_secret(page.fields.get("password", ""), password)
    if not page.request.app.state.failed_logins.record_attempt(client.host if client else "", is_correct):
        return session.render_page(
            "admin/login", 429, back=back, notice="Too many attempts. Wait a minute.", is_error=True
        )
    if not is_correct:
        return session.render_page("admin/login", 403, back=back, notice="The password is wrong.", is_error=True)
    session.log_in()
    return session.redirect_to(back)


def log_out(_page: PageRequest, session: Session) -> Response:
    session.log_out()
    return session.redirect_to("login", "You have logged out.")
