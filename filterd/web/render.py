"""Templates. Every value is made printable and escaped on its way into a page."""

import time
from collections.abc import Iterable
from importlib.resources import files

import jinja2
from markupsafe import Markup
from starlette.requests import Request
from starlette.responses import HTMLResponse, Response

from filterd.common.action import Action
from filterd.common.printable import make_printable
from filterd.explanation.events import describe_event
from filterd.store.records import Event
from filterd.web.formatting import (
    STATUS_LABELS,
    format_addresses,
    format_age,
    format_count,
    format_percent,
    mark_truncation,
)
from filterd.web.urls import build_url


def _sanitize_value(value: object) -> object:
    return make_printable(value) if isinstance(value, str | bytes) and not isinstance(value, Markup) else value


def _format_time(timestamp: float, time_format: str = "%Y-%m-%d %H:%M") -> str:
    return time.strftime(time_format, time.localtime(timestamp))


def _select_current_reports(events: Iterable[Event]) -> list[Event]:
    """Each reporter's last report, unless it was withdrawn."""
    last_events = {event.actor: event for event in events if event.kind.startswith(("reported", "withdrawn"))}
    return [event for event in last_events.values() if event.kind != "withdrawn"]


_templates = jinja2.Environment(
    loader=jinja2.PackageLoader("filterd.web"),
    autoescape=True,
    finalize=_sanitize_value,
    auto_reload=False,
    trim_blocks=True,
    lstrip_blocks=True,
)
_templates.filters |= {
    "describe_event": describe_event,
    "format_addresses": format_addresses,
    "format_age": format_age,
    "format_count": format_count,
    "format_percent": format_percent,
    "format_time": _format_time,
    "mark_truncation": mark_truncation,
    "select_current_reports": _select_current_reports,
}
_templates.globals.update(ACTIONS=Action, STATUS_LABELS=STATUS_LABELS, build_url=build_url)


def render_page(template: str, status: int = 200, /, **context: object) -> Response:
    return HTMLResponse(_templates.get_template(f"{template}.html").render(context), status)


def serve_stylesheet(_request: Request) -> Response:
    return Response(files("filterd.web").joinpath("style.css").read_bytes(), media_type="text/css")
