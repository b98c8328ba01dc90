import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from filterd.common.errors import FilterdError
from filterd.config.settings import Settings
from filterd.store import StoreError, open_store, schema
from filterd.store.migrations import upgrade_schema
from testkit.ports import find_free_port
from testkit.samples import build_spam
from testkit.stored_mail import hold_message, submit_report

on_sqlite = pytest.mark.parametrize("settings", ["sqlite"], indirect=True)


@pytest.mark.filterwarnings("ignore:.*expression-based index")
def test_the_migrations_produce_the_schema(store):
    with store.database.begin_write() as connection:
        schema.metadata.drop_all(connection)
        upgrade_schema(connection)
        context = MigrationContext.configure(connection, opts={"compare_type": True})
        assert context.get_current_revision() == schema.REVISION
        differences = compare_metadata(context, schema.metadata)
    assert [each for each in differences if "alembic_version" not in str(each)] == []
    assert store.find_verdict(hold_message(store, build_spam()))


def test_a_store_from_a_newer_release_is_refused(store, settings):
    with store.database.begin_write() as connection:
        connection.execute(schema.version.update().values(version_num="9999"))
    with closing(open_store(settings)) as newer, pytest.raises(StoreError, match="newer filterd"):
        newer.check_writable()


def test_hosts_that_start_together_share_one_secret(settings):
    def start(_):
        with closing(open_store(settings)) as store:
            return store.values.get_secret("key")

    with ThreadPoolExecutor(4) as pool:
        assert len(set(pool.map(start, range(4)))) == 1


def test_models_can_be_kept_in_the_database(store):
    repository = store.models
    assert (repository.list_ids(), repository.get_activations()) == ([], [])
    for model_id, content in (("a", b"old"), ("b", b"\0"), ("a", b"new")):
        repository.write_model(model_id, content)
    repository.set_activations(("b", "a"))
    repository.remove_model("b")
    assert (repository.list_ids(), repository.get_activations(), repository.read_model("a")) == (
        ["a"],
        ["b", "a"],
        b"new",
    )
    with pytest.raises(FilterdError, match="no model b"):
        repository.read_model("b")


@on_sqlite
def test_only_the_owner_can_read_the_state(store, settings):
    mask = os.umask(0)
    try:
        hold_message(store, build_spam())
    finally:
        os.umask(mask)
    paths = [settings.state, *settings.state.iterdir()]
    assert len(paths) == 4
    assert [path for path in paths if path.stat().st_mode & 0o077] == []


@on_sqlite
def test_reading_the_reports_for_a_command_imports_no_sqlalchemy_and_modifies_no_file(store, settings):
    def state():
        return {path: path.stat().st_mtime_ns for path in (settings.state, *settings.state.iterdir())}

    submit_report(store, build_spam(), "spam")
    store.close()
    before = state()
    script = f"""
import pathlib, sys
from filterd.config.settings import Settings
from filterd.mail.message import parse_message
from filterd.feedback.corrections import load_corrections
assert load_corrections(Settings(state=pathlib.Path({str(settings.state)!r}))).find_matches(parse_message(b""))
assert "sqlalchemy" not in sys.modules"""
    subprocess.run([sys.executable, "-c", script], check=True)
    assert state() == before


def test_a_damaged_file_is_a_store_error(tmp_path):
    (tmp_path / "store.sqlite").write_bytes(b"not a database" * 100)
    with pytest.raises(StoreError, match=r"store\.sqlite cannot be used"):
        open_store(Settings(state=tmp_path)).check_writable()


def test_an_unreachable_server_is_named_without_its_password():
    with pytest.raises(StoreError, match=r"filterd:\*\*\*@127\.0\.0\.1") as raised:
        open_store(
            Settings(store=f"postgresql://filterd:hunter2@127.0.0.1:{find_free_port()}/filterd")
        ).check_writable()
    assert "hunter2" not in str(raised.value)
