import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from msgspec.structs import replace

from filterd.common.envelope import Envelope, Recipient
from filterd.config.store import QuarantineSettings
from filterd.store.records import SECONDS_PER_DAY, SearchFilter
from filterd.store.search import SearchError, parse_search
from testkit.samples import build_message, build_spam
from testkit.stored_mail import build_verdict_record, get_recipients, hold_message


def test_bytes_and_envelope_round_trip(store):
    raw = b"Subject: \xff\0\r\n\r\n" + bytes(range(256))
    recipients = (
        Recipient(b'"a b"@example.org', b"NOTIFY=NEVER"),
        Recipient(b"\xff\0" + b"x" * 4000 + b"@example.org"),
    )
    envelope = Envelope(b"", recipients, b"BODY=8BITMIME", ((b"ADDR", b"192.0.2.1"),))
    verdict = build_verdict_record(raw)
    assert store.quarantine.hold_message(verdict, envelope, raw, "127.0.0.1:1")
    held = store.quarantine.get_message(verdict.id)
    assert (held.verdict, held.envelope, held.relay) == (verdict, envelope, "127.0.0.1:1")
    assert store.find_verdict(verdict.id) == (verdict, raw)


def test_a_retry_is_held_once_but_another_recipients_copy_is_kept(store):
    hold_message(store, build_spam())
    hold_message(store, build_spam())
    hold_message(store, build_spam(), to=["bob@example.org"])
    totals = store.quarantine.get_totals()
    assert (totals.messages, totals.size) == (2, 2 * len(build_spam()))


def test_a_full_quarantine_refuses_until_space_is_freed(store, settings):
    store.apply_settings(replace(settings, quarantine=QuarantineSettings(max_megabytes=len(build_spam(1)) * 1.5 / 1e6)))
    first = hold_message(store, build_spam(1))
    envelope = Envelope(b"", (Recipient(b"bob@example.org"),))
    assert not store.quarantine.hold_message(build_verdict_record(build_spam(1)), envelope, build_spam(1))
    assert store.quarantine.get_totals().size == len(build_spam(1))
    store.quarantine.delete_message(first)
    assert store.quarantine.hold_message(build_verdict_record(build_spam(1)), envelope, build_spam(1))


def test_a_message_stays_until_its_last_copy_is_gone(store):
    held_id = hold_message(store, build_spam(), to=["Ann@Example.org", "bob@example.com"])
    assert not store.quarantine.delete_message(held_id, "eve@example.org")
    assert store.quarantine.delete_message(held_id, "ann@example.ORG")
    assert get_recipients(store, held_id) == ["bob@example.com"]
    assert store.quarantine.delete_message(held_id, "@example.com")
    assert store.quarantine.get_raw_message(held_id) is None
    assert store.quarantine.get_totals().size == store.quarantine.get_totals().messages == 0


def test_search(store):
    old = hold_message(
        store, build_message(subject="50% off ÜBER", from_="shop@example.com"), age=3 * SECONDS_PER_DAY, score=8
    )
    new = hold_message(
        store, build_message(subject="500 offers"), to=["bob@sub.example.org"], sender="x_y@example.net", score=20
    )
    today = time.strftime("%Y-%m-%d", time.localtime(store.quarantine.get_message(new).verdict.time))
    for values, expected in [
        ({}, [new, old]),
        ({"recipient": " ANN@example.org "}, [old]),
        ({"recipient": "@example.org"}, [old]),
        ({"sender": "SHOP@"}, [old]),
        ({"sender": "_"}, [new]),
        ({"subject": "0% off"}, [old]),
        ({"subject": "über"}, [old]),
        ({"subject": "'; DROP TABLE held; --\0"}, []),
        ({"since": "2d"}, [new]),
        ({"until": "48h"}, [old]),
        ({"since": today, "until": today}, [new]),
        ({"min_score": "20"}, [new]),
        ({"max_score": "8", "subject": "off"}, [old]),
    ]:
        assert [held.verdict.id for held in store.quarantine.search_messages(parse_search(values))] == expected, values
    assert [held.verdict.id for held in store.quarantine.find_page(SearchFilter(), 5, before=new).items] == [old]


@pytest.mark.parametrize(
    "values", [{"since": "soon"}, {"until": "9999-12-31"}, {"min_score": "nan"}, {"max_score": "x"}]
)
def test_an_invalid_condition_is_named(values):
    with pytest.raises(SearchError, match=next(iter(values.values()))):
        parse_search(values)


def test_only_one_of_many_claims_succeeds(store):
    held_id = hold_message(store, build_spam())
    with ThreadPoolExecutor(6) as pool:
        claims = list(pool.map(lambda _: store.quarantine.claim_copies(held_id, 60), range(6)))
    assert sum(claim is not None for claim in claims) == 1


def test_a_dead_process_loses_its_claim(store):
    held_id = hold_message(store, build_spam())
    assert store.quarantine.claim_copies(held_id, -1)
    assert store.quarantine.claim_copies(held_id, 60)


def test_concurrent_changes_keep_the_totals_right(store):
    def work(number):
        held_id = hold_message(store, build_spam(number))
        if number % 2:
            store.quarantine.delete_message(held_id)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(20)))
    totals = store.quarantine.get_totals()
    assert (totals.messages, totals.size) == (10, sum(len(build_spam(number)) for number in range(0, 20, 2)))


def test_messages_that_arrive_together_each_get_their_own_result(store, settings):
    def try_to_hold(number):
        raw = build_message(f"{number:02}")
        return store.quarantine.hold_message(
            build_verdict_record(raw), Envelope(b"", (Recipient(b"ann@example.org"),)), raw
        )

    store.apply_settings(
        replace(settings, quarantine=QuarantineSettings(max_megabytes=len(build_message("00")) * 5.5 / 1e6))
    )
    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(try_to_hold, [99] * 8)) == [True] * 8
        answers = list(pool.map(try_to_hold, range(24)))
    kept = [build_message(f"{number:02}") for number in range(24) if answers[number]]
    assert len(kept) == 4
    assert sorted(store.quarantine.iterate_raw_messages()) == [*kept, build_message("99")]


def test_a_batch_that_does_not_fit_is_held_up_to_the_size_limit(store, settings):
    store.apply_settings(
        replace(settings, quarantine=QuarantineSettings(max_megabytes=len(build_message("0")) * 2.5 / 1e6))
    )
    raws = [build_message("0"), build_message("long " * 100), build_message("1"), build_message("2")]
    batch = [(build_verdict_record(raw), Envelope(b"", (Recipient(b"ann@example.org"),)), raw, None) for raw in raws]
    assert store.quarantine.hold_messages(batch) == [True, False, True, False]
    assert sorted(store.quarantine.iterate_raw_messages()) == [raws[0], raws[2]]


def test_mail_expires_only_with_a_retention_time(store, settings):
    hold_message(store, build_spam(1), age=4000 * SECONDS_PER_DAY)
    hold_message(store, build_spam(2), age=29 * SECONDS_PER_DAY)
    assert store.quarantine.expire_messages() == 0
    store.apply_settings(replace(settings, quarantine=QuarantineSettings(retention_days=30)))
    assert store.quarantine.expire_messages() == 1
    assert list(store.quarantine.iterate_raw_messages()) == [build_spam(2)]
