"""Searching the history, with and without its index, and the trace of each result."""

import random
import time
from contextlib import closing

import pytest
from msgspec.structs import replace

from filterd.config.settings import Settings
from filterd.config.store import HistorySettings, QuarantineSettings
from filterd.store import open_store, schema
from filterd.store.events import claim_unlogged_events
from filterd.store.query import build_clauses
from filterd.store.records import SECONDS_PER_DAY, DecisionRecord, SearchFilter, VerdictRecord, get_id_prefix
from filterd.store.terms import matches_term
from testkit.samples import build_spam
from testkit.stored_mail import hold_message, submit_report

ANN, BOB = "ann@example.org", "bob@example.org"
START_TIME = time.time() - 20_000
BLOCK_SIZE = 1 << schema.BLOCK_BITS
WORDS = ["invoice", "Straße", "СЧЁТ", "請求書", "100%", "a_b", "offer", "re:", "x"]


def build_record(number, sender="x@filler.example", subject="", to=(BOB,), action="deliver", **fields):
    verdict_id = f"{get_id_prefix(START_TIME + number)}{number:09x}"
    fields = {"actions": tuple((address.encode(), action) for address in to)} | fields
    return VerdictRecord(verdict_id, str(number), action, 1.0, 0.0, "test", sender, subject, **fields)


SAMPLES = [
    build_record(
        0,
        "bulk@x.example",
        "Ihre Rechnung: GROSSE Straße",
        [ANN],
        display_name="Zoë Müller",
        envelope_sender="bounce-7@mailer.example",
        message_id="<Abc.1@x.example>",
        queue_id="4XyZ1k2LmNz9sT",
        relay_queue_id="9F3A61C0042",
    ),
    build_record(1, "notbulk@x.example", "СЧЁТ на оплату", ["Ann+shop@Example.org"], display_name="bulk@x.example"),
    build_record(
        2, "bob@xn--bcher-kva.example", "ＦＵＬＬ 請求書 İZMİR", ["joann@example.org"], "tag", envelope_sender=""
    ),
    replace(build_record(3, to=["carl@example.net"], original_recipients=("sales@example.net",)), score=12.0),
]


def generate_filler(number):
    generator = random.Random(number)
    return build_record(
        number + generator.randrange(30),  # workers write out of order
        f"s{generator.randrange(300)}@filler.example",
        " ".join(generator.sample(WORDS, 2)) + f" {number}" if number % 7 == 0 else "",
        [f"u{generator.randrange(40)}@filler.example"],
    ), number


FILLER = [
    replace(record, id=f"{record.id[:11]}{number:09x}")
    for record, number in map(generate_filler, range(10, 2 * BLOCK_SIZE + 100))
]


@pytest.fixture(scope="module", params=["sqlite", "postgresql"])
def history(request, tmp_path_factory):
    """Two indexed blocks, and a third that is not full and so has no index."""
    url = request.getfixturevalue("postgresql").create_database() if request.param == "postgresql" else None
    with closing(open_store(Settings(state=tmp_path_factory.mktemp("state"), store=url))) as store:
        store.history.write_verdicts(SAMPLES + FILLER)
        store.history.index_blocks(60)
        yield store.history


def get_ids(page):
    return [trace.verdict.id for trace in page.items]


@pytest.mark.parametrize(
    ("conditions", "expected"),
    [
        ({"sender": "BULK@x.example"}, [0]),
        ({"sender": "bounce-7@mailer.example"}, [0]),
        ({"sender": "@x.example"}, [1, 0]),
        ({"sender": "zoe\u0308 MÜLLER"}, [0]),
        ({"sender": "bob@bücher.example"}, [2]),
        ({"sender": "bücher"}, [2]),
        ({"sender": "<>"}, [2]),
        ({"recipient": ANN}, [1, 0]),
        ({"recipient": "ann"}, [1, 0]),
        ({"recipient": "ann+shop@example.org"}, [1]),
        ({"recipient": "sales@example.net"}, [3]),
        ({"recipient": "@example.org", "action": "tag"}, [2]),
        ({"recipient": ANN, "since": START_TIME + 0.5}, [1]),
        ({"subject": "große  STRASSE"}, [0]),
        ({"subject": "счёт на"}, [1]),
        ({"subject": "full 請求書 izmir"}, [2]),
        ({"subject": "qq"}, []),
        ({"min_score": 12, "max_score": 12}, [3]),
        ({"min_score": 12.1}, []),
        ({"min_score": 12, "max_score": 5}, []),
        ({"query": "müller"}, [0]),
        ({"query": "joann"}, [2]),
        ({"query": "<abc.1@x.example>"}, [0]),
        ({"query": "4XyZ1k2LmNz9sT"}, [0]),
        ({"query": SAMPLES[1].id.upper()}, [1]),
        ({"query": f"X-Spam-Status: No, score=1.0 id={SAMPLES[2].id} tests=none"}, [2]),
        ({"query": "Message-Id:\n <Abc.1@x.example>\nFrom: someone@else.example"}, [0]),
        ({"query": "Jan  7 10:00:00 mx postfix/lmtp[12]: 9F3A61C0042: to=<x@y>, status=sent"}, [0]),
        ({"query": "mx postfix/cleanup[9]: 0000AAAA: message-id=<Abc.1@x.example>"}, [0]),
        ({"query": "Received: from a by mx (Postfix) with ESMTPS id 4XyZ1k2LmNz9sT; Thu"}, [0]),
        ({"query": "postfix/smtpd[1]: NOQUEUE: reject: from=<bulk@x.example> to=<ann@example.org>"}, [0]),
        ({"query": "Subject: =?utf-8?b?0KHQp9CB0KIg0L3QsA==?="}, [1]),
        ({"query": 'From: "A, B" <notbulk@x.example>'}, [1]),
        ({"query": "'\0%; --"}, []),
    ],
)
def test_a_condition_finds_exactly_its_messages(history, conditions, expected):
    page = history.find_page(SearchFilter(**conditions), 10)
    assert get_ids(page) == [SAMPLES[index].id for index in expected]
    assert page.match_count == len(expected)


def test_the_index_agrees_with_a_scan(history):
    generator = random.Random(1)
    records = sorted(SAMPLES + FILLER, key=lambda record: record.id, reverse=True)
    for record in generator.sample([record for record in FILLER if record.subject], 4):
        start = generator.randrange(len(record.subject) - 4)
        search = SearchFilter(subject=record.subject[start : start + generator.randrange(4, 12)])
        [[term]] = build_clauses(search)
        expected = [each.id for each in records if matches_term(each, term)]
        assert [trace.verdict.id for trace in history.iterate_traces(search)] == expected


def test_pages_link_both_ways_past_the_counted_matches(history):
    search = SearchFilter(sender="@filler.example", until=START_TIME + BLOCK_SIZE + 1000)
    pages = [history.find_page(search, 450)]
    for _ in range(3):
        pages.append(history.find_page(search, 450, before=pages[-1].older))
    expected = sorted((record.id for record in FILLER if record.id < get_id_prefix(search.until)), reverse=True)
    assert [verdict_id for page in pages for verdict_id in get_ids(page)] == expected[:1800]
    assert (pages[0].newer, pages[0].match_count, pages[0].is_count_capped) == (None, 1000, True)
    for index in (1, 3):
        assert history.find_page(search, 450, after=pages[index].newer) == pages[index - 1]


def test_trimming_everything_leaves_no_stale_index(store, settings):
    store.history.write_verdicts(FILLER[: BLOCK_SIZE + 1])
    store.history.index_blocks(60)
    store.apply_settings(replace(settings, history=HistorySettings(days=0.01)))
    store.history.trim_verdicts()
    store.history.write_verdicts(SAMPLES)
    assert get_ids(store.history.find_page(SearchFilter(recipient=ANN), 9)) == [SAMPLES[1].id, SAMPLES[0].id]


def hold_and_record(store, raw, **fields):
    held_id = hold_message(store, raw, **fields)
    store.history.write_verdicts([store.quarantine.get_message(held_id).verdict])
    return held_id


def test_a_trace_has_each_recipients_outcome_and_the_events_since(store):
    held_for = [ANN, BOB, "carl@example.org"]
    actions = (*((address.encode(), "quarantine") for address in held_for), (b"postmaster@example.org", "deliver"))
    held_id = hold_and_record(store, build_spam(), to=held_for, actions=actions)
    _, positions = store.quarantine.claim_copies(held_id, 9, ANN)
    store.quarantine.complete_release(held_id, positions, positions, ANN)
    store.quarantine.delete_message(held_id, BOB)
    submit_report(store, build_spam(), "ham", ANN)
    submit_report(store, build_spam(), None)
    trace = store.history.get_trace(held_id)
    assert [outcome.status for outcome in trace.outcomes] == ["released", "deleted", "held", "delivered"]
    assert [(event.kind, event.recipient, event.actor) for event in trace.events] == [
        ("released", ANN, ANN),
        ("deleted", BOB, "administrator"),
        ("reported_ham", ANN, ANN),
        ("withdrawn", "", "administrator"),
    ]
    assert claim_unlogged_events(store.database) == list(trace.events)
    assert claim_unlogged_events(store.database) == []


def test_a_recipient_learns_nothing_of_another(store):
    decisions = tuple(DecisionRecord(9, 5, (test,), None, "model", "", "") for test in ("OWN", "BLOCKED"))
    held_id = hold_and_record(store, build_spam(), to=["ann+x@example.org", BOB], decisions=decisions)
    store.quarantine.delete_message(held_id, BOB)
    [trace] = store.history.find_recipient_page(ANN, SearchFilter(recipient=BOB), 9).items
    assert trace == store.history.get_trace(held_id, ANN)
    assert [(outcome.address, outcome.status) for outcome in trace.outcomes] == [("ann+x@example.org", "held")]
    assert "bob" not in repr(trace)
    assert "BLOCKED" not in repr(trace)
    assert not store.history.find_recipient_page(ANN, SearchFilter(query=BOB), 9).items
    for other in ("ann", "nn@example.org", "ann@example.org.uk", "%@example.org"):
        assert not store.history.get_trace(held_id, other)
        assert not store.quarantine.get_message(held_id, other)
    for invalid in ("", "@example.org"):
        with pytest.raises(ValueError, match="one mailbox"):
            store.history.find_recipient_page(invalid, SearchFilter(), 9)


def test_held_mail_is_found_after_its_history_has_expired(store, settings):
    old_id = hold_and_record(store, build_spam(1), age=40 * SECONDS_PER_DAY, message_id="<old@x>")
    new_id = hold_and_record(store, build_spam(2), age=2 * SECONDS_PER_DAY)
    store.history.trim_verdicts()
    assert get_ids(store.history.find_page(SearchFilter(recipient=ANN), 9)) == [new_id, old_id]
    assert get_ids(store.history.find_page(SearchFilter(query="old@x"), 9)) == [old_id]
    store.apply_settings(replace(settings, quarantine=QuarantineSettings(retention_days=1)))
    store.quarantine.expire_messages()
    assert store.history.get_trace(new_id).outcomes[0].status == "expired"
