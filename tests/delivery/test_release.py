import email
import email.policy
import re
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from msgspec.structs import replace

from filterd.common.envelope import Envelope, Recipient
from filterd.common.errors import FilterdError
from filterd.config.socket_address import SocketAddress
from filterd.config.web import WebSettings
from filterd.delivery.digest import send_digests
from filterd.delivery.links import RecipientLinks
from filterd.delivery.outbox import Outbox
from filterd.delivery.release import NotHeldError, ReleaseError, release_message
from filterd.store.records import SECONDS_PER_DAY
from testkit.samples import build_ham, build_message, build_spam
from testkit.sink import HANG_UP, Sink
from testkit.stored_mail import build_verdict_record, get_recipients, hold_message

ANN, BOB = "ann@example.org", "bob@example.org"


@pytest.fixture
def sink():
    with Sink() as running:
        yield running


@pytest.fixture
def site(settings, sink):
    return replace(
        settings, relay=SocketAddress(str(sink.port)), web=WebSettings(url="https://mail.example.org/filterd/")
    )


def run_release(store, site, *arguments, **options):
    with Outbox("test.example") as outbox:
        return release_message(store, outbox, site, *arguments, **options)


def run_digests(store, site):
    with Outbox("test.example") as outbox:
        return list(send_digests(store, outbox, site))


def test_release_sends_the_original_and_reports_ham(store, site, sink):
    raw = build_ham() + b".\r\n\xff\0\r\n"
    verdict = build_verdict_record(raw)
    envelope = Envelope(b"", (Recipient(b'"a b"@example.org', b"NOTIFY=NEVER"),), b"BODY=8BITMIME")
    store.quarantine.hold_message(verdict, envelope, b"X-Spam-Flag: YES\r\n" + raw)
    run_release(store, site, verdict.id)
    [sent] = sink.messages
    assert sent.raw == raw
    assert sent.commands[:2] == [b"MAIL FROM:<> BODY=8BITMIME", b'RCPT TO:<"a b"@example.org> NOTIFY=NEVER']
    assert store.reports.get_labels(verdict.identity) == {"": "ham"}
    assert store.reports.get_error_counts().false_positives == 1
    with pytest.raises(NotHeldError):
        run_release(store, site, verdict.id)


def test_a_release_for_one_recipient_reports_only_for_that_recipient(store, site, sink):
    held_id = hold_message(store, build_ham(), to=[ANN, BOB])
    assert run_release(store, site, held_id, BOB) == [BOB]
    assert get_recipients(store, held_id) == [ANN]
    assert run_release(store, site, held_id, learn=False) == [ANN]
    assert [sent.recipients for sent in sink.messages] == [[BOB], [ANN]]
    assert [each.user for each in store.reports.iterate_reported_messages()] == [BOB]


def test_two_concurrent_releases_send_it_once(store, site, sink):
    held_id = hold_message(store, build_ham())
    in_progress, resume = threading.Event(), threading.Event()

    def stall(step, _):
        if step == ".":
            in_progress.set()
            resume.wait(30)

    sink.answer = stall
    with ThreadPoolExecutor() as pool:
        first = pool.submit(run_release, store, site, held_id)
        assert in_progress.wait(30)
        with pytest.raises(ReleaseError, match="already being released"):
            run_release(store, site, held_id)
        resume.set()
    assert first.result() == [ANN]
    assert len(sink.messages) == 1


def test_a_failed_release_keeps_the_message(store, site, sink):
    held_id = hold_message(store, build_ham())
    for failing in ("CONNECT", "MAIL", "RCPT", "DATA", "."):
        for reply in ("451 later", "554 no", HANG_UP):
            sink.answer = lambda step, _, failing=failing, reply=reply: reply if step == failing else None
            with pytest.raises(FilterdError, match="still held"):
                run_release(store, site, held_id)
    assert (
        list(store.learning.reader.iterate_reports()),
        store.reports.get_error_counts().false_positives,
        sink.messages,
    ) == (
        [],
        0,
        [],
    )
    sink.answer = lambda *_: None
    assert run_release(store, site, held_id) == [ANN]


def test_a_refused_recipient_does_not_block_the_others(store, site, sink):
    held_id = hold_message(store, build_ham(), to=[ANN, BOB])
    sink.answer = lambda _, line: "550 unknown" if b"<ann@" in line else None
    with pytest.raises(ReleaseError, match=r"sent to bob.*ann@example.org \(550 unknown\)"):
        run_release(store, site, held_id)
    assert [sent.recipients for sent in sink.messages] == [[BOB]]
    assert get_recipients(store, held_id) == [ANN]


def test_each_recipient_gets_one_digest_of_their_own_mail(store, site, sink):
    shared = hold_message(store, build_message(subject="Für euch: http://evil.example/x"), to=[ANN, BOB])
    private = hold_message(store, build_message(subject="Only for Ann"), score=20)
    assert run_digests(store, site) == [(ANN, 2, None), (BOB, 1, None)]
    assert run_digests(store, site) == []
    assert [(sent.sender, sent.recipients) for sent in sink.messages] == [("", [ANN]), ("", [BOB])]
    to_ann, to_bob = (
        email.message_from_bytes(sent.raw, policy=email.policy.default).get_content() for sent in sink.messages
    )
    assert "From:    sender[@]example[.]org" in to_bob
    assert "Für euch" in to_bob
    assert not re.search("(?i)ann", re.sub(r"token=\S+", "", to_bob))
    links = RecipientLinks(store, site)
    for text, expected in ((to_ann, [(ANN, shared), (ANN, private), (ANN, "")]), (to_bob, [(BOB, shared), (BOB, "")])):
        urls = [url.removeprefix(f"{site.web.url}release?token=") for url in re.findall(r"https?://\S+", text)]
        parts = [url.partition("&id=") for url in urls]
        assert [(links.verify_token(token).mailbox, held_id) for token, _, held_id in parts] == expected


def test_plus_addresses_share_their_mailboxs_digest(store, site, sink):
    for number, address in enumerate((ANN, "Ann+shops@example.org")):
        hold_message(store, build_spam(number), to=[address])
    assert run_digests(store, site) == [(ANN, 2, None)]
    assert run_digests(store, site) == []
    assert [sent.recipients for sent in sink.messages] == [[ANN]]


def test_a_refused_digest_is_sent_the_next_time(store, site, sink):
    hold_message(store, build_spam(), to=[ANN, BOB])
    sink.answer = lambda _, line: "450 later" if b"<ann@" in line else None
    assert run_digests(store, site) == [(ANN, 1, "450 later"), (BOB, 1, None)]
    sink.answer = lambda *_: None
    assert run_digests(store, site) == [(ANN, 1, None)]


def test_a_link_cannot_be_forged_and_expires(store, site, monkeypatch):
    links = RecipientLinks(store, site)
    token, other = links.create_token(ANN), links.create_token(BOB)
    assert links.verify_token(f"{other.partition('.')[0]}.{token.partition('.')[2]}") is None
    assert links.verify_token("ü\0") is None
    later = time.time() + 15 * SECONDS_PER_DAY
    monkeypatch.setattr(time, "time", lambda: later)
    assert links.verify_token(token) is None
