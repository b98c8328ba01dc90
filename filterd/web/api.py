"""The HTTP API. Every request carries `Authorization: Bearer TOKEN`."""

import re

from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import JSONResponse, Response

from filterd.common.envelope import Envelope, Recipient
from filterd.policy.verdict import Verdict
from filterd.store.records import ID_PATTERN, Label
from filterd.store.search import parse_search
from filterd.store.tracing import format_trace_json
from filterd.web.credentials import matches_secret
from filterd.web.dependencies import WebDependencies
from filterd.web.page_request import SEARCH_FIELDS, read_body

_LABELS: dict[str, Label | None] = {"spam": "spam", "ham": "ham", "forget": None}
_PAGING_PARAMETERS = {"limit": "[1-9][0-9]{0,2}|1000", "before": ID_PATTERN, "after": ID_PATTERN}


async def check_message(request: Request) -> Response:
    dependencies = _authorize_request(request, is_user_report=False)
    sender, addresses = request.query_params.get("sender", ""), request.query_params.getlist("recipient")
    envelope = Envelope(sender.encode(), tuple(Recipient(address.encode()) for address in addresses))
    if not (raw := await read_body(request, dependencies.settings.limits.message_size)):
        raise HTTPException(400, "send the message as the request's body")
    return JSONResponse(_format_verdict(await dependencies.classify_message(raw, envelope), envelope))


async def learn_message(request: Request) -> Response:
    user = request.query_params.get("user")
    dependencies = _authorize_request(request, is_user_report=user is not None)
    if (name := request.path_params["label"]) not in _LABELS:
        raise HTTPException(404, "use /v1/learn/spam, /v1/learn/ham or /v1/learn/forget")
    if request.query_params.keys() - {"user"}:
        raise HTTPException(400, "the only parameter is `user`")  # a misspelt one would widen the report to the site
    raw = await read_body(request, dependencies.settings.limits.message_size)
    changed = await run_in_threadpool(lambda: dependencies.reports.submit_report(raw, _LABELS[name], user))
    return JSONResponse({"changed": changed})


def search_history(request: Request) -> Response:
    dependencies, parameters = _authorize_request(request, is_user_report=False), request.query_params
    for name, value in parameters.items():
        # A misspelt or empty parameter would otherwise widen the search without notice.
        if name not in (*SEARCH_FIELDS, *_PAGING_PARAMETERS):
            raise HTTPException(
                400, f"unknown parameter `{name}`; use {', '.join((*SEARCH_FIELDS, *_PAGING_PARAMETERS))}"
            )
        if not re.fullmatch(_PAGING_PARAMETERS.get(name, r"(?s).*\S.*"), value[:1000]):
            raise HTTPException(400, f"`{name}` is empty or invalid; `limit` is 1 to 1000, and a cursor is an id")
    page = dependencies.get_store().history.find_page(
        parse_search(parameters), int(parameters.get("limit", 100)), parameters.get("before"), parameters.get("after")
    )
    paging = {name: getattr(page, name) for name in ("match_count", "is_count_capped", "older", "newer")}
    return JSONResponse({"messages": [format_trace_json(trace) for trace in page.items], **paging})


def _authorize_request(request: Request, is_user_report: bool) -> WebDependencies:
    dependencies: WebDependencies = request.app.state.dependencies
    scheme, _, token = request.headers.get("authorization", "").partition(" ")
    if scheme.lower() == "bearer":
        if matches_secret(token.strip(), dependencies.settings.web.api_token):
            return dependencies
        if matches_secret(token.strip(), dependencies.settings.web.report_token):
            if is_user_report:
                return dependencies
            raise HTTPException(403, "this token can only report for a user: /v1/learn/spam?user=ADDRESS")
    detail = "send `Authorization: Bearer TOKEN` with the value of web.api_token or web.report_token"
    raise HTTPException(401, detail, {"WWW-Authenticate": "Bearer"})


def _format_verdict(verdict: Verdict, envelope: Envelope) -> dict[str, object]:
    if not verdict.scan:
        raise HTTPException(500, "the message could not be scored; see the log")
    actions = zip(envelope.recipients, verdict.actions, strict=False)
    return {
        "action": verdict.action,
        "score": verdict.score,
        "required": verdict.required,
        "confidence": verdict.scan.confidence,
        "probability": verdict.scan.probability,
        "model": verdict.scan.model,
        "tests": verdict.tests,
        "reasons": [{"name": name, "value": value} for name, value in verdict.scan.reasons],
        "recipients": {recipient.address.decode(): action for recipient, action in actions},
    }
