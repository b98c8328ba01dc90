import json
import mailbox
import stat

import pytest

from testkit.programs import run_filterd
from testkit.samples import GTUBE, build_ham, build_message, build_spam, write_sample_directories


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    directory = tmp_path_factory.mktemp("site")
    ham_directory, spam_directory = write_sample_directories(directory)
    result = run_filterd("train", "--state", directory / "state", "--ham", ham_directory, "--spam", spam_directory)
    return directory, result.stdout


def classify_paths(state, *paths, stdin=b""):
    lines = run_filterd("classify", "--json", "--state", state, *paths, stdin=stdin).stdout.splitlines()
    return [json.loads(line) for line in lines]


def test_a_trained_model_sorts_new_mail(site, tmp_path):
    new_ham, new_spam = write_sample_directories(tmp_path, 20, 20, first=500)
    results = classify_paths(site[0] / "state", new_ham, new_spam)
    assert [result["action"] for result in results] == ["deliver"] * 20 + ["tag"] * 20
    for result in results:
        assert (result["score"] >= 5) == (result["action"] == "tag")
        assert result["score"] >= 0
        assert (result["probability"] > 0.5) == (result["confidence"] > 0)
        assert f"Model {result['model']} is active" in site[1]


def test_train_says_what_little_ham_can_prove(site):
    assert "good mail tagged   0.00%  (0 of 60; 95% sure: 0.00% to 6.02%)" in site[1]
    assert "support a false-positive rate of at most 6.02%" in site[1]
    assert "It only tags" in site[1]


def test_state_files_are_private(site):
    state = site[0] / "state"
    assert all(not stat.S_IMODE(path.stat().st_mode) & 0o077 for path in (state, *state.rglob("*")))


def test_enough_ham_lets_the_model_quarantine(trained_state):
    assert classify_paths(trained_state, "-", stdin=build_spam(5))[0]["action"] == "quarantine"


def test_the_same_mail_gives_the_same_model_however_it_is_stored(site, tmp_path):
    stamp = b"X-Spam-Flag: %s\nStatus: RO\nReceived: from localhost (localhost [127.0.0.1]) by mx\n"
    maildir, mbox = mailbox.Maildir(tmp_path / "Maildir"), mailbox.mbox(tmp_path / "spam.mbox")
    for number in range(60):
        maildir.add(stamp % b"NO" + build_ham(number).replace(b"\r\n", b"\n"))
        mbox.add(stamp % b"YES" + build_spam(number).replace(b"\r\n", b"\n").replace(b"Subject: ", b"Subject: [SPAM] "))
    mbox.add(build_spam(3))
    mbox.close()
    maildir.add_folder("Junk").add(build_spam(900))
    result = run_filterd("train", "--state", tmp_path / "state", "--ham", tmp_path / "Maildir", "--spam", mbox._path)
    assert result.stdout.splitlines()[-1] == site[1].splitlines()[-1]
    assert "1 duplicates dropped" in result.stdout
    assert ".Junk" in result.stderr


def test_a_message_under_both_labels_is_named_and_left_out(tmp_path):
    ham_directory, spam_directory = write_sample_directories(tmp_path, 12, 12)
    (ham_directory / "twice.eml").write_bytes(build_spam(0))
    result = run_filterd("train", "--state", tmp_path / "state", "--ham", ham_directory, "--spam", spam_directory)
    assert "twice.eml (ham)" in result.stderr
    assert "Read 11 spam and 12 ham" in result.stdout


@pytest.mark.parametrize(
    ("arguments", "advice"),
    [
        ("", "train once with --spam PATH --ham PATH"),
        ("--spam spam", "give --ham PATH"),
        ("--spam spam --ham nowhere", "nowhere does not exist"),
        ("--spam spam --ham empty", "holds no messages"),
        ("--spam spam --ham ham", "found 3 distinct ham messages, and training needs at least 10"),
        ("--spam spam --ham ham --fp-budget 0.1", "such as 0.1%"),
    ],
)
def test_mistakes_get_advice_and_leave_no_model(tmp_path, monkeypatch, arguments, advice):
    write_sample_directories(tmp_path, 3, 12)
    (tmp_path / "empty").mkdir()
    monkeypatch.chdir(tmp_path)
    result = run_filterd("train", "--state", "state", *arguments.split(), check=False)
    assert result.returncode != 0
    assert advice in result.stderr
    assert not list(tmp_path.rglob("*.model"))


def test_classify_needs_no_training_and_changes_nothing(tmp_path):
    (result,) = classify_paths(tmp_path / "state", "-", stdin=build_message(GTUBE))
    assert (result["action"], result["score"]) == ("tag", 1000)
    assert result["model"].startswith("starter-")
    assert not list(tmp_path.rglob("*.*"))


def test_a_file_name_that_is_not_utf8_stays_text(tmp_path):
    (tmp_path / "caf\udce9\x1b[2J.eml").write_bytes(build_ham())
    assert classify_paths(tmp_path / "state", tmp_path)[0]["path"].endswith("caf\ufffd\x1b[2J.eml")
    assert "\x1b" not in run_filterd("classify", "--state", tmp_path / "state", tmp_path).stdout
