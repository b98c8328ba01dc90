import shutil
import time
from contextlib import closing
from dataclasses import replace
from types import SimpleNamespace

import msgspec
import pytest

from filterd.config.settings import Settings
from filterd.model.active import load_active_model, load_starter_model
from filterd.store import open_model_repository, open_store
from filterd.store.records import SECONDS_PER_DAY
from filterd.web.admin import health
from testkit.samples import build_ham
from testkit.stored_mail import build_verdict_record, hold_message, submit_report
from testkit.web_client import get_text


@pytest.fixture
def page(trained_state, tmp_path):
    """What the checks read of a request."""
    settings = Settings(state=shutil.copytree(trained_state, tmp_path / "state"))
    repository = open_model_repository(settings)
    with closing(open_store(settings)) as store:
        dependencies = SimpleNamespace(model=load_active_model(repository))
        yield SimpleNamespace(settings=settings, store=store, models=repository, dependencies=dependencies)


def find_problems(page):
    return {check.name: check.text for check in health.run_health_checks(page) if check.status in ("warning", "error")}


def test_the_page_shows_every_component_and_both_rates(admin):
    text = get_text(admin.get("/health"))
    for expected in (
        "OK Model",
        "OK Last training",
        "Online learner",
        "OK Store",
        "Off DNS",
        "Missed spam",
        "budget, 0.1%",
    ):
        assert expected in text


def test_a_stale_model_is_a_warning(page):
    assert find_problems(page) == {}
    model = page.dependencies.model
    metadata = msgspec.structs.replace(model.metadata, created=time.time() - 15 * SECONDS_PER_DAY)
    page.dependencies.model = replace(model, metadata=metadata)
    assert "15 days ago. It is stale." in find_problems(page)["Model"]


def test_an_activated_model_that_is_not_in_use_is_an_error(page):
    page.dependencies.model = load_starter_model()
    assert "is activated, but starter" in find_problems(page)["Model"]


def test_a_refused_training_is_a_warning(page, monkeypatch):
    refused = msgspec.structs.replace(
        page.dependencies.model.metadata, id="new", created=time.time(), rejection_reason="worse"
    )
    monkeypatch.setitem(health._metadata_cache, "new", refused)
    page.models.write_model("new", b"")
    assert "Model new was refused: worse" in find_problems(page)["Last training"]


def test_false_positives_over_the_budget_are_a_warning_until_withdrawn(page):
    messages = [build_ham(number) for number in range(100)]
    actions = ["tag"] * 3 + ["deliver"] * 97
    page.store.history.write_verdicts(list(map(build_verdict_record, messages, actions, strict=True)))
    for raw in messages[:3]:
        submit_report(page.store, raw, "ham")
    page.store.reports.reconcile_reports()
    assert find_problems(page)["False positives"].startswith("3 of 100 good messages in 7 days (3%).")
    submit_report(page.store, messages[0], None)
    page.store.reports.reconcile_reports()
    assert "False positives" not in find_problems(page)


def test_a_nearly_full_quarantine_is_a_warning(page):
    hold_message(page.store, raw := build_ham())
    quarantine = msgspec.structs.replace(page.settings.quarantine, max_megabytes=len(raw) / 0.9e6)
    page.store.apply_settings(msgspec.structs.replace(page.settings, quarantine=quarantine))
    assert "90% full" in find_problems(page)["Store"]


@pytest.mark.parametrize(
    ("timeout_count", "problem", "expected"),
    [(1, "", None), (50, "", "50 of 150 queries failed"), (0, "it lists everything", "bl.example is off: it lists")],
)
def test_failing_dns_is_a_warning(page, timeout_count, problem, expected):
    page.settings = msgspec.structs.replace(page.settings, dns=msgspec.structs.replace(page.settings.dns, enabled=True))
    counts = {"answered": 100, "timeout": timeout_count, "error": 0}
    page.dependencies.recent_dns_queries = SimpleNamespace(get_increase=lambda: counts)
    page.dependencies.dns = SimpleNamespace(
        blocklists=[SimpleNamespace(zone="bl.example", is_enabled=not problem, problem=problem)]
    )
    text = find_problems(page).get("DNS")
    assert expected in text if expected else text is None
