"""Correspondents and reputation, on SQLite and PostgreSQL."""

import time
from contextlib import closing
from email.utils import formatdate
from functools import partial

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from filterd.common.envelope import Envelope, Recipient, encode_client
from filterd.common.reloadable import Reloadable
from filterd.common.signals import Signals
from filterd.config.settings import Settings
from filterd.mail.headers.authentication import Authentication
from filterd.mail.message import parse_message
from filterd.signals.memory.correspondents import compute_expiry_times, seed_correspondents
from filterd.signals.memory.replica import LevelIndex, SenderReplica
from filterd.signals.sender import SenderChecks
from filterd.signals.stored import restore_authentication
from filterd.store.read_only import open_query_runner
from filterd.store.records import SECONDS_PER_DAY, NewReport, VerdictRecord, generate_id, get_id_prefix
from filterd.store.senders import repository
from filterd.store.senders.levels import Level, query_levels
from testkit.samples import build_message
from testkit.waiting import wait_until

SETTINGS = Settings(authserv_id="mx")
SENT = partial(
    build_message, from_="ann@example.org", to="Sales <sales@Supplier.example>", message_id="<1@example.org>"
)


def collect_signals(get_levels, author, verified=False, client="198.51.100.7", **headers):
    if verified:
        headers["authentication_results"] = f"mx; dmarc=pass header.from={author.partition('@')[2]}"
    message, signals = parse_message(build_message(from_=author, **headers), SETTINGS.trust), Signals()
    envelope = Envelope(b"", (Recipient(b"ann@example.org"),), client=encode_client(client.encode(), b""))
    SenderChecks(Reloadable(SETTINGS), get_levels).add_signals(message, envelope, signals)
    return signals


@pytest.fixture
def check(settings, store):
    store.check_writable()
    with open_query_runner(settings) as run_query:
        yield partial(collect_signals, partial(query_levels, run_query))


def test_reply_needs_the_thread_and_the_domain(settings, store, check):
    assert seed_correspondents(store, settings, [SENT(cc="bob@example.org", bcc="a@hidden.example"), b""]) == 1
    thread = {"references": "<0@example.org> <1@example.org> <2@supplier.example>"}
    assert set(check("other@mail.supplier.example", **thread).indicators) == {"REPLY_TO_OUTBOUND"}
    assert set(check("a@hidden.example", verified=True).indicators) == {"KNOWN_CORRESPONDENT"}
    assert not check("sales@supplier.example").indicators
    assert not check("sales@supplier.example", in_reply_to="<2@example.org>").indicators
    assert not check("sales@supplier.example", authentication_results="mx; spf=fail", **thread).indicators
    assert not check("sales@other.example", **thread).indicators
    assert not check("bob@example.org", **thread).indicators


def test_correspondents_expire(settings, store, check, monkeypatch):
    seed_correspondents(store, settings, [SENT(date=formatdate(time.time() - 100 * SECONDS_PER_DAY))])
    reply = partial(check, "sales@supplier.example", verified=True, in_reply_to="<1@example.org>")
    assert set(reply().indicators) == {"KNOWN_CORRESPONDENT"}
    monkeypatch.setattr(repository, "get_retention_time", lambda _: time.time() + 300 * SECONDS_PER_DAY)
    store.senders.expire_senders()
    assert not reply().indicators


@pytest.mark.parametrize(
    "headers",
    [
        {"auto_submitted": "auto-replied"},
        {"precedence": "bulk"},
        {"x_autoreply": "yes"},
        {"subject": "Automatic reply: Offer"},
        {"content_type": "multipart/report; report-type=disposition-notification"},
        {"from_": "MAILER-DAEMON@example.org"},
    ],
)
def test_automatic_mail_creates_no_trust(headers):
    assert compute_expiry_times(parse_message(SENT(auto_submitted="no")), ["a@example.com"], (), 0)
    assert not compute_expiry_times(parse_message(SENT(**headers)), ["a@example.com"], (), 0)


def test_forged_from_neither_borrows_nor_damages_a_reputation(store, check):
    genuine = partial(check, "news@shop.example", verified=True)
    forged = partial(check, "news@shop.example", client="203.0.113.5")
    store.senders.add_verdicts(dict.fromkeys(genuine().sender_keys, (10, 0)))
    assert not forged().indicators
    store.senders.add_verdicts(dict.fromkeys(forged().sender_keys, (0, 100)))
    assert set(genuine(client="203.0.113.6").indicators) == {"SENDER_REPUTATION_GOOD"}
    assert set(check("sales@shop.example", verified=True, client="192.0.2.1").indicators) == {"SENDER_REPUTATION_GOOD"}
    assert set(check("a@other.example", client="203.0.113.200").indicators) == {"SENDER_REPUTATION_BAD"}


def test_free_mail_users_do_not_share_a_reputation(store, check):
    store.senders.add_verdicts(dict.fromkeys(check("a@gmail.com", verified=True).sender_keys, (0, 10)))
    assert not check("b@gmail.com", verified=True).indicators


def test_flood_does_not_outweigh_a_networks_history(store, check):
    for counts in ((5, 0), (0, 10_000)):
        store.senders.add_verdicts(dict.fromkeys(check("a@b.example").sender_keys, counts))
    assert not check("a@b.example").indicators


def test_reputation_decays_and_is_then_deleted(store, check, monkeypatch):
    store.senders.add_verdicts(dict.fromkeys(check("a@b.example").sender_keys, (0, 8)))
    for days, expected_indicator_count, expected_row_count in ((30, 1, 1), (60, 0, 1), (180, 0, 0)):
        monkeypatch.setattr(repository, "get_retention_time", lambda _, days=days: time.time() + days * SECONDS_PER_DAY)
        store.senders.expire_senders()
        assert len(check("a@b.example").indicators) == expected_indicator_count
        with store.database.begin_read() as connection:
            assert len(store.database.execute_sql(connection, "SELECT key FROM reputations")) == expected_row_count


def test_reports_count_once_per_user_and_can_be_withdrawn(store, check, monkeypatch):
    def report(identity, user):
        store.reports.add_reports([NewReport(identity, b"", b"", "", "")], user, "spam")
        store.senders.apply_reports()
        return set(check("a@b.example", verified=True).indicators)

    monkeypatch.setattr(repository, "_HISTORY_DELAY_SECONDS", -1)
    keys = check("a@b.example", verified=True).sender_keys
    record = VerdictRecord("", "", "deliver", 0.0, 0.0, "", "", "", (), (), (), True, sender_keys=keys)
    store.history.write_verdicts([replace(record, id=generate_id(), identity=str(index)) for index in range(5)])
    assert not any(report(str(index), "ann") for index in range(5))
    assert not report("0", "bob")
    assert report("0", "kim") == {"SENDER_REPUTATION_BAD"}
    store.reports.withdraw_reports(["0"], "kim")
    assert store.senders.get_position().has_new_reports
    store.senders.apply_reports()
    assert not store.senders.get_position().has_new_reports
    assert not check("a@b.example", verified=True).indicators


def test_training_uses_the_results_stored_with_the_first_verdict(settings, store):
    messages = [parse_message(build_message(subject=subject)) for subject in ("Delivered twice", "Never delivered")]
    record = VerdictRecord("", messages[0].identity, "deliver", 0.0, 0.0, "", "", "", (), (), (), True)
    for age_seconds, results in ((10, Authentication(True, frozenset({"spf"}))), (0, Authentication(False, {"dmarc"}))):
        verdict_id = get_id_prefix(time.time() - age_seconds).ljust(20, "0")
        store.history.write_verdicts([replace(record, id=verdict_id, signals=results.to_indicators())])
    restore_authentication(settings, messages)
    assert [message.authentication[:2] for message in messages] == [(True, {"spf"}), (False, set())]


def test_replicas_follow_each_other(store):
    errors = []
    start_replica = partial(SenderReplica, lambda _creates_store: store.senders, errors.append, False)
    store.senders.add_correspondents({1: time.time() + 100})
    with closing(start_replica()) as reader:
        with closing(start_replica()) as writer:
            writer.add_correspondents({-2: time.time() + 100})
            for _ in range(5):
                writer.add_verdict([3], is_spam=True)
        wait_until(lambda: reader.get_levels([1, -2, 3, 4]) == [Level.KNOWN, Level.KNOWN, Level.BAD, Level.UNKNOWN])
    assert errors == []


@given(st.dictionaries(st.integers(-(2**63), 2**63 - 1), st.integers(1, 4)), st.integers(-(2**63), 2**63 - 1))
def test_level_index_agrees_with_a_dictionary(levels, other_key):
    index = LevelIndex([[item] for item in levels.items()])
    assert all(index.get_level(key) == levels.get(key, Level.UNKNOWN) for key in (*levels, other_key))
