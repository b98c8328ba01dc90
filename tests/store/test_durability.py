"""Replaced files, full disks, damaged files, clock jumps and deleted content."""

import os
import shutil
import sqlite3
import subprocess
import time
from contextlib import closing

import pytest
from msgspec.structs import replace
from sqlalchemy import text

from filterd.common.envelope import Envelope, Recipient
from filterd.common.errors import FilterdError
from filterd.config.settings import Settings
from filterd.config.store import QuarantineSettings
from filterd.model.registry import roll_back_model
from filterd.store import StoreError, open_store, schema, transfer
from filterd.store.clock import SteadyClock
from filterd.store.database import sqlite_file
from filterd.store.migrations import upgrade_schema
from filterd.store.records import SECONDS_PER_DAY, NewReport, SearchFilter, generate_id, get_id_timestamp
from testkit.samples import build_ham, build_spam
from testkit.stored_mail import build_verdict_record, hold_message

on_sqlite = pytest.mark.parametrize("settings", ["sqlite"], indirect=True)
SECRET = b"a confidential sentence. "


def read_held_ids(settings):
    with closing(open_store(settings)) as store:
        return set(store.quarantine.find_ids(SearchFilter()))


def is_secret_on_disk(state):
    # In another process, since closing a descriptor here would drop SQLite's locks.
    return subprocess.run(["grep", "-rqF", SECRET, state], check=False).returncode == 0


def replace_directory(state):
    subprocess.run(["cp", "-a", state.rename(state.with_name("old")), state], check=True)


def replace_main_file(state):
    with closing(sqlite3.connect(state / "store.sqlite")) as connection:
        connection.execute("VACUUM INTO ?", [str(state / "copy")])
    (state / "copy").replace(state / "store.sqlite")


@on_sqlite
@pytest.mark.parametrize(
    "replace_files",
    [
        replace_directory,
        replace_main_file,
        lambda state: (state / "store.sqlite-wal").unlink(),
        lambda state: (state / "store.sqlite-shm").unlink(),
    ],
)
def test_mail_is_held_in_the_file_that_replaced_the_store(settings, replace_files, monkeypatch):
    monkeypatch.setattr(sqlite_file, "_REOPEN_DELAY_SECONDS", 0)
    messages = []
    with closing(open_store(settings, messages.append)) as store:
        first_id = hold_message(store, build_spam(1))
        generation, *_ = store.learning.reader.get_position()
        replace_files(settings.state)
        second_id = hold_message(store, build_spam(2))
        assert read_held_ids(settings) == {first_id, second_id}
        assert store.learning.reader.get_position()[0] != generation
    assert len(messages) == 1


@on_sqlite
def test_a_removed_store_refuses_writes_until_it_is_restored(store, settings, tmp_path, monkeypatch):
    monkeypatch.setattr(sqlite_file, "_REOPEN_DELAY_SECONDS", 0)
    first_id = hold_message(store, build_spam(1))
    transfer.back_up_store(settings, tmp_path / "backup")
    shutil.rmtree(settings.state)
    for operation in (lambda: hold_message(store, build_spam(2)), store.quarantine.get_totals):
        with pytest.raises(StoreError, match="was removed"):
            operation()
    transfer.restore_store(settings, tmp_path / "backup", replace=False)
    assert {first_id, hold_message(store, build_spam(3))} == read_held_ids(settings)


@on_sqlite
def test_a_commit_to_a_file_that_was_removed_meanwhile_is_an_error(store, settings):
    with pytest.raises(StoreError, match="during a write"), store.database.begin_write():
        shutil.rmtree(settings.state)


@pytest.mark.skipif(os.geteuid() != 0, reason="mounting needs root")
def test_holding_stops_before_the_disk_is_full_and_deleting_frees_space(tmp_path):
    if subprocess.run(["mount", "-t", "tmpfs", "-o", "size=24m", "tmpfs", tmp_path], check=False).returncode:
        pytest.skip("mounting is not permitted")
    try:
        with closing(open_store(Settings(state=tmp_path))) as store:
            envelope = Envelope(b"", (Recipient(b"ann@example.org"),))
            results = [
                store.quarantine.hold_message(
                    build_verdict_record(build_spam(number)), envelope, build_spam(number) + b"x" * 224_000
                )
                for number in range(150)
            ]
            assert 30 < results.count(True) < 100
            assert shutil.disk_usage(tmp_path).free > 4 << 20
            store.history.write_verdicts([build_verdict_record(build_ham(), "deliver")])
            assert len(store.quarantine.delete_messages(store.quarantine.find_ids(SearchFilter()))) == results.count(
                True
            )
            assert shutil.disk_usage(tmp_path).used < 1 << 20
            hold_message(store, build_spam())
    finally:
        subprocess.run(["umount", "--lazy", tmp_path], check=True)


@on_sqlite
@pytest.mark.parametrize("offset", [0, 3 * 4096])
def test_a_restore_keeps_the_damaged_file(store, settings, tmp_path, offset):
    held_id = hold_message(store, build_spam())
    transfer.back_up_store(settings, tmp_path / "backup")
    store.close()
    file = settings.state / "store.sqlite"
    damaged = file.read_bytes()[:offset] + b"garbage!" * 2048
    file.write_bytes(damaged)
    with pytest.raises(FilterdError, match="damaged; add --replace"):
        transfer.restore_store(settings, tmp_path / "backup", replace=False)
    transfer.restore_store(settings, tmp_path / "backup", replace=True)
    assert file.with_name("store.sqlite.damaged-1").read_bytes() == damaged
    assert read_held_ids(settings) == {held_id}


@on_sqlite
@pytest.mark.parametrize("size", [1, 4000])
def test_deleted_content_is_erased_from_the_files(store, settings, size):
    hold_message(store, build_spam(1))
    held_id = hold_message(store, build_spam(2) + SECRET * size)
    assert is_secret_on_disk(settings.state)
    store.quarantine.delete_message(held_id)
    assert not is_secret_on_disk(settings.state)
    store.reports.add_reports([NewReport("identity", b"", SECRET * size, "", "")], "", "spam")
    assert is_secret_on_disk(settings.state)
    store.reports.withdraw_reports(["identity"], "")
    assert not is_secret_on_disk(settings.state)


@on_sqlite
def test_a_purge_that_a_reader_blocked_is_retried(store, settings):
    held_id = hold_message(store, build_spam() + SECRET)
    with store.database.begin_snapshot() as connection:
        connection.exec_driver_sql("SELECT * FROM held").all()
        store.quarantine.delete_message(held_id)
    store.history.trim_verdicts()
    assert not is_secret_on_disk(settings.state)


@on_sqlite
def test_content_that_an_earlier_release_deleted_is_erased(store, settings):
    hold_message(store, build_spam() + SECRET * 4000)
    store.close()
    with closing(sqlite3.connect(settings.state / "store.sqlite")) as connection:
        connection.executescript("PRAGMA auto_vacuum=0; VACUUM; PRAGMA secure_delete=0; DELETE FROM held_contents")
    assert is_secret_on_disk(settings.state)
    store.check_writable()
    assert not is_secret_on_disk(settings.state)


def expire_all(store):
    store.history.trim_verdicts()
    return (
        store.quarantine.expire_messages(),
        store.reports.expire_reports(),
        store.history.find_page(SearchFilter(action="deliver"), 9).match_count,
    )


@pytest.fixture
def filled_store(store, settings):
    store.apply_settings(replace(settings, quarantine=QuarantineSettings(retention_days=30)))
    store.history.write_verdicts([build_verdict_record(build_ham(), "deliver")])
    hold_message(store, build_spam())
    store.reports.add_reports([NewReport("identity", b"", b"", "", "")], "ann", "spam")
    return store


@on_sqlite
@pytest.mark.parametrize("days", [400, -400])
def test_a_running_process_ignores_a_clock_jump(filled_store, monkeypatch, days):
    now = time.time()
    monkeypatch.setattr(time, "time", lambda: now + days * SECONDS_PER_DAY)
    assert expire_all(filled_store) == (0, 0, 1)
    assert get_id_timestamp(generate_id()) == pytest.approx(now, abs=60)


def test_a_process_started_during_a_clock_jump_expires_nothing_until_the_time_is_confirmed(filled_store, monkeypatch):
    def set_time(seconds):
        for module in ("database.retention", "reports.repository"):
            monkeypatch.setattr(f"filterd.store.{module}.get_time", lambda: time.time() + seconds)

    for seconds in (400 * SECONDS_PER_DAY, 400 * SECONDS_PER_DAY + 1, 0, 401 * SECONDS_PER_DAY):
        set_time(seconds)
        assert expire_all(filled_store) == (0, 0, 1)
    set_time(401 * SECONDS_PER_DAY + 3601)
    assert expire_all(filled_store) == (1, 1, 0)


def test_a_lasting_clock_step_takes_effect(monkeypatch):
    clock, now, elapsed = SteadyClock(), time.time(), time.monotonic()
    for seconds, expected in ((0, now), (299, now + 299), (301, now + SECONDS_PER_DAY + 301)):
        monkeypatch.setattr(time, "time", lambda seconds=seconds: now + SECONDS_PER_DAY + seconds)
        monkeypatch.setattr(time, "monotonic", lambda seconds=seconds: elapsed + seconds)
        assert clock.get_time() == pytest.approx(expected, abs=1)


def test_a_rollback_skips_a_model_that_is_missing_from_the_database(store):
    store.models.set_activations(["missing", "new"])
    assert roll_back_model(store.models) == "starter"


@on_sqlite
@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("bulk@x.example", [0]),
        ("Bulk <BULK@x.example>", [0]),
        ("@x.example", [0, 1]),
        ("bulk@", [0, 1, 2]),
        ("x.example", [0, 1, 2]),
    ],
)
def test_a_whole_sender_address_matches_only_itself(store, query, expected):
    senders = ["bulk@x.example", "notbulk@x.example", "bulk@x.example.net"]
    ids = [hold_message(store, build_spam(index), sender=sender) for index, sender in enumerate(senders)]
    assert set(store.quarantine.find_ids(SearchFilter(sender=query))) == {ids[index] for index in expected}


def test_the_migration_merges_both_spellings_of_an_international_address(store, settings):
    with store.database.begin_write() as connection:
        schema.metadata.drop_all(connection)
        upgrade_schema(connection, "1")
        for revision, (reporter, label) in enumerate(
            [("ann@xn--bcher-kva.example", "ham"), ("ann@bücher.example", "spam")]
        ):
            values = {"identity": "a", "reporter": reporter, "label": label, "revision": revision, "time": time.time()}
            connection.execute(
                text("INSERT INTO reports VALUES (:identity, :reporter, :label, :revision, :time, '', '')"), values
            )
        upgrade_schema(connection)
    assert store.reports.get_labels("a") == {"ann@xn--bcher-kva.example": "spam"}
    held_id = hold_message(store, build_spam(), to=["ann@bücher.example"], sender="bob@bücher.example")
    assert store.quarantine.find_ids(
        SearchFilter(recipient="ann@xn--bcher-kva.example", sender="@xn--bcher-kva.example")
    ) == [held_id]
