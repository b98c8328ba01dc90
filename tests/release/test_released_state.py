"""Everything that the release stored opens: in place on SQLite, and after `store move` on PostgreSQL."""

import contextlib
import re

import pytest

from testkit.postgresql import PostgreSQL
from testkit.programs import run_filterd
from testkit.sink import Sink
from testkit.web_client import get_text, log_in, parse_hidden_fields
from tests.release.installation import PASSWORD, create_daemon, create_http_client, parse_json_lines

ANN, BOB = "ann@example.org", "bob@example.org"


@pytest.fixture(scope="module")
def sink():
    with Sink() as running:
        yield running


@pytest.fixture(scope="module", params=["sqlite", "postgresql"])
def daemon(request, release, sink, tmp_path_factory):
    directory = tmp_path_factory.mktemp(request.param)
    state_directory, settings = release.copy_state(directory), {}
    with contextlib.ExitStack() as stack:
        if request.param == "postgresql":
            settings["store"] = stack.enter_context(PostgreSQL()).create_database()
            run_filterd("store", "move", settings["store"], "--state", state_directory)
            state_directory = directory / "empty"
        yield stack.enter_context(create_daemon(directory, sink, state_directory, **settings))


@pytest.fixture(scope="module")
def client(daemon):
    with contextlib.closing(create_http_client(daemon)) as opened:
        log_in(opened, PASSWORD)
        yield opened


def get_page_text(client, path):
    response = client.get(path)
    assert response.status_code == 200
    return get_text(response)


def check_message(client, message, recipient):
    return client.post("/v1/check", params={"recipient": recipient}, content=message["raw"]).json()


def test_every_model_is_listed_and_the_active_one_serves(release, daemon, client):
    listed = parse_json_lines(daemon.run("model", "list", "--json").stdout)
    assert {model["id"] for model in release.models.values()} <= {model["id"] for model in listed}
    verdict = check_message(client, release.messages["partly delivered"], BOB)
    assert (verdict["model"], verdict["action"]) == (release.models["stack"]["id"], "quarantine")


def test_the_history_has_every_verdict(release, client):
    for message in release.messages.values():
        text = get_page_text(client, f"/message?id={message['id']}")
        assert re.search(r"From: (\S+)", message["raw"])[1] in text
        assert message["score"] in text


def test_the_error_counts_are_kept(release, client):
    text = get_page_text(client, "/")
    assert f"Reported false positives {release.metrics['filterd_false_positives_total']:.0f} " in text
    assert f"Reported misses {release.metrics['filterd_false_negatives_total']:.0f} " in text


@pytest.mark.parametrize(
    ("name", "recipient", "expected_tests"),
    [
        ("released", BOB, {"REPORTED_HAM"}),
        ("missed", BOB, {"REPORTED_SPAM"}),
        ("missed by one user", ANN, {"REPORTED_SPAM"}),
        ("missed by one user", BOB, set()),
        ("missed by an idn user", "dora@bücher.example", {"REPORTED_SPAM"}),
        ("forgotten", BOB, set()),
    ],
)
def test_a_report_still_applies(release, client, name, recipient, expected_tests):
    tests = check_message(client, release.messages[name], recipient)["tests"]
    assert {"REPORTED_HAM", "REPORTED_SPAM"}.intersection(tests) == expected_tests


def test_held_mail_is_listed_and_released_byte_for_byte(release, daemon, client, sink):
    for actual, expected in zip(daemon.list_held_messages(), release.held, strict=True):
        assert {key: actual[key] for key in expected} == expected
    metrics = daemon.scrape_metrics()
    for name in ("filterd_quarantine_messages", "filterd_quarantine_bytes"):
        assert metrics[name] == release.metrics[name]

    sink.messages.clear()
    daemon.run("quarantine", "digest")
    assert sink.messages == []  # the release has listed all of them
    assert client.post("/release", data=parse_hidden_fields(client.get(release.digest_link))).status_code == 200
    daemon.run("quarantine", "release", "--all", "--no-learn")
    raw_by_id = {message["id"]: message["raw"].encode() for message in release.messages.values()}
    expected_copies = [(to, raw_by_id[held["id"]]) for held in release.held for to in held["recipients"]]
    assert sink.messages[0].recipients == [ANN]
    assert sorted((to, sent.raw) for sent in sink.messages for to in sent.recipients) == sorted(expected_copies)
    assert daemon.list_held_messages() == []
