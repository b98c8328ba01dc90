"""A recipient's access through a digest link. It uses no account and no cookie: every URL and form has the token."""

from itsdangerous import BadData, Signer, URLSafeSerializer
from starlette.exceptions import HTTPException
from starlette.responses import RedirectResponse, Response

from filterd.delivery.links import RecipientLinks
from filterd.web.credentials import matches_secret
from filterd.web.page_request import PageRequest
from filterd.web.render import render_page
from filterd.web.urls import build_url

# All views share this path, which is the only page that a public reverse proxy needs to pass.
PATH = "release"
_VIEWS = {"Held mail": "held", "Recent mail": "history", "Allow and block": "lists"}
_LOCATION_FIELDS = ("view", "query", "before", "after")


class RecipientAccess:
    def __init__(self, page: PageRequest) -> None:
        self._page, self.token = page, page.fields.get("token", "")
        if not (scope := RecipientLinks(page.store, page.settings).verify_token(self.token)):
            text = "This link is incomplete or has expired. Use the link in a newer quarantine digest, or ask your"
            raise HTTPException(403, f"{text} mail administrator for a new one.")
        self.only_id, self.mailbox = scope
        key = page.store.values.get_secret("confirmation key")
        # Mail scanners follow links. Only the page's forms send this value, which the digest does not contain.
        self._confirmation = Signer(key).get_signature(self.token).decode()
        self._notice_signer = URLSafeSerializer(key, self.token)
        self.location = page.get_filters(_LOCATION_FIELDS)  # the list, search and page to return to
        page.request.state.self_service_url = self.list_url

    @property
    def list_url(self) -> str:
        return build_url(PATH, token=self.token, **self.location)

    def check_confirmation(self) -> None:
        if not matches_secret(self._page.fields.get("confirmation", ""), self._confirmation):
            raise HTTPException(403, "Open the link again, and use the buttons on its page.")

    def render_page(self, template: str, status: int = 200, /, **context: object) -> Response:
        try:
            notice, is_error = self._notice_signer.loads(self._page.fields.get("notice", ""))
        except BadData:
            notice, is_error = "", False
        navigation = {label: build_url(PATH, token=self.token, view=view) for label, view in _VIEWS.items()}
        defaults = {
            "notice": notice,
            "is_error": is_error,
            "navigation": None if self.only_id else navigation,
            "mailbox": self.mailbox,
            "token": self.token,
            "location": self.location,
            "list_url": self.list_url,
            "form_fields": {"token": self.token, "confirmation": self._confirmation, **self.location},
        }
        return render_page(template, status, **defaults | context)

    def redirect_to(self, notice: str, is_error: bool = False) -> Response:
        """Return to the list. The notice is signed, so that nobody can put their own text on the page."""
        if self.only_id:
            return self.render_page("notice", title="That did not work" if is_error else "Done", text=notice)
        signed_notice = self._notice_signer.dumps([notice, is_error])
        return RedirectResponse(build_url(PATH, token=self.token, **self.location, notice=signed_notice), 303)
