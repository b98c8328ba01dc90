from contextlib import closing

import pytest

from filterd.config.settings import Settings
from filterd.store import open_store
from testkit.postgresql import PostgreSQL


@pytest.fixture(scope="session")
def postgresql():
    with PostgreSQL() as server:
        yield server


@pytest.fixture(params=["sqlite", "postgresql"])
def settings(request, tmp_path):
    url = request.getfixturevalue("postgresql").create_database() if request.param == "postgresql" else None
    return Settings(state=tmp_path / "state", store=url)


@pytest.fixture
def store(settings):
    with closing(open_store(settings)) as opened:
        yield opened
