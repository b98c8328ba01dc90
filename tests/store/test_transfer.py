from contextlib import closing

import pytest
from msgspec.structs import replace

from filterd.common.errors import FilterdError
from filterd.config.settings import Settings
from filterd.feedback.corrections import Corrections
from filterd.mail.message import parse_message
from filterd.store import open_model_repository, open_store, transfer
from filterd.store.records import SearchFilter
from testkit.programs import run_filterd
from testkit.samples import build_ham, build_spam
from testkit.stored_mail import build_verdict_record, hold_message, submit_report


def fill_store(settings):
    with closing(open_store(settings)) as store:
        hold_message(store, build_spam(1) + b"\0\xff", to=["ann@example.org", "bob@example.org"])
        store.quarantine.mark_in_digest("ann@example.org", store.quarantine.find_ids(SearchFilter()))
        store.history.write_verdicts([build_verdict_record(build_ham(number), "tag") for number in range(20)])
        submit_report(store, build_ham(0), "ham", "ann@example.org")
        repository = store.models if settings.store else open_model_repository(settings)
        repository.write_model("first", b"1")
        repository.write_model("second", b"2")
        repository.set_activations(["second", "first"])
    return read_all_tables(settings)


def read_all_tables(settings):
    with closing(open_store(settings)) as store:
        repository = store.models if settings.store else open_model_repository(settings)
        return [
            (
                store.quarantine.find_page(SearchFilter(), 9),
                list(store.quarantine.iterate_raw_messages()),
                store.quarantine.get_totals(),
            ),
            (store.quarantine.get_undigested_ids(), store.values.get_secret("link key")),
            (store.history.find_page(SearchFilter(), 99), store.history.get_hourly_counts(0)),
            (
                list(store.reports.iterate_reported_messages()),
                list(store.learning.reader.iterate_reports()),
                store.reports.get_error_counts(),
            ),
            ({model: repository.read_model(model) for model in repository.list_ids()}, repository.get_activations()),
        ]


def assert_usable(settings):
    with closing(open_store(settings)) as store:
        store.history.write_verdicts([build_verdict_record(build_spam(2), "deliver")])
        submit_report(store, build_spam(2), "spam")
        assert store.reports.get_error_counts().false_negatives == 1


@pytest.mark.parametrize("into", ["sqlite", "postgresql"])
def test_a_backup_restores_everything(store, settings, into, postgresql, tmp_path):
    before = fill_store(settings)
    store.check_writable()  # it is in use meanwhile
    assert transfer.back_up_store(settings, tmp_path / "backup") == (1, 20, 1, 2)
    assert (tmp_path / "backup").stat().st_mode & 0o077 == 0
    target = Settings(state=tmp_path / "new", store=postgresql.create_database() if into == "postgresql" else None)
    assert transfer.restore_store(target, tmp_path / "backup", replace=False) == (1, 20, 1, 2)
    assert read_all_tables(target) == before
    assert_usable(target)


def test_a_backup_is_a_snapshot(store, settings, tmp_path, monkeypatch):
    fill_store(settings)
    batches, numbers = transfer._read_batches, iter(range(100, 200))

    def batches_while_mail_arrives(reading, table):
        yield from batches(reading, table)
        hold_message(store, build_spam(next(numbers)))

    monkeypatch.setattr(transfer, "_read_batches", batches_while_mail_arrives)
    assert transfer.back_up_store(settings, tmp_path / "backup").held == 1


def test_a_restore_discards_nothing_without_replace(settings, tmp_path):
    before = fill_store(settings)
    transfer.back_up_store(settings, tmp_path / "backup")
    with closing(open_store(settings)) as store:
        submit_report(store, build_spam(5), "spam")
        (corrections := Corrections()).reload_reports(store)
    with pytest.raises(FilterdError, match="--replace"):
        transfer.restore_store(settings, tmp_path / "backup", replace=False)
    transfer.restore_store(settings, tmp_path / "backup", replace=True)
    assert read_all_tables(settings) == before
    with closing(open_store(settings)) as store:
        submit_report(store, build_spam(6), "spam")
        corrections.reload_reports(store)
    assert [
        bool(corrections.find_matches(parse_message(build_spam(number))).get_correction(None)) for number in (5, 6)
    ] == [False, True]


def test_other_files_are_neither_overwritten_nor_restored(tmp_path):
    settings = Settings(state=tmp_path / "state")
    before = fill_store(settings)
    transfer.back_up_store(settings, tmp_path / "backup")
    transfer.back_up_store(settings, tmp_path / "backup")
    (tmp_path / "cut").write_bytes((tmp_path / "backup").read_bytes()[:-5000])
    (tmp_path / "notes").write_text("notes")
    for file in (tmp_path / "notes", settings.state / "store.sqlite"):
        with pytest.raises(FilterdError, match="not a backup"):
            transfer.back_up_store(settings, file)
    for name in ("cut", "notes"):
        with pytest.raises(FilterdError, match="damaged"):
            transfer.restore_store(settings, tmp_path / name, replace=True)
    with pytest.raises(FilterdError, match="no store"):
        transfer.back_up_store(Settings(state=tmp_path / "typo"), tmp_path / "backup")
    assert read_all_tables(settings) == before


def test_one_command_moves_a_stopped_site_to_postgresql(postgresql, tmp_path):
    settings, url = Settings(state=tmp_path / "state"), postgresql.create_database()
    before = fill_store(settings)
    with closing(open_store(settings)) as running:
        running.check_writable()
        assert "stop filterd" in run_filterd("store", "move", url, "--state", settings.state, check=False).stderr
    assert "1 held, 20 verdicts" in run_filterd("store", "move", url, "--state", settings.state).stdout
    assert read_all_tables(settings) == read_all_tables(replace(settings, store=url)) == before
    assert_usable(replace(settings, store=url))
