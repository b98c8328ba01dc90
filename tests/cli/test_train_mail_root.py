import json
import shutil
from email.utils import formatdate

import pytest

from filterd import cli
from testkit.samples import build_ham, build_spam


@pytest.fixture
def root(tmp_path):
    for index, user in enumerate(("ann", "bob")):
        add_user(tmp_path / "vmail", user, 100 * index)
    return tmp_path / "vmail"


@pytest.fixture
def run_train(tmp_path, capsys):
    def run_train(*arguments):
        assert cli.main(["train", "--state", str(tmp_path / "state"), *map(str, arguments)]) == 0
        return "".join(capsys.readouterr())

    return run_train


def write_message(root, user, path, raw):
    path = root / "example.org" / user / "Maildir" / path
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(raw)
    return path


def add_user(root, user, first):
    for number in range(first, first + 20):
        write_message(root, user, f"cur/{number}:2,S", build_ham(number))
        write_message(root, user, f".Junk/cur/{number}:2,", build_spam(number))
    write_message(root, user, ".Trash/cur/1:2,S", build_spam(first + 50))
    write_message(root, user, ".Sent/cur/1:2,S", build_ham(first + 50, to="supplier@example.net", date=formatdate()))


def test_a_dry_run_lists_the_mailboxes_and_changes_nothing(root, run_train, tmp_path):
    lines = [line.split() for line in run_train("--mail-root", root, "--dry-run", "--max-messages", 30).splitlines()]
    assert ["example.org/bob", "Junk", "spam", "20", "15"] in lines
    assert ["skipped", "-", "-", "Trash", "(2)"] in lines
    assert lines[-1][:7] == ["Would", "read", "30", "spam", "and", "30", "ham."]
    assert not (tmp_path / "state").exists()


def test_retraining_follows_new_and_deleted_users(root, run_train):
    assert "Read 40 spam and 40 ham" in run_train("--mail-root", root)
    shutil.rmtree(root / "example.org/ann")
    add_user(root, "eve", 200)
    assert "Read 60 spam and 40 ham (20 expunged" in run_train()


def test_a_deleted_user_does_not_stop_retraining_from_paths(root, run_train):
    maildirs = sorted(root.glob("*/*/Maildir"))
    run_train("--ham", *maildirs, "--spam", *(maildir / ".Junk" for maildir in maildirs))
    shutil.rmtree(maildirs[0])
    output = run_train()
    assert f"{maildirs[0]} no longer exists" in output
    assert "is active" in output


def test_an_unread_copy_does_not_contradict_junk(root, run_train):
    write_message(root, "bob", "new/unread", build_spam(0))
    write_message(root, "bob", "cur/read:2,S", build_spam(1))
    assert "Read 39 spam and 40 ham (1 labelled both ways" in run_train("--mail-root", root)


def test_spam_in_inboxes_is_listed_and_not_learnt_as_ham(root, run_train):
    paths = [write_message(root, "bob", f"new/spam-{number}", build_spam(30 + 20 * number + 1)) for number in range(3)]
    output = run_train("--mail-root", root)
    assert "3 messages among the ham look like spam" in output
    assert all(str(path) in output for path in paths)
    assert "--fp-budget" not in output


def test_sent_mail_only_seeds_correspondents(root, run_train, tmp_path, capsys):
    write_message(root, "ann", ".Sent/cur/2", build_ham(to="sales@example.net", message_id="<q@x>", date=formatdate()))
    assert "Read 40 spam and 40 ham" in run_train("--mail-root", root)
    (tmp_path / "reply").write_bytes(build_spam(500, in_reply_to="<q@x>"))
    cli.main(["classify", "--json", "--state", str(tmp_path / "state"), str(tmp_path / "reply")])
    result = json.loads(capsys.readouterr().out)
    assert "REPLY_TO_OUTBOUND" in result["tests"]
    assert result["action"] == "deliver"


def test_a_root_without_mailboxes_is_an_error(tmp_path, capsys):
    assert cli.main(["train", "--state", str(tmp_path / "state"), "--mail-root", str(tmp_path), "--dry-run"]) == 1
    assert "found no mailboxes in" in capsys.readouterr().err
