"""The page of recipients' own allow and block entries."""

from starlette.exceptions import HTTPException
from starlette.responses import Response

from filterd.delivery.links import RecipientLinks
from filterd.web.admin.actions import ACTOR
from filterd.web.admin.session import Session
from filterd.web.page_request import PageRequest
from filterd.web.recipient_lists import LIST_ACTIONS, change_list_entry
from filterd.web.urls import build_url, validate_return_url

_MAX_LISTED_ENTRIES = 200


def handle_lists(page: PageRequest, session: Session) -> Response:
    recipient, repository = page.fields.get("recipient", "").strip(), page.recipient_lists
    mailbox = page.settings.policy.get_mailbox(recipient) if recipient else ""
    if recipient and (mailbox.find("@") < 1 or not mailbox.isprintable()):
        raise HTTPException(400, "Enter the recipient's whole address, such as ann@example.org.")
    if page.is_post:
        if not mailbox or page.fields.get("do") not in LIST_ACTIONS:
            raise HTTPException(400, "The form names no recipient or no action.")
        back = validate_return_url(page.fields.get("back", ""), "lists")
        return session.redirect_to(back, change_list_entry(page, mailbox, ACTOR))
    if not mailbox:
        entries, entry_count = repository.get_newest_entries(_MAX_LISTED_ENTRIES)
        return session.render_page("admin/lists", entries=entries, entry_count=entry_count)
    token = RecipientLinks(page.store, page.settings).create_token(mailbox)
    return session.render_page(
        "admin/lists",
        recipient=mailbox,
        entries=repository.get_entries(mailbox),
        self_service_url=build_url("release", token=token),
        settings=page.settings,
    )
