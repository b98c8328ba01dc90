import shutil
from types import SimpleNamespace

import pytest

from tests.release.installation import extract_archive


@pytest.fixture(scope="session")
def release(tmp_path_factory):
    """The extracted archive. Tests change only the copies that `copy_state` makes."""
    directory = tmp_path_factory.mktemp("release")
    expected = extract_archive(directory)

    def copy_state(output_directory, *ignored_patterns):
        ignore = shutil.ignore_patterns(*ignored_patterns)
        return shutil.copytree(directory / "state", output_directory / "state", ignore=ignore)

    return SimpleNamespace(mail_directory=directory / "mail", copy_state=copy_state, **expected)
