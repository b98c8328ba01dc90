import time

import pytest
from msgspec.structs import astuple, replace

from filterd.config.store import ReportSettings
from filterd.feedback.corrections import Corrections, load_corrections
from filterd.feedback.service import BadReportError
from filterd.mail.message import parse_message
from filterd.store.records import SECONDS_PER_DAY, NewReport
from testkit.samples import build_ham, build_spam
from testkit.stored_mail import build_verdict_record, hold_message, submit_report

ANN, BOB = "ann@example.org", "bob@example.org"


def list_labels(store):
    return [(each.raw, each.spam, each.user) for each in store.reports.iterate_reported_messages()]


def count_errors(store, node=None):
    store.reports.reconcile_reports(node)
    return astuple(store.reports.get_error_counts(node))


def test_the_latest_label_wins_and_a_repeat_changes_nothing(store):
    assert submit_report(store, build_spam(), "spam")
    position = store.learning.reader.get_position()
    assert not submit_report(store, b"X-Spam-Flag: YES\n" + build_spam().replace(b"\r", b""), "spam")
    assert store.learning.reader.get_position() == position
    assert submit_report(store, build_spam(), "ham")
    assert list_labels(store) == [(build_spam(), False, None)]


def test_a_report_can_be_repeated_once_it_has_been_overridden(store):
    assert submit_report(store, build_spam(), "ham", ANN)
    assert submit_report(store, build_spam(), "spam")
    assert submit_report(store, build_spam(), "ham", ANN)


def test_a_user_withdraws_their_own_report_and_the_administrator_all(store):
    for user in (ANN, BOB, None):
        submit_report(store, build_spam(), "spam", user)
    assert submit_report(store, build_spam(), None, ANN)
    assert [user for _, _, user in list_labels(store)] == [BOB, None]
    assert submit_report(store, build_spam(), None)
    assert not submit_report(store, build_spam(), None)
    assert list_labels(store) == []


def test_a_report_without_the_message_keeps_or_awaits_it(store):
    identity = parse_message(build_spam()).identity
    store.reports.add_reports([NewReport(identity, b"", b"", "", "")], "", "spam")
    assert list_labels(store) == []
    assert submit_report(store, build_spam(), "spam")
    store.reports.add_reports([NewReport(identity, b"", b"", "", "")], "", "ham")
    assert list_labels(store) == [(build_spam(), False, None)]


def test_a_users_reports_are_capped_and_expire(store, settings, monkeypatch):
    store.apply_settings(replace(settings, reports=ReportSettings(max_per_user=2)))
    submit_report(store, build_ham(), "ham")
    for number in range(4):
        submit_report(store, build_spam(number), "spam", ANN)
    assert [raw for raw, _, _ in list_labels(store)] == [build_ham(), build_spam(2), build_spam(3)]
    corrections = Corrections()
    corrections.reload_reports(store)
    assert corrections.find_matches(parse_message(build_spam(3))).get_correction(ANN.encode())

    later = time.time() + 91 * SECONDS_PER_DAY
    monkeypatch.setattr(time, "time", lambda: later)
    monkeypatch.setattr("filterd.store.reports.repository.get_time", lambda: later)
    monkeypatch.setattr("filterd.store.reports.repository.get_retention_time", lambda _database: later)
    assert not corrections.find_matches(parse_message(build_spam(3))).get_correction(ANN.encode())
    assert list_labels(store) == [(build_ham(), False, None)]
    assert store.reports.expire_reports() == 2


@pytest.mark.parametrize(
    ("raw", "user"), [(b"", None), (b"\r\n", None), (build_spam(), " "), (build_spam(), "x" * 400)]
)
def test_an_invalid_report_is_refused(raw, user):
    with pytest.raises(BadReportError):
        submit_report(None, raw, "spam", user)


def test_a_command_sees_the_administrators_reports(store, settings):
    submit_report(store, build_spam(1), "ham")
    submit_report(store, build_spam(2), "ham", ANN)
    corrections = load_corrections(settings)
    assert corrections.find_matches(parse_message(build_spam(1))).get_correction(None).spam is False
    assert corrections.find_matches(parse_message(build_spam(2))).get_correction(ANN.encode()) is None


def test_errors_are_reports_that_contradict_a_real_verdict(store):
    store.history.write_verdicts(
        [
            build_verdict_record(build_ham(1), "tag"),
            build_verdict_record(build_spam(1), "deliver"),
            build_verdict_record(build_spam(2), "tag"),
        ]
    )
    hold_message(store, build_ham(2))
    submit_report(store, build_spam(2), "spam")
    submit_report(store, b"X-Spam-Flag: YES\r\nX-Spam-Status: Yes, id=" + b"1" * 20 + b"\r\n" + build_ham(3), "ham")
    assert count_errors(store) == (0, 0)
    submit_report(store, b"X-Spam-Status: No\r\n" + build_ham(1), "ham", ANN)
    submit_report(store, build_ham(2), "ham")
    submit_report(store, build_spam(1), "spam")
    assert count_errors(store) == (2, 1)


def test_a_message_counts_once_however_often_it_is_reported(store):
    store.history.write_verdicts([build_verdict_record(build_spam(), "deliver", to=[ANN, BOB])])
    for label, user in (("spam", ANN), ("spam", BOB), ("ham", None), (None, None), ("spam", None)):
        submit_report(store, build_spam(), label, user)
        assert count_errors(store, "node") == (0, 1)
        assert count_errors(store) == (0, 1 if label else 0)


def test_a_withdrawn_report_does_not_hide_a_later_error(store):
    store.history.write_verdicts([build_verdict_record(build_spam(), "tag", age=60)])
    submit_report(store, build_spam(), "ham", ANN)
    submit_report(store, build_spam(), None, ANN)
    store.history.write_verdicts([build_verdict_record(build_spam(), "deliver", age=30)])
    submit_report(store, build_spam(), "spam", BOB)
    assert (count_errors(store), count_errors(store, "node")) == ((0, 1), (1, 1))
    assert [astuple(counts) for counts in store.reports.get_daily_errors(0).values()] == [(0, 1)]


def test_a_user_is_compared_with_that_users_action(store):
    actions = ((ANN.encode(), "quarantine"), (BOB.encode(), "deliver"))
    store.history.write_verdicts([build_verdict_record(build_ham(), actions=actions)])
    submit_report(store, build_ham(), "ham", BOB)
    assert count_errors(store) == (0, 0)
    submit_report(store, build_ham(), "ham", ANN)
    assert count_errors(store) == (1, 0)


def test_a_verdict_may_reach_the_history_after_its_report(store):
    submit_report(store, build_spam(1), "spam")
    submit_report(store, build_spam(2), "spam")
    assert count_errors(store) == (0, 0)
    store.history.write_verdicts(
        [
            build_verdict_record(build_spam(1), "deliver", age=60),
            build_verdict_record(build_spam(2), "deliver", age=-60),
        ]
    )
    assert count_errors(store) == (0, 1)


@pytest.mark.parametrize("settings", ["postgresql"], indirect=True)
def test_each_error_is_counted_by_one_host(store):
    store.history.write_verdicts([build_verdict_record(build_spam(number), "deliver") for number in range(3)])
    for number, node in enumerate("aba"):
        submit_report(store, build_spam(number), "spam")
        count_errors(store, node)
    assert [count_errors(store, node) for node in ("a", "b", "c", None)] == [(0, 2), (0, 1), (0, 0), (0, 3)]
