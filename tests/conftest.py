import gc
import os
import shutil

import pytest
from hypothesis import settings

from testkit.daemon import Daemon
from testkit.programs import run_filterd
from testkit.samples import write_sample_directories
from testkit.sink import Sink

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=100)
settings.load_profile("seeded")
# Starting a process pool costs more than training on a test's few messages. tests/training/test_parallel.py uses one.
os.environ["LOKY_MAX_CPU_COUNT"] = "1"


@pytest.fixture(autouse=True)
def unfreeze_garbage_collector():
    """`classify`, called in this process, freezes the heap. Hypothesis then warns about its random generator."""
    yield
    gc.unfreeze()


@pytest.fixture(scope="session")
def trained_state(tmp_path_factory):
    """A state directory whose model has seen enough ham to quarantine. Copy it before changing it."""
    directory = tmp_path_factory.mktemp("trained")
    ham, spam = write_sample_directories(directory, ham_count=1000, spam_count=300, first=1000)
    run_filterd("train", "--state", directory / "state", "--ham", ham, "--spam", spam)
    return directory / "state"


@pytest.fixture
def state(trained_state, tmp_path):
    """A state directory of this test's own, with a model that holds GTUBE."""
    return shutil.copytree(trained_state, tmp_path / "state")


@pytest.fixture(scope="module")
def _shared_servers(trained_state, tmp_path_factory):
    directory = tmp_path_factory.mktemp("daemon")
    state = shutil.copytree(trained_state, directory / "state")
    limits = {"message_megabytes": 4, "recipients": 5}
    policy = {"recipients": {"lenient@example.org": {"quarantine_at": "never"}}}
    listeners = ("smtp", "milter", "spamd", "http")
    with Sink() as sink, Daemon(directory, listeners, sink.port, state, limits=limits, policy=policy) as daemon:
        yield daemon, sink


@pytest.fixture
def daemon(_shared_servers):
    """One daemon with every listener, shared by a module's tests."""
    return _shared_servers[0]


@pytest.fixture
def sink(_shared_servers):
    """That daemon's next hop, with no messages and no injected faults."""
    return _shared_servers[1].reset_state()
