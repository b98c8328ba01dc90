"""The page of spam and ham reports, and withdrawing them."""

from starlette.exceptions import HTTPException
from starlette.responses import Response

from filterd.store.records import ReportSearch
from filterd.store.search import parse_search
from filterd.web.admin.session import Session
from filterd.web.formatting import format_addresses, format_count
from filterd.web.page_request import PAGE_SIZE, PageRequest
from filterd.web.urls import validate_return_url

_ADMINISTRATOR = "administrator"  # in the `user` filter; the store has an empty name


def show_reports(page: PageRequest, session: Session) -> Response:
    filters, repository = page.get_filters(("user", "label", "since")), page.store.reports
    user, label = filters.get("user"), filters.get("label")
    search = ReportSearch(
        user=user and ("" if user.lower() == _ADMINISTRATOR else page.settings.policy.get_mailbox(user)),
        label="spam" if label == "spam" else "ham" if label == "ham" else None,
        since=parse_search({"since": filters.get("since")}).since,
    )
    match_count, requested = repository.count_reports(search), page.fields.get("page", "")
    last_page_number = max(1, -(-match_count // PAGE_SIZE))
    page_number = min(max(1, int(requested[:9])) if requested.isdecimal() else 1, last_page_number)
    return session.render_page(
        "admin/reports",
        filters=filters,
        user=search.user,
        reports=repository.search_reports(search, PAGE_SIZE, (page_number - 1) * PAGE_SIZE),
        match_count=match_count,
        page_number=page_number,
        last_page_number=last_page_number,
    )


def withdraw_reports(page: PageRequest, session: Session) -> Response:
    """Withdraw one report, all reports on a message, or all of a user's. Users' reports need a confirmation."""
    fields = page.get_filters(("do", "identity", "user"))
    action, identity, user = fields.get("do"), fields.get("identity", ""), fields.get("user", "")
    back = validate_return_url(page.fields.get("back", ""), "reports")
    if not (identity + user).isprintable():
        raise HTTPException(400, "The form names no report.")
    if action == "undo_user" and user:
        reporters, report_count = [user], page.store.reports.count_reports(ReportSearch(user=user))
    elif action in ("undo", "undo_message"):
        reporters = [each for each in page.store.reports.get_labels(identity) if action != "undo" or each == user]
        report_count = len(reporters)
    else:
        raise HTTPException(400, "The form names no action.")
    if not report_count:
        return session.redirect_to(back, "There is no such report. It may have been withdrawn already.")
    count = format_count(report_count, "report")
    if any(reporters) and not page.fields.get("confirmed"):
        return session.render_page(
            "confirm",
            title=f"Withdraw {count}?",
            details={"Reported by": format_addresses(reporter or _ADMINISTRATOR for reporter in reporters)},
            text="The filter forgets what it learnt from them. They cannot be restored, and the users are not told.",
            target="reports",
            fields=fields | {"back": back},
            button=f"Withdraw {count}",
            is_destructive=True,
            back=back,
        )
    service = page.dependencies.reports
    if action == "undo_user":
        service.withdraw_user_reports(user)
    else:
        for reporter in reporters:
            service.withdraw_report(identity, reporter)
    return session.redirect_to(back, f"Withdrew {count}.")
