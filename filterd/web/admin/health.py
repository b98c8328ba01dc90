"""The health page, and the checks whose warnings the overview also shows."""

import time
from contextlib import suppress
from typing import Literal, NamedTuple

from starlette.responses import Response

from filterd.common.errors import FilterdError
from filterd.feedback.online.status import get_learner_status
from filterd.model.file_format import STARTER_ID, ModelMetadata, read_metadata
from filterd.model.registry import get_active_id
from filterd.monitoring.counter_window import WINDOW_MINUTES
from filterd.store.records import SECONDS_PER_DAY
from filterd.web.admin.charts import build_chart
from filterd.web.admin.error_rates import DailyRates, load_error_rates, sum_rates
from filterd.web.admin.session import Session
from filterd.web.formatting import format_age, format_count, format_percent
from filterd.web.page_request import PageRequest

_CHART_DAYS = 30
_BUDGET_DAYS = 7
_MIN_FALSE_POSITIVES = 3  # fewer say too little about the rate
_STALE_MODEL_DAYS = 14
_MAX_QUARANTINE_USAGE = 0.8
_MAX_LEARNER_LAG_SECONDS = 60
_MIN_DNS_FAILURES = 5
_MAX_DNS_FAILURE_SHARE = 0.2

type Status = Literal["ok", "warning", "error", "off"]

_metadata_cache: dict[str, ModelMetadata] = {}  # model files are large, and never change


class HealthCheck(NamedTuple):
    name: str
    status: Status
    text: str


def show_health(page: PageRequest, session: Session) -> Response:
    false_positives, misses = load_error_rates(page.store, _CHART_DAYS)
    budget = page.dependencies.model.metadata.training.budget
    return session.render_page(
        "admin/health",
        checks=run_health_checks(page),
        budget=budget,
        false_positives=_build_rate_figure(false_positives, "ham", 1.5 * budget),
        misses=_build_rate_figure(misses, "spam", 0.01),
    )


def run_health_checks(page: PageRequest) -> list[HealthCheck]:
    return [
        _check_false_positives(page),
        _check_model(page),
        _check_training(page),
        _check_learner(page),
        _check_store(page),
        _check_dns(page),
    ]


def _build_rate_figure(rates: DailyRates, series: str, min_maximum: float) -> dict[str, object]:
    # Noon UTC has the same date in almost every time zone.
    values = {day * SECONDS_PER_DAY + SECONDS_PER_DAY // 2: {series: rate.value} for day, rate in rates.items()}
    return {"total": sum_rates(rates), "chart": build_chart(values, lambda _, rate: format_percent(rate), min_maximum)}


def _check_false_positives(page: PageRequest) -> HealthCheck:
    rate = sum_rates(load_error_rates(page.store, _BUDGET_DAYS)[0])
    budget = page.dependencies.model.metadata.training.budget
    text = (
        f"{rate.error_count:,} of {format_count(rate.message_count, 'good message')} in {_BUDGET_DAYS} days "
        f"({format_percent(rate.value)}). The budget is {format_percent(budget)}."
    )
    if rate.error_count >= _MIN_FALSE_POSITIVES and rate.value > budget:
        return HealthCheck("False positives", "warning", f"{text} Retrain, or raise policy.tag_at.")
    return HealthCheck("False positives", "ok", text)


def _check_model(page: PageRequest) -> HealthCheck:
    model, active_id = page.dependencies.model, get_active_id(page.models)
    if active_id != (STARTER_ID if model.is_starter else model.id):
        text = (
            f"Model {active_id} is activated, but {model.id} is in use. If this lasts, the log says why it was refused."
        )
        return HealthCheck("Model", "error", text)
    if model.is_starter:
        return HealthCheck("Model", "ok", "The starter model is in use, and learns from reports.")
    text = f"{model.id} ({model.algorithm}) was trained {format_age(model.created)} ago."
    if model.is_outdated:
        return HealthCheck("Model", "warning", f"{text} It is from an older release and only tags. Run filterd train.")
    if time.time() - model.created > _STALE_MODEL_DAYS * SECONDS_PER_DAY:
        return HealthCheck("Model", "warning", f"{text} It is stale. Run filterd train, or check the nightly job.")
    return HealthCheck("Model", "ok", text)


def _check_training(page: PageRequest) -> HealthCheck:
    model_ids = page.models.list_ids()
    for model_id in set(model_ids) - _metadata_cache.keys():
        with suppress(FilterdError, FileNotFoundError):
            _metadata_cache[model_id] = read_metadata(page.models.read_model(model_id), model_id)
    candidates = [_metadata_cache[model_id] for model_id in model_ids if model_id in _metadata_cache]
    if not (newest := max(candidates, key=lambda metadata: metadata.created, default=None)):
        return HealthCheck("Last training", "off", "None. Run filterd train to learn from the mail that you have.")
    text = f"{format_age(newest.created)} ago, on {newest.training.ham:,} ham and {newest.training.spam:,} spam."
    if newest.rejection_reason and newest.id != page.dependencies.model.id:
        return HealthCheck(
            "Last training", "warning", f"{text} Model {newest.id} was refused: {newest.rejection_reason}"
        )
    return HealthCheck("Last training", "ok", text)


def _check_learner(page: PageRequest) -> HealthCheck:
    status = get_learner_status(page.store)
    text = (
        f"It has learnt from {format_count(status.report_examples, 'report')} "
        f"and {format_count(status.traffic_examples, 'unreported message')}."
    )
    if status.updated:
        text += f" Last update: {format_age(status.updated)} ago."
    if status.lag_seconds > _MAX_LEARNER_LAG_SECONDS:
        pending = f"{format_count(status.pending_reports, 'report')} waiting for {status.lag_seconds:,.0f} s."
        return HealthCheck("Online learner", "warning", f"{pending} See the log. {text}")
    return HealthCheck("Online learner", "ok", text)


def _check_store(page: PageRequest) -> HealthCheck:
    totals, database = page.store.quarantine.get_totals(), page.store.database
    usage = totals.size / totals.max_size if totals.max_size else 0
    text = f"{'SQLite' if database.file else 'PostgreSQL'}. The quarantine is {usage:.0%} full."
    if database.get_spare_bytes() <= 0:
        return HealthCheck("Store", "error", f"{text} The disk is nearly full, so spam is tagged instead of held.")
    if usage > _MAX_QUARANTINE_USAGE:
        return HealthCheck("Store", "warning", f"{text} When it is full, spam is tagged instead of held.")
    return HealthCheck("Store", "ok", text)


def _check_dns(page: PageRequest) -> HealthCheck:
    if not page.settings.dns.enabled:
        return HealthCheck(
            "DNS", "off", "filterd sends no queries. Set dns.enabled for SPF, DKIM, DMARC and blocklists."
        )
    counts = page.dependencies.recent_dns_queries.get_increase()
    query_count, failure_count = sum(counts.values()), counts["timeout"] + counts["error"]
    sentences = [f"{failure_count:,} of {query_count:,} queries failed in the last {WINDOW_MINUTES} minutes."]
    blocklists = page.dependencies.dns.blocklists
    sentences += [
        f"{each.zone} is off: {each.problem}." if each.problem else f"{each.zone} is in use."
        for each in blocklists
        if each.is_enabled is not None
    ]
    is_failing = failure_count >= _MIN_DNS_FAILURES and failure_count > _MAX_DNS_FAILURE_SHARE * query_count
    status: Status = "warning" if is_failing or any(each.problem for each in blocklists) else "ok"
    return HealthCheck("DNS", status, " ".join(sentences))
