"""The administrator's actions on messages. Whatever cannot be undone, or covers all matches, is confirmed first."""

from collections.abc import Sequence

from starlette.exceptions import HTTPException
from starlette.responses import Response

from filterd.store.records import generate_id
from filterd.store.search import parse_search
from filterd.web.admin.session import Session
from filterd.web.formatting import format_addresses, format_count
from filterd.web.page_request import PageRequest
from filterd.web.quarantine_actions import delete_messages, release_messages
from filterd.web.urls import validate_return_url

ACTOR = "administrator (web)"
_MAX_INSPECTED_MESSAGES = 500


def handle_action(page: PageRequest, session: Session) -> Response:
    action = page.fields.get("do", "")
    back = validate_return_url(page.fields.get("back", ""), "quarantine")
    if action not in ("release", "release_only", "delete", "spam", "ham"):
        raise HTTPException(400, "The form names no action.")
    # All matches means those that the confirmation counted, not mail that has arrived since.
    last_id = page.get_id("last_id") or generate_id()
    if not (ids := _select_ids(page, last_id)):
        notice = "No held mail matches." if page.fields.get("scope") == "all" else "Select some messages first."
        return session.redirect_to(back, notice, is_error=True)
    if action in ("spam", "ham"):
        page.dependencies.reports.submit_report(ids[0], "spam" if action == "spam" else "ham")
        return session.redirect_to(
            back, f"Reported as {'spam' if action == 'spam' else 'not spam'} for the whole site."
        )
    if not page.fields.get("confirmed") and (action == "delete" or page.fields.get("scope") == "all"):
        return _render_confirmation(page, session, action, ids, last_id, back)

    recipient = page.get_filters().get("recipient")
    suffix = f" for {recipient}" if recipient else ""
    if action == "delete":
        result = delete_messages(page, ids, recipient, ACTOR)
        notice = result.format_notice("Deleted", suffix)
    else:
        result = release_messages(page, ids, recipient, ACTOR, learn=action == "release")
        notice = result.format_notice("Released", f"{suffix}, {_describe_report(action, recipient)}")
    return session.redirect_to(back, " ".join([notice, *result.errors]), result.is_error)


def _select_ids(page: PageRequest, last_id: str) -> Sequence[str]:
    if page.fields.get("scope") == "all":
        matching_ids = page.store.quarantine.find_ids(parse_search(page.get_filters()))
        return [held_id for held_id in matching_ids if held_id <= last_id]
    return page.get_selected_ids()


def _describe_report(action: str, recipient: str | None) -> str:
    if action == "release_only":
        return "without a report"
    return f"with a not-spam report for {'that recipient only' if recipient else 'the whole site'}"


def _render_confirmation(
    page: PageRequest, session: Session, action: str, ids: Sequence[str], last_id: str, back: str
) -> Response:
    filters, is_all_matches = page.get_filters(), page.fields.get("scope") == "all"
    recipient = filters.get("recipient")
    held_messages = page.store.quarantine.get_messages(ids[:_MAX_INSPECTED_MESSAGES], recipient)
    if not held_messages:
        return session.redirect_to(back, "The selected messages are no longer held.", is_error=True)
    count = format_count(len(ids) if is_all_matches else len(held_messages), "message")
    details = {f"Filter: {name.replace('_', ' ')}": value for name, value in filters.items()}
    if is_all_matches and not filters:
        details["Filter"] = "None: all held mail"
    details["Recipients"] = format_addresses(
        copy.address for held in held_messages for copy in held.envelope.recipients
    )
    if ids[_MAX_INSPECTED_MESSAGES:]:
        details["Recipients"] += f" (in the first {_MAX_INSPECTED_MESSAGES} messages)"
    fields = filters | {"do": action, "back": back}
    if is_all_matches:
        fields |= {"scope": "all", "last_id": last_id}
    else:
        fields["id"] = " ".join(held.verdict.id for held in held_messages)
    is_delete = action == "delete"
    verb = "Delete" if is_delete else "Release"
    return session.render_page(
        "confirm",
        title=f"{verb} {count}{f' for {recipient}' if recipient else ''}?",
        details=details,
        text="Deleted mail cannot be restored." if is_delete else f"Release {_describe_report(action, recipient)}.",
        target="act",
        fields=fields,
        button=f"{verb} {count}",
        is_destructive=is_delete,
        back=back,
    )
