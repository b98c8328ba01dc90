"""A session is a signed cookie, so that any host which shares the store can serve the next request."""

import secrets
import time

import msgspec
from itsdangerous import BadData, URLSafeSerializer
from starlette.exceptions import HTTPException
from starlette.responses import RedirectResponse, Response

from filterd.web.credentials import matches_secret
from filterd.web.page_request import PageRequest
from filterd.web.render import render_page

_COOKIE = "filterd"
_LIFETIME_SECONDS = 12 * 3600
_REVOKED_SESSIONS_KEY = "ended sessions"
_MAX_NOTICE_LENGTH = 500
_NAVIGATION = {
    "Overview": "./",
    "History": "history",
    "Quarantine": "quarantine",
    "Reports": "reports",
    "Lists": "lists",
    "Health": "health",
}


class _SessionState(msgspec.Struct, array_like=True):
    token: str = msgspec.field(default_factory=secrets.token_urlsafe)  # the session id and CSRF token
    expires: float = msgspec.field(default_factory=lambda: time.time() + _LIFETIME_SECONDS)
    is_logged_in: bool = False
    notice: str = ""  # for the next page
    is_error: bool = False


class Session:
    def __init__(self, page: PageRequest) -> None:
        self._page = page
        self._values = page.store.values
        # The password is part of the key, so that changing it ends every session.
        self._signer = URLSafeSerializer(self._values.get_secret("session key"), page.settings.web.password or "")
        self._state = self._read_cookie() or _SessionState()

    @property
    def is_logged_in(self) -> bool:
        return self._state.is_logged_in

    def check_csrf_token(self) -> None:
        if not matches_secret(self._page.fields.get("csrf", ""), self._state.token):
            raise HTTPException(403, "This form has expired, or came from another site. Go back and try again.")

    def log_in(self) -> None:
        self._state = _SessionState(is_logged_in=True)

    def log_out(self) -> None:
        revoked = {token: expires for token, expires in self._get_revoked_sessions().items() if expires > time.time()}
        revoked[self._state.token] = self._state.expires
        self._values.set_value(_REVOKED_SESSIONS_KEY, msgspec.json.encode(revoked))
        self._state = _SessionState()

    def render_page(self, template: str, status: int = 200, /, **context: object) -> Response:
        state = self._state
        defaults = {
            "notice": state.notice,
            "is_error": state.is_error,
            "navigation": _NAVIGATION if state.is_logged_in else None,
            "form_fields": {"csrf": state.token},
            "current_url": self._page.relative_url,
        }
        state.notice, state.is_error = "", False
        return self._set_cookie(render_page(template, status, **defaults | context))

    def redirect_to(self, location: str, notice: str = "", is_error: bool = False) -> Response:
        self._state.notice = notice[:_MAX_NOTICE_LENGTH] + ("…" if notice[_MAX_NOTICE_LENGTH:] else "")
        self._state.is_error = is_error
        return self._set_cookie(RedirectResponse(location, 303))

    def _read_cookie(self) -> _SessionState | None:
        try:
            state = msgspec.convert(self._signer.loads(self._page.request.cookies.get(_COOKIE, "")), _SessionState)
        except BadData, msgspec.ValidationError:
            return None
        return state if state.expires > time.time() and state.token not in self._get_revoked_sessions() else None

    def _get_revoked_sessions(self) -> dict[str, float]:
        return msgspec.json.decode(self._values.get_value(_REVOKED_SESSIONS_KEY) or b"{}", type=dict[str, float])

    def _set_cookie(self, response: Response) -> Response:
        request = self._page.request
        is_https = "https" in (request.scope["scheme"], request.headers.get("x-forwarded-proto"))
        value = self._signer.dumps(msgspec.to_builtins(self._state))
        response.set_cookie(_COOKIE, value, path=None, secure=is_https, httponly=True, samesite="lax")
        return response
