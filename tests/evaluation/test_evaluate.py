import json
import os
import random
from html.parser import HTMLParser

import pytest

from filterd.cli import main
from testkit.mixed_mail import build_mixed_message, format_day
from testkit.programs import ROOT, run_filterd
from testkit.samples import HAM_WORDS, SPAM_WORDS, build_ham, build_message, build_spam, write_sample_directories

HOSTILE = "<script>alert(1)</script> \x1b[2J \u202e"


@pytest.fixture
def evaluate(tmp_path, capsys):
    def run(*arguments, status=0):
        try:
            assert main(["evaluate", "--state", str(tmp_path / "state"), *map(str, arguments)]) == status
        except SystemExit as stop:
            assert stop.code == status
        output = capsys.readouterr()
        return output.err if status else json.loads(output.out) if "--json" in arguments else output.out

    return run


def write_directories(tmp_path, **mail):
    for label, messages in mail.items():
        (tmp_path / label).mkdir()
        for number, raw in enumerate(messages):
            (tmp_path / label / str(number)).write_bytes(raw)
    return "--ham", tmp_path / "ham", "--spam", tmp_path / "spam"


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.attributes, self.text = [], set(), ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.attributes |= {name for name, _ in attributes}

    def handle_data(self, data):
        self.text += data


def test_cross_validation_finds_misfiled_mail_and_keeps_its_text_harmless(tmp_path, evaluate):
    good, bad = write_sample_directories(tmp_path)
    misfiled = good / os.fsdecode(b"<i>\xff")
    misfiled.write_bytes(build_spam(500, subject=HOSTILE))
    (good / "copy").write_bytes(build_ham(1))
    (good / "both").write_bytes(build_spam(1))
    arguments = "--ham", good, "--spam", bad, "--algorithm", "svm,bayes", "--rules", ROOT / "deploy/rules/example.yaml"
    report = evaluate(*arguments, "--json", "--html", tmp_path / "report.html")

    conflict = {"spam": str(bad / "00001.eml"), "ham": str(good / "both")}
    assert report["mail"] == {"ham": 61, "spam": 59, "duplicates": 1, "empty": 0, "conflicts": [conflict]}
    result = report["cross_validation"]
    assert (result["folds"], list(result["algorithms"])) == (10, ["svm", "bayes"])
    assert result["algorithms"]["svm"]["at_even_odds"]["fpr"]["value"] == 1 / 61
    assert [suspect["path"] for suspect in result["likely_mislabelled"]] == [str(misfiled)]
    assert report["rules"]["DRUG_NAMES"]["spam"] > 30 > 1 >= report["rules"]["DRUG_NAMES"]["ham"]

    page, table = Page((tmp_path / "report.html").read_text()), evaluate(*arguments)
    assert "svg" in page.tags
    assert not {"script", "i", "link", "img"} & set(page.tags)
    assert not {"src", "href"} & page.attributes
    for text in (page.text, table):
        assert "<script>alert(1)</script>" in text
        assert "1.64 [0.29, 8.72]" in text
        assert "missed at 0.25% FPR" in text
        assert not {"\x1b", "\u202e"} & set(text)
    assert not (tmp_path / "state" / "models").exists()


def test_nothing_is_learnt_from_the_tested_fold(tmp_path, evaluate):
    """Choosing 100 of 3,000 random words on all the mail would seem to separate these classes well."""
    chance = random.Random(0)
    words = ["".join(chance.choices("bcdfghklmnprst", k=7)) for _ in range(3000)]
    noise = [build_message(" ".join(chance.sample(words, 150))) for _ in range(160)]
    mail = write_directories(tmp_path, ham=noise[:80], spam=noise[80:])
    report = evaluate(*mail, "--algorithm", "bayes", "--algorithm", "stack", "--words", 100, "--folds", 3, "--json")
    for figures in report["cross_validation"]["algorithms"].values():
        assert 0.35 < figures["ranking"]["one_minus_auc"]["value"] < 0.65


def test_time_indexed_sets_follow_received_dates_and_show_drift(tmp_path, evaluate):
    def drifting(number):
        """A campaign's words last for two sets, and the forged Date runs backwards."""
        chance, period = random.Random(number), number // 60
        words = chance.choices(SPAM_WORDS[3 * period : 3 * period + 6], k=8) + chance.choices(HAM_WORDS, k=20)
        return build_message(" ".join(words), received=f"by mx; {format_day(number)}", date=format_day(-number))

    steady = [
        build_message(" ".join(random.Random(-n).choices(HAM_WORDS, k=20)), date=format_day(4 * n)) for n in range(105)
    ]
    mail = write_directories(tmp_path, ham=steady, spam=map(drifting, range(420)))
    arguments = *mail, "--sets", 7, "--algorithm", "svm", "--words-only"
    report = evaluate(*arguments, "--json", "--html", tmp_path / "report.html")

    assert "cross_validation" not in report
    sets, lookaheads = report["time_indexed"]["sets"], report["time_indexed"]["algorithms"]["svm"]
    assert [(each["ham"]["count"], each["spam"]["count"]) for each in sets] == [(15, 60)] * 7
    assert [each["spam"]["first"] - sets[0]["spam"]["first"] for each in sets] == [n * 60 * 86400 for n in range(7)]
    assert [(each["k"], each["pairs"]) for each in lookaheads] == [(1, 6), (2, 5), (3, 4), (4, 3), (5, 2)]
    assert lookaheads[0]["median"][0] > 0.8 > 0.4 > lookaheads[2]["median"][0]
    for each in lookaheads:
        assert all(
            a + 1e-9 >= b >= c - 1e-9
            for a, b, c in zip(each["median"], each["pessimistic"], each["minimum"], strict=True)
        )
    assert Page((tmp_path / "report.html").read_text()).tags.count("svg") == 15
    assert "tested on set i+5" in evaluate(*arguments)


def test_the_preview_agrees_with_classify(tmp_path, evaluate, trained_state):
    mail = write_directories(
        tmp_path,
        ham=[*map(build_ham, range(9)), build_spam(99)],
        spam=[build_spam(1), *(build_mixed_message(n, True) for n in range(9))],
    )
    preview = evaluate(*mail, "--active", "--json", "--state", trained_state)["preview"]
    for label in ("ham", "spam"):
        lines = run_filterd("classify", "--state", trained_state, "--json", tmp_path / label).stdout.splitlines()
        actions = [json.loads(line)["action"] for line in lines]
        assert preview["actions"][label] == {action: actions.count(action) for action in preview["actions"][label]}
    assert preview["at_threshold"]["false_positives"] == 1
    assert preview["notable"][0]["path"] == str(tmp_path / "ham" / "9")
    assert "optimistic" in evaluate("--ham", tmp_path / "ham", "--model", preview["model"], "--state", trained_state)


def test_an_unlabelled_folder_is_previewed_with_the_starter_model(tmp_path, evaluate):
    good, _ = write_sample_directories(tmp_path, 3, 0)
    preview = evaluate(good, "--json")["preview"]
    assert preview["model"].startswith("starter")
    assert (preview["actions"]["unlabelled"]["deliver"], preview["at_threshold"]) == (3, None)
    assert "unlabelled" in evaluate(good)


def test_standard_input_serves_every_protocol(tmp_path):
    good, _ = write_sample_directories(tmp_path, 20, 0)
    mbox = b"".join(b"From a Mon Jan  6 10:00:00 2025\n" + build_spam(number) + b"\n" for number in range(20))
    arguments = "--ham", good, "--spam", "-", "--algorithm", "svm", "--folds", 2, "--active", "--json"
    report = json.loads(run_filterd("evaluate", "--state", tmp_path / "state", *arguments, stdin=mbox).stdout)
    assert report["mail"]["spam"] == sum(report["preview"]["actions"]["spam"].values()) == 20


@pytest.mark.parametrize(
    ("arguments", "status", "problem"),
    [
        ("--ham ham", 1, "give both --spam PATH and --ham PATH"),
        ("--ham ham --spam spam", 1, "found 11 distinct spam messages, and 10 folds need at least 12"),
        ("--ham ham --spam spam --time-indexed", 1, "6 sets need at least 60"),
        ("--ham ham --spam absent", 1, "absent does not exist"),
        ("spam --spam spam --ham ham", 1, "spam has no label"),
        ("--ham - --spam -", 1, "only once"),
        ("--ham ham --spam spam --html absent/report.html", 1, "cannot write"),
        ("--ham ham --spam spam --trees 5", 1, "--trees needs --algorithm forest"),
        ("--ham ham --model absent", 1, "names no model"),
        ("--active", 1, "give the mail to preview"),
        ("--algorithm svm,tree", 2, "expected all, or some of"),
        ("--folds 1", 2, "from 2 to 100"),
        ("--fp-budget 0.1", 2, "such as 0.1%"),
    ],
)
def test_bad_input_gets_a_clear_error(tmp_path, monkeypatch, evaluate, arguments, status, problem):
    write_sample_directories(tmp_path, 20, 11)
    monkeypatch.chdir(tmp_path)
    assert problem in evaluate(*arguments.split(), status=status)
