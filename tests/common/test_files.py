"""A path that cannot be examined is an error, never an absent file."""

import os

import pytest

from filterd.cli import arguments
from filterd.common.files import is_directory, path_exists
from filterd.model.repository import DirectoryModelRepository
from filterd.sources.files import read_messages


@pytest.fixture
def unreadable_directory(tmp_path):
    (tmp_path / "private" / "Maildir").mkdir(parents=True)
    (tmp_path / "private").chmod(0)
    user_id = os.geteuid()
    os.seteuid(user_id or 65534)  # permissions do not apply to root
    yield tmp_path / "private"
    os.seteuid(user_id)
    (tmp_path / "private").chmod(0o700)


@pytest.mark.parametrize(
    "access_path",
    [
        path_exists,
        is_directory,
        lambda path: next(read_messages([path], pytest.fail)),
        lambda path: DirectoryModelRepository(path).list_ids(),
    ],
)
def test_permission_errors_are_raised(unreadable_directory, access_path):
    with pytest.raises(PermissionError):
        access_path(unreadable_directory / "Maildir")


def test_an_unreadable_site_configuration_is_not_ignored(unreadable_directory, monkeypatch):
    monkeypatch.delenv("FILTERD_CONFIG", raising=False)
    monkeypatch.setattr(arguments, "SITE_CONFIG_PATH", unreadable_directory / "filterd.yaml")
    with pytest.raises(PermissionError):
        arguments.get_config_path(None)


def test_absent_paths_are_not_errors(tmp_path):
    (tmp_path / "file").touch()
    assert not path_exists(tmp_path / "absent")
    assert not path_exists(tmp_path / "file" / "child")
    assert not is_directory(tmp_path / "file")
