"""What a recipient's buttons do. Each acts only on that recipient's copy, report or entry."""

from starlette.exceptions import HTTPException
from starlette.responses import Response

from filterd.store.records import Label, Trace
from filterd.web.formatting import format_count
from filterd.web.page_request import PAGE_SIZE, PageRequest
from filterd.web.quarantine_actions import delete_messages, release_messages
from filterd.web.recipient_lists import LIST_ACTIONS, change_list_entry
from filterd.web.self_service.access import PATH, RecipientAccess

_REPORT_ACTIONS: dict[str, tuple[Label | None, str]] = {
    "spam": ("spam", "Reported as spam."),
    "ham": ("ham", "Reported as not spam."),
    "forget": (None, "Your report is withdrawn."),
}
_RELEASE_ACTIONS = ("release", "release_only")


def is_held_by_policy(trace: Trace) -> bool:
    """Mail that `policy.overrides` holds, such as a risky attachment, is released only by the administrator."""
    pairs = zip(trace.outcomes, trace.verdict.decisions, strict=False)
    return any(outcome.status == "held" and decision.decided_by == "override" for outcome, decision in pairs)


def handle_action(page: PageRequest, access: RecipientAccess) -> Response:
    action, mailbox = page.fields.get("do", "release"), access.mailbox
    if access.only_id and action not in _RELEASE_ACTIONS:
        raise HTTPException(403, "This link can only release its message.")
    if action in LIST_ACTIONS:
        return access.redirect_to(change_list_entry(page, mailbox, mailbox))
    ids = [access.only_id] if access.only_id else page.get_selected_ids()[:PAGE_SIZE]
    if not ids:
        return access.redirect_to("Select some messages first.", is_error=True)
    traces = [trace for verdict_id in ids if (trace := page.store.history.get_trace(verdict_id, mailbox))]
    if len(traces) < len(ids):
        raise HTTPException(404, "A selected message is not in your history. Nothing was changed.")
    if action in _REPORT_ACTIONS:
        label, notice = _REPORT_ACTIONS[action]
        page.dependencies.reports.submit_reports(ids, label, mailbox)
        return access.redirect_to(notice)
    if action in _RELEASE_ACTIONS:
        return _release_messages(page, access, traces, learn=action == "release")
    if action != "delete":
        raise HTTPException(400, "The form names no action.")
    if page.fields.get("confirmed"):
        result = delete_messages(page, ids, mailbox, mailbox)
        return access.redirect_to(result.format_notice("Deleted"), result.is_error)
    count = format_count(len(ids), "message")
    return access.render_page(
        "confirm",
        title=f"Delete {count}?",
        text="Deleted mail cannot be restored.",
        target=PATH,
        fields={"do": "delete", "id": " ".join(ids)},
        button=f"Delete {count}",
        is_destructive=True,
        back=access.list_url,
    )


def _release_messages(page: PageRequest, access: RecipientAccess, traces: list[Trace], learn: bool) -> Response:
    ids = [trace.verdict.id for trace in traces if not is_held_by_policy(trace)]
    result = release_messages(page, ids, access.mailbox, access.mailbox, learn)
    # `result.errors` can name internal hosts, so it is not shown.
    notice = result.format_notice("Released", ", with a not-spam report" if learn else ", without a report")
    if refused_count := len(traces) - len(ids):
        notice += (
            f" Only your mail administrator can release {format_count(refused_count, 'message')} of those selected."
        )
    return access.redirect_to(notice.strip(), result.is_error or refused_count > 0)
