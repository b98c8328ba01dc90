import io
import json
from contextlib import closing

import pytest

from filterd.cli import main
from filterd.config.settings import Settings
from filterd.store import open_store
from testkit.ports import find_free_port
from testkit.samples import build_ham, build_message, build_spam
from testkit.sink import Sink
from testkit.stored_mail import get_recipients, hold_message


@pytest.fixture
def store(tmp_path):
    with closing(open_store(Settings(state=tmp_path / "state"))) as opened:
        yield opened


@pytest.fixture
def run(tmp_path, capsysbinary):
    def run_command(*arguments, status=0):
        assert main([*map(str, arguments), "--state", str(tmp_path / "state")]) == status
        return capsysbinary.readouterr()[bool(status)].decode()

    return run_command


def test_list_and_show(store, run):
    assert run("quarantine", "list") == "No mail is held.\n"
    raw = build_message("Body \x1b[2J\u202e", subject="=?utf-8?q?Two=0Alines=1B[2J?=", x_note="\x1b]0;title\x07")
    held_id = hold_message(store, raw, to=["ann@example.org", "b\x1bob@example.org"], sender="")
    hold_message(store, build_spam(), score=30)
    [listed] = map(json.loads, run("quarantine", "list", "--json", "--max-score", "20").splitlines())
    assert (listed["id"], listed["sender"]) == (held_id, "")
    assert listed["recipients"] == ["ann@example.org", "b\x1bob@example.org"]
    table, shown = run("quarantine", "list"), run("quarantine", "show", f"id={held_id.upper()}")
    assert len(table.splitlines()) == 3
    assert "Body" in shown
    assert (table + shown).replace("\n", "").isprintable()
    assert run("quarantine", "show", held_id, "--raw").encode() == raw
    assert "no message nonsense is held" in run("quarantine", "show", "nonsense", status=1)


def test_bulk_release_goes_to_the_next_hop_of_the_daemon_that_held_the_mail(store, run):
    with Sink() as sink:
        for number in range(3):
            hold_message(store, build_ham(number), relay=f"127.0.0.1:{sink.port}", age=9 - number)
        kept = hold_message(store, build_spam())
        assert "(3 at present)" in run("quarantine", "release", "--sender", "@example.org", status=1)
        run("quarantine", "release", "--all", "--sender", "@example.org")
    assert [sent.raw for sent in sink.messages] == [build_ham(number) for number in range(3)]
    assert len(sink.connections) == 1
    assert "still held" in run("quarantine", "release", kept, "--relay", find_free_port(), status=1)
    assert store.quarantine.get_totals().messages == 1


def test_delete_affects_only_the_selected_messages(store, run):
    held_id = hold_message(store, build_spam(), to=["ann@example.org", "bob@example.org"])
    for arguments in ([], ["--all", "--sender", ""], [held_id, "--subject", "other"], ["0" * 20]):
        run("quarantine", "delete", *arguments, status=1)
    run("quarantine", "delete", held_id, "--recipient", "ann@example.org")
    assert "is kept" in run("quarantine", "expire")
    assert get_recipients(store, held_id) == ["bob@example.org"]


def test_a_digest_needs_the_web_address(run):
    assert "web.url" in run("quarantine", "digest", status=1)


def test_learn_corrects_classify(run, tmp_path, monkeypatch):
    def action():
        return json.loads(run("classify", "--json", tmp_path / "copy"))["action"]

    (tmp_path / "mail").write_bytes(build_ham())
    (tmp_path / "copy").write_bytes(build_ham(to="other@example.com"))
    assert action() == "deliver"
    assert run("learn", "--spam", tmp_path / "mail") == "1 learnt as spam, 0 already known\n"
    assert run("learn", "--spam", tmp_path / "mail") == "0 learnt as spam, 1 already known\n"
    assert action() == "tag"
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(build_ham())))
    assert run("learn", "--forget", "-") == "1 forgotten, 0 had no report\n"
    assert action() == "deliver"


def test_learn_names_the_missing_argument(run, tmp_path):
    (tmp_path / "empty").touch()
    assert "--spam PATH" in run("learn", status=1)
    assert "does not exist" in run("learn", "--ham", tmp_path / "typo", status=1)
    assert "is empty" in run("learn", "--ham", tmp_path / "empty", status=1)
