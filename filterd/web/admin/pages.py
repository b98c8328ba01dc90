"""The administrator's pages for finding and reading messages. None of them changes anything."""

import time

from starlette.exceptions import HTTPException
from starlette.responses import Response

from filterd.common.action import Action
from filterd.mail.preview import format_header_lines
from filterd.store.records import SECONDS_PER_HOUR, SearchFilter, normalize_id
from filterd.store.search import SearchError, parse_search
from filterd.web.admin.charts import build_chart
from filterd.web.admin.health import run_health_checks
from filterd.web.admin.session import Session
from filterd.web.formatting import STATUS_LABELS
from filterd.web.message_details import load_message_details
from filterd.web.page_request import PAGE_SIZE, PageRequest
from filterd.web.urls import validate_return_url

_CHART_HOURS = 48
_RECENT_MESSAGE_COUNT = 10


def show_overview(page: PageRequest, session: Session) -> Response:
    store, first_hour = page.store, int(time.time()) // SECONDS_PER_HOUR - _CHART_HOURS + 1
    counts = store.history.get_hourly_counts(first_hour * SECONDS_PER_HOUR)
    hourly_counts = {
        hour * SECONDS_PER_HOUR: {action.value: counts.get((hour, action), 0) for action in Action}
        for hour in range(first_hour, first_hour + _CHART_HOURS)
    }
    return session.render_page(
        "admin/overview",
        problems=[check for check in run_health_checks(page) if check.status in ("warning", "error")],
        chart=build_chart(hourly_counts, lambda action, count: f"{count:,} {STATUS_LABELS[action].lower()}"),
        totals={action: sum(each[action] for each in hourly_counts.values()) for action in Action},
        held_count=store.quarantine.get_totals().messages,
        errors=store.reports.get_error_counts(),
        model=page.dependencies.model,
        page=store.history.find_page(SearchFilter(), _RECENT_MESSAGE_COUNT),
    )


def show_history(page: PageRequest, session: Session) -> Response:
    context = {"filters": (filters := page.get_filters()), "retention_days": page.settings.history.days}
    try:
        results = page.store.history.find_page(parse_search(filters), PAGE_SIZE, *page.get_cursors())
    except SearchError as error:
        return session.render_page("admin/history", 400, notice=str(error), is_error=True, **context)
    return session.render_page("admin/history", 200, page=results, **context)


def show_quarantine(page: PageRequest, session: Session) -> Response:
    store = page.store
    context = {"filters": (filters := page.get_filters()), "totals": store.quarantine.get_totals()}
    try:
        results = store.quarantine.find_page(parse_search(filters), PAGE_SIZE, *page.get_cursors())
    except SearchError as error:
        return session.render_page("admin/quarantine", 400, notice=str(error), is_error=True, **context)
    traces = store.history.load_traces([held.verdict for held in results.items])
    return session.render_page("admin/quarantine", 200, page=results, traces=traces, **context)


def show_message(page: PageRequest, session: Session) -> Response:
    store, verdict_id = page.store, normalize_id(page.fields.get("id", ""))
    if not (trace := store.history.get_trace(verdict_id)):
        raise HTTPException(404, "No message has that id. It may be older than the history.")
    raw = store.quarantine.get_raw_message(verdict_id)
    recipient = page.get_filters().get("recipient")
    return session.render_page(
        "admin/message",
        200,
        back=validate_return_url(page.fields.get("back", ""), "history"),
        recipient=recipient,
        selected=store.quarantine.get_message(verdict_id, recipient),
        labels=store.reports.get_labels(trace.verdict.identity),
        headers=format_header_lines(raw or b""),
        **load_message_details(page, trace, raw),
    )


def download_message(page: PageRequest, _session: Session) -> Response:
    if not (held_id := page.get_id("id")) or (raw := page.store.quarantine.get_raw_message(held_id)) is None:
        raise HTTPException(404, "That message is not held.")
    headers = {"Content-Disposition": f'attachment; filename="{held_id}.eml"'}
    return Response(raw, headers=headers, media_type="application/octet-stream")
