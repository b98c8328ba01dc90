import email.policy
import re
import shutil
from contextlib import closing

import pytest

from filterd.config.settings import Settings
from filterd.store import open_store
from filterd.store.records import SearchFilter
from testkit.daemon import Daemon
from testkit.sink import Sink
from testkit.stored_mail import hold_message
from testkit.waiting import wait_until
from testkit.web_client import API_TOKEN, PASSWORD, REPORT_TOKEN, create_client, log_in


@pytest.fixture(scope="session")
def web_servers(trained_state, tmp_path_factory):
    directory = tmp_path_factory.mktemp("web")
    state = shutil.copytree(trained_state, directory / "state")
    settings = {
        "limits": {"message_megabytes": 1},
        "authserv_id": "mx.example.org",
        "policy": {"block": ["blocked.example"], "overrides": {"LINK_NUMERIC": "quarantine"}},
    }
    with Sink() as sink:
        daemon = Daemon(directory, relay=sink.port, state=state, **settings)
        daemon.url = f"http://127.0.0.1:{daemon.ports['http']}"
        daemon.configure(
            web={"password": PASSWORD, "api_token": API_TOKEN, "report_token": REPORT_TOKEN, "url": daemon.url}
        )
        with daemon:
            yield daemon, sink


@pytest.fixture(scope="session")
def daemon(web_servers):
    return web_servers[0]


@pytest.fixture
def sink(web_servers):
    return web_servers[1].reset_state()


@pytest.fixture
def store(daemon, sink):
    """The daemon's store, with nothing held."""
    with closing(open_store(Settings(state=daemon.state))) as opened:
        opened.quarantine.delete_messages(opened.quarantine.find_ids(SearchFilter()))
        yield opened


@pytest.fixture
def client(daemon):
    with create_client(daemon.url) as opened:
        yield opened


@pytest.fixture
def admin(daemon):
    """A client that is logged in."""
    with create_client(daemon.url) as opened:
        log_in(opened)
        yield opened


@pytest.fixture
def hold_mail(store):
    """Hold a message and record its verdict, as the daemon does."""

    def hold_and_record(raw, **fields):
        held_id = hold_message(store, raw, **fields)
        store.history.write_verdicts([store.quarantine.get_message(held_id).verdict])
        return held_id

    return hold_and_record


@pytest.fixture
def send_mail(daemon, store):
    """Send a message through the daemon, and return its id once the history has it."""

    def send_and_wait(raw, *recipients):
        log_length = len(daemon.read_log())
        assert daemon.send(raw, recipients=recipients)[0] == 250
        verdict_id = wait_until(lambda: re.search(r"id=(\w{20}) action=", daemon.read_log()[log_length:]))[1]
        wait_until(lambda: store.history.get_verdict(verdict_id))
        return verdict_id

    return send_and_wait


@pytest.fixture
def get_digest_links(daemon, sink):
    """Send the digests, and return each recipient's links. The last one is their own page."""

    def send_digests():
        sink.messages.clear()
        daemon.run("quarantine", "digest")
        texts = {
            sent.recipients[0]: email.message_from_bytes(sent.raw, policy=email.policy.default)
            for sent in sink.messages
        }
        sink.messages.clear()
        return {recipient: re.findall(r"http://\S+", text.get_content()) for recipient, text in texts.items()}

    return send_digests
