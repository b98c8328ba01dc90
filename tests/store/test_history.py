from msgspec.structs import replace

from filterd.config.store import HistorySettings
from filterd.store import StoreError
from filterd.store.records import SECONDS_PER_DAY, SearchFilter
from filterd.store.writer import HistoryWriter
from testkit.samples import build_ham, build_spam
from testkit.stored_mail import build_verdict_record, hold_message
from testkit.waiting import wait_until


def list_verdicts(store, limit, action=None, before=None):
    return [trace.verdict for trace in store.history.find_page(SearchFilter(action=action), limit, before).items]


def test_pages_go_back_in_time_for_all_actions_or_one(store):
    verdicts = [build_verdict_record(build_ham(n), "deliver" if n % 3 else "tag", age=n * 2000) for n in range(12)]
    store.history.write_verdicts(verdicts)
    assert list_verdicts(store, 5) == verdicts[:5]
    assert list_verdicts(store, 5, before=verdicts[9].id) == verdicts[10:]
    assert list_verdicts(store, 2, "tag", before=verdicts[0].id) == [verdicts[3], verdicts[6]]
    assert sum(count for (_, action), count in store.history.get_hourly_counts(0).items() if action == "tag") == 4
    assert store.find_verdict(verdicts[4].id) == (verdicts[4], None)
    assert store.find_verdict("\0' OR 1") is None


def test_history_is_bounded_in_age_and_in_rows(store, settings):
    verdicts = [build_verdict_record(build_ham(n), "deliver", age=(n + 0.5) * SECONDS_PER_DAY) for n in range(10)]
    store.history.write_verdicts(verdicts[::-1])
    for limits, kept in ((HistorySettings(days=6), 6), (HistorySettings(max_rows=2), 2)):
        store.apply_settings(replace(settings, history=limits))
        store.history.trim_verdicts()
        assert list_verdicts(store, 20) == verdicts[:kept]


def test_first_verdicts_are_the_earliest(store):
    later, first, reported, _other = verdicts = [
        build_verdict_record(build_spam(1), "tag", age=10),
        build_verdict_record(build_spam(1), "deliver", age=20),
        build_verdict_record(build_spam(2), "tag", by_model=False),
        build_verdict_record(build_spam(3), "tag"),
    ]
    store.history.write_verdicts(verdicts)
    held = store.quarantine.get_message(hold_message(store, build_spam(4))).verdict
    identities = [verdict.identity for verdict in (later, reported, held)]
    assert store.history.get_first_verdicts(identities) == {each.identity: each for each in (first, reported, held)}


def test_the_writer_survives_a_failing_store_and_logs_once(store):
    attempts, errors = [], []

    def get_failing_store():
        attempts.append(None)
        if len(attempts) <= 2:
            raise StoreError("down")
        return store

    writer = HistoryWriter(get_failing_store, errors.append)
    writer.add(first := build_verdict_record(build_ham(1), age=2))
    wait_until(lambda: list_verdicts(store, 5))
    writer.add(second := build_verdict_record(build_ham(2)))
    writer.close()
    assert list_verdicts(store, 5) == [second, first]
    assert len(errors) == 1
