import json

import pytest

from filterd import cli
from testkit.samples import build_ham, build_spam


@pytest.fixture
def run_replay(tmp_path, capsys):
    """The ham's words are labelled spam and the reverse, so that only learning can get them right."""
    for label, build in (("spam", build_ham), ("ham", build_spam)):
        (tmp_path / label).mkdir()
        for number in range(20):
            (tmp_path / label / f"{99 - number}.eml").write_bytes(build(number, from_=f"{label}@example.org"))

    def run(*arguments, status=0):
        paths = ("--spam", tmp_path / "spam", "--ham", tmp_path / "ham", "--state", tmp_path / "state")
        assert cli.main(["evaluate", *map(str, (*paths, *arguments))]) == status
        output = capsys.readouterr()
        return output.out + output.err

    return run


@pytest.mark.parametrize("feedback", ["errors", "all"])
def test_a_replay_scores_each_message_before_it_learns_from_it(run_replay, tmp_path, feedback):
    scores = tmp_path / "scores.tsv"
    replay = json.loads(run_replay("--replay", "--feedback", feedback, "--scores", scores, "--json"))["replay"]
    rows = [line.split("\t") for line in scores.read_text().splitlines()]
    assert [row[0] for row in rows if row[1] == "spam"] == [f"{tmp_path}/spam/{99 - n}.eml" for n in range(20)]
    is_missed = [action == "deliver" for _, label, _, action in rows if label == "spam"]
    assert is_missed[0]
    assert sum(is_missed) <= 3
    assert sum(period["false_negatives"] for period in replay["periods"]) == sum(is_missed)
    assert (replay["baseline_ranking"] is None) == (feedback == "errors")
    assert not (tmp_path / "state").exists()


def test_a_replay_plots_its_errors_over_time(run_replay, tmp_path):
    assert "#" in run_replay("--replay", "--html", tmp_path / "report.html").partition("up to message")[2]
    assert (tmp_path / "report.html").read_text().count("errors so far</text>") == 2


@pytest.mark.parametrize(
    "arguments", [("--feedback", "all"), ("--replay", "--folds", "3"), ("--replay", "--scores", "missing/scores.tsv")]
)
def test_conflicting_flags_are_refused(run_replay, arguments):
    assert run_replay(*arguments, status=1).startswith("filterd: --")
