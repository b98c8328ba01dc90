"""A later release may add names to these outputs. It may not drop one, or change its type."""

import json

import pytest

from testkit.sink import Sink
from tests.release.installation import INTERFACE_FILE, create_daemon
from tests.release.interface import collect_interface


@pytest.fixture(scope="module")
def current_interface(release, tmp_path_factory):
    directory = tmp_path_factory.mktemp("interface")
    with Sink() as sink, create_daemon(directory, sink, release.copy_state(directory)) as daemon:
        return collect_interface(daemon, sink, directory)


def test_every_released_name_is_still_in_its_output(current_interface):
    released_interface = json.loads(INTERFACE_FILE.read_text())
    missing = {output: set(names) - current_interface[output] for output, names in released_interface.items()}
    assert {output: sorted(names) for output, names in missing.items() if names} == {}
