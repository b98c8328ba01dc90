import json

import pytest

from filterd import cli
from testkit.samples import build_ham, build_spam


@pytest.fixture
def run_command(tmp_path, capsys):
    def run(*arguments, status=0):
        assert cli.main([*map(str, arguments), "--state", str(tmp_path / "state")]) == status
        output = capsys.readouterr()
        return output.out + output.err

    for name, raw in {
        "spam": build_spam(1, subject="Hi \x1b[2J"),
        "ham": build_ham(1),
        "similar": build_spam(2),
    }.items():
        (tmp_path / name).write_bytes(raw)
    run("learn", "--spam", tmp_path / "spam")
    run("learn", "--ham", tmp_path / "ham", "--user", "Ann+x@example.org")
    return run


def test_reports_are_listed_and_filtered(run_command):
    reports = [json.loads(line) for line in run_command("reports", "list", "--json").splitlines()]
    assert [(report["user"], report["label"]) for report in reports] == [("ann@example.org", "ham"), (None, "spam")]
    table = run_command("reports", "list", "--user", "administrator")
    assert (reports[1]["identity"] in table, "ann@" in table, "\x1b" in table) == (True, False, False)
    assert run_command("reports", "list", "--label", "spam", "--user", "ann@example.org") == "No report matches.\n"


def test_classify_sees_a_report_and_its_withdrawal_at_once(run_command, tmp_path):
    def get_confidence():
        return json.loads(run_command("classify", "--json", tmp_path / "similar"))["confidence"]

    taught = get_confidence()
    assert json.loads(run_command("reports", "status", "--json"))["report_examples"] == 1
    assert run_command("reports", "forget", "--user", "ann@example.org") == "1 forgotten\n"
    assert get_confidence() == taught
    identity = json.loads(run_command("reports", "list", "--json"))["identity"]
    assert run_command("reports", "forget", identity) == "1 forgotten\n"
    assert get_confidence() < taught


@pytest.mark.parametrize("arguments", [(), ("--user", ""), ("--user", "bob"), ("0123",)])
def test_forgetting_needs_a_match(run_command, arguments):
    run_command("reports", "forget", *arguments, status=1)
    assert len(run_command("reports", "list", "--json").splitlines()) == 2
