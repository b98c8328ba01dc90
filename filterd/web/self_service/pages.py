"""A recipient's own pages. Every query is restricted to the token's mailbox, and a GET changes nothing."""

from starlette.exceptions import HTTPException
from starlette.responses import Response

from filterd.store.records import SearchFilter
from filterd.web.message_details import load_message_details
from filterd.web.page_request import PAGE_SIZE, PageRequest
from filterd.web.self_service.access import RecipientAccess
from filterd.web.self_service.actions import handle_action, is_held_by_policy


def handle_request(page: PageRequest) -> Response:
    access = RecipientAccess(page)
    if page.is_post:
        access.check_confirmation()
        return handle_action(page, access)
    if verdict_id := access.only_id or page.fields.get("id"):
        return _show_message(page, access, verdict_id)
    store, mailbox, view = page.store, access.mailbox, access.location.get("view")
    if view == "lists":
        entries = page.recipient_lists.get_entries(mailbox)
        return access.render_page("self_service/lists", entries=entries, settings=page.settings)
    if view == "history":
        search = SearchFilter(query=access.location.get("query"))
        results = store.history.find_recipient_page(mailbox, search, PAGE_SIZE, *page.get_cursors())
        return access.render_page("self_service/history", page=results)
    held_results = store.quarantine.find_page(SearchFilter(recipient=mailbox), PAGE_SIZE, *page.get_cursors())
    traces = store.history.load_recipient_traces(mailbox, [held.verdict for held in held_results.items])
    return access.render_page("self_service/quarantine", page=held_results, traces=traces)


def _show_message(page: PageRequest, access: RecipientAccess, verdict_id: str) -> Response:
    store = page.store
    if not (trace := store.history.get_trace(verdict_id, access.mailbox)):
        raise HTTPException(404, "That message is not in your history. It may be too old.")
    is_held = store.quarantine.get_message(verdict_id, access.mailbox) is not None
    # A token for one message has never shown its text.
    raw = store.quarantine.get_raw_message(verdict_id) if is_held and not access.only_id else None
    return access.render_page(
        "self_service/message",
        200,
        is_held=is_held,
        is_held_by_policy=is_held_by_policy(trace),
        **load_message_details(page, trace, raw),
    )
