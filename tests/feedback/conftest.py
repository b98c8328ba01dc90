from contextlib import closing

import pytest

from filterd.config.settings import Settings
from filterd.store import open_store
from testkit.learning_site import LearningSite


@pytest.fixture
def site(tmp_path):
    settings = Settings(state=tmp_path / "state", authserv_id="mx.example.org")
    with closing(open_store(settings)) as store:
        yield LearningSite(store, settings)
