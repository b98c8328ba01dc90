import json
import shutil
from compression import zstd
from contextlib import closing

import pytest
from msgspec.structs import replace

from filterd import cli
from filterd.common.envelope import Envelope, Recipient
from filterd.config.settings import Settings
from filterd.features.indicators import extract_indicators
from filterd.mail.message import parse_message
from filterd.model import registry
from filterd.model.active import load_active_model
from filterd.model.scan import scan_message, score_message
from filterd.store import open_model_repository, open_store, transfer
from filterd.training import feedback, retention
from testkit.samples import GTUBE, build_ham, build_message, build_spam, write_sample_directories
from testkit.stored_mail import build_scan_record, submit_report


class Site:
    def __init__(self, directory, capsys):
        self.settings, self._capsys = Settings(state=directory / "state"), capsys
        self.directory = directory
        self.ham, self.spam = directory / "ham", directory / "spam"

    def run(self, *arguments, status=0):
        assert cli.main([*map(str, arguments), "--state", str(self.settings.state)]) == status
        return "".join(self._capsys.readouterr())

    @property
    def model(self):
        return load_active_model(open_model_repository(self.settings))

    def store(self):
        return closing(open_store(self.settings))

    def verdict(self, raw, action, confidence, by_model=True):
        scanned = scan_message(raw, self.model)
        scanned.confidence = confidence
        return build_scan_record(scanned, action, by_model=by_model)


@pytest.fixture(scope="module")
def site_template(tmp_path_factory):
    directory = tmp_path_factory.mktemp("retraining") / "site"
    ham, spam = write_sample_directories(directory, 40, 40)
    assert cli.main(["train", f"--state={directory}/state", f"--ham={ham}", f"--spam={spam}", "--fp-budget=0.5%"]) == 0
    return directory.rename(directory.with_name("template"))


@pytest.fixture
def site(site_template, capsys):
    """A fresh copy of the template, at the path that its model remembers."""
    directory = site_template.copy(site_template.with_name("site"), preserve_metadata=True)
    yield Site(directory, capsys)
    shutil.rmtree(directory)


def test_retraining_reads_the_same_paths_again(site):
    first = site.model.id
    site.run("train")
    assert site.model.id == first
    write_sample_directories(site.directory, 5, 7, first=40)
    site.run("train")
    training = site.model.metadata.training
    assert (training.ham, training.spam, training.budget) == (45, 47, 0.005)


def test_a_missing_directory_stops_retraining(site):
    site.spam.rename(site.directory / "elsewhere")
    assert f"{site.spam}, which is gone" in site.run("train", status=1)


def test_reports_override_directories_and_held_spam_is_added(site):
    with site.store() as store:
        submit_report(store, build_spam(0), "ham", None)
        envelope = Envelope(b"", recipients=[Recipient(b"user@example.com")])
        store.quarantine.hold_message(site.verdict(build_spam(99), "quarantine", 12), envelope, build_spam(99))
    site.run("train")
    training = next(iter(registry.list_metadata(open_model_repository(site.settings)).values())).training
    assert (training.ham, training.spam, training.held_out_spam) == (41, 40, 39)


def test_its_own_labels_stay_untrusted_after_the_history_is_gone(site):
    write_sample_directories(site.directory, 2, 2, first=40)
    cases = [
        (build_spam(40), "tag", 9),
        (build_spam(41), "deliver", 0),
        (build_ham(40), "deliver", 2),
        (build_ham(41), "deliver", -9),
    ]
    with site.store() as store:
        store.history.write_verdicts([site.verdict(*case) for case in cases])
    site.run("train")
    first = site.model
    # Trusted are the spam that a person moved to Junk, and the good mail that was never in doubt.
    assert (first.metadata.training.held_out_spam, first.metadata.training.held_out_ham) == (41, 41)
    for path in site.settings.state.glob("store.*"):
        path.unlink()
    site.run("train")
    assert site.model.id == first.id


def test_the_total_weight_of_a_user_is_bounded(site):
    with site.store() as store:
        for number in range(80):
            submit_report(store, build_ham(100 + number), "spam", "keen@example.com")
        submit_report(store, build_spam(200), "spam", "calm@example.com")
        *frequent, occasional = feedback.read_reported_messages(store)
    assert sum(item.weight for item in frequent) == pytest.approx(feedback.MAX_WEIGHT_PER_USER)
    assert occasional.weight == feedback.USER_WEIGHT
    assert not any(item.trusted for item in (*frequent, occasional))


def test_a_clearly_worse_candidate_is_kept_but_not_activated(site):
    first = site.model.id
    write_sample_directories(site.directory, 30, 30, first=40)
    output = site.run("train", "--algorithm", "svm", "--words", "1", "--words-only", "--word-selection", "frequency")
    assert "It was not activated: of 30 recent good messages and 30 spam" in output
    assert site.model.id == first
    (candidate,) = (
        metadata
        for metadata in map(json.loads, site.run("model", "list", "--json").splitlines())
        if metadata["objection"]
    )
    site.run("model", "activate", candidate["id"][:8].upper())
    assert site.model.id == candidate["id"]
    assert first in site.run("model", "rollback")
    assert f"Ham: {site.ham}" in site.run("model", "show")


WEAK_OPTIONS = ("--algorithm", "svm", "--words", "1", "--words-only", "--word-selection", "frequency")


@pytest.mark.parametrize(("options", "is_activated"), [((), True), (WEAK_OPTIONS, False)])
def test_a_model_from_other_directories_is_compared_too(site, options, is_activated):
    first = site.model.id
    ham_directory, spam_directory = write_sample_directories(site.directory / "other", 30, 30, first=40)
    site.run("train", "--ham", ham_directory, "--spam", spam_directory, "--fp-budget", "0.5%", *options)
    assert (site.model.id != first) == is_activated


def test_a_worse_candidate_is_rejected_without_unseen_mail(site):
    first = site.model.id
    assert "It was not activated: on held-out mail" in site.run("train", *WEAK_OPTIONS)
    assert site.model.id == first


def test_swapped_directories_are_rejected(site):
    assert "are not swapped" in site.run("train", "--ham", site.spam, "--spam", site.ham)


def test_a_candidate_that_fails_on_the_previous_directories_is_rejected(site):
    ham_directory, spam_directory = site.directory / "other-ham", site.directory / "other-spam"
    ham_directory.mkdir()
    spam_directory.mkdir()
    for number in range(30):
        (ham_directory / str(number)).write_bytes(build_ham(100 + number))
        (spam_directory / str(number)).write_bytes(build_spam(100 + number, to="aa@example.com"))
    options = ("--algorithm", "svm", "--words", "1", "--words-only", "--fp-budget", "5%")
    assert "the mail that was used before" in site.run(
        "train", "--ham", ham_directory, "--spam", spam_directory, *options
    )


def expunge_messages(directory):
    for path in directory.iterdir():
        path.unlink()


@pytest.mark.parametrize("algorithm", ["stack", "svm"])
def test_expunged_spam_is_still_learnt(site, algorithm):
    def score_new_spam():
        model = site.model
        return [scan_message(build_spam(number), model).score for number in range(500, 520)]

    site.run("train", "--algorithm", algorithm)
    expected_scores = score_new_spam()
    assert min(expected_scores) >= 5
    expunge_messages(site.spam)
    output = site.run("train")
    assert "Read 40 spam and 40 ham (40 expunged since an earlier training)" in output
    assert "is active" in output
    assert score_new_spam() == pytest.approx(expected_scores, abs=0.6)
    assert all(scan_message(build_ham(number), site.model).score < 5 for number in range(500, 520))


def test_expunged_spam_survives_a_backup(site):
    transfer.back_up_store(site.settings, site.directory / "backup")
    shutil.rmtree(site.settings.state)
    transfer.restore_store(site.settings, site.directory / "backup", replace=False)
    expunge_messages(site.spam)
    assert "Read 40 spam" in site.run("train")


def test_spam_that_was_moved_to_ham_is_no_longer_retained(site):
    (site.spam / "00000.eml").rename(site.ham / "rescued.eml")
    assert "Read 39 spam and 41 ham." in site.run("train")
    (site.ham / "rescued.eml").unlink()
    assert "Read 39 spam and 40 ham." in site.run("train")


def test_retention_is_bounded_and_can_be_discarded(site, monkeypatch):
    monkeypatch.setattr(retention, "MAX_RETAINED_EXAMPLES", 30)
    site.run("train")
    expunge_messages(site.spam)
    assert "Read 30 spam" in site.run("train")
    assert "found 0 distinct spam" in site.run("train", "--forget-expunged", status=1)


def test_retained_features_have_no_text(site):
    with site.store() as store, store.database.begin_read() as connection:
        stored = connection.exec_driver_sql("SELECT features FROM training_examples").scalars().all()
    assert len(stored) == 40
    assert not any(word.encode() in zstd.decompress(features) for features in stored for word in ("casino", "example"))


def test_gtube_mail_is_never_learnt(site):
    (site.spam / "body").write_bytes(build_message(GTUBE))
    (site.spam / "header").write_bytes(build_ham(100, x_note=GTUBE))
    with site.store() as store:
        held = build_ham(101, x_note=GTUBE)
        envelope = Envelope(b"", recipients=[Recipient(b"user@example.com")])
        store.quarantine.hold_message(site.verdict(held, "quarantine", 1000), envelope, held)
    assert "Read 40 spam and 40 ham (3 left out" in site.run("train")


def test_mail_that_a_list_forced_is_never_learnt(site):
    for number, directory in ((100, site.spam), (101, site.ham), (102, site.ham)):
        (directory / str(number)).write_bytes(build_ham(number))
    with site.store() as store:
        # The last one was blocked, and its recipient moved it to the inbox.
        cases = ((100, "tag"), (101, "deliver"), (102, "tag"))
        store.history.write_verdicts(
            [site.verdict(build_ham(number), action, -5, by_model=False) for number, action in cases]
        )
        envelope = Envelope(b"", recipients=[Recipient(b"user@example.com")])
        store.quarantine.hold_message(
            site.verdict(build_ham(103), "quarantine", -5, by_model=False), envelope, build_ham(103)
        )
    assert "Read 40 spam and 41 ham (3 left out" in site.run("train")
    for path in site.settings.state.glob("store.*"):
        path.unlink()
    assert "Read 40 spam and 41 ham (2 left out" in site.run("train")


@pytest.mark.parametrize(("confidence", "expected"), [(-5, "41 ham."), (9, "40 ham (1 left out")])
def test_allowed_mail_is_learnt_only_if_the_model_would_have_delivered_it(site, confidence, expected):
    (site.ham / "allowed").write_bytes(build_ham(100))
    with site.store() as store:
        verdict = site.verdict(build_ham(100), "deliver", confidence, by_model=False)
        store.history.write_verdicts([replace(verdict, tests=("ALLOWED",))])
    assert expected in site.run("train")


def test_a_report_that_three_users_agree_on_has_full_weight(site):
    with site.store() as store:
        for user, label in {"ann": "spam", "bob": "spam", "eve": "ham", "kim": "spam", "max": "spam"}.items():
            submit_report(store, build_spam(200), label, f"{user}@example.com")
        reported = {(each.is_spam, each.weight, each.trusted) for each in feedback.read_reported_messages(store)}
    assert reported == {(True, 1.0, True)}


def test_signals_are_learnt_as_they_were_at_delivery(site):
    def score_with_signal():
        message = parse_message(build_ham(500))
        return [
            score_message(message, extract_indicators(message) | signals, site.model).confidence
            for signals in ({}, {"IP_BLOCKLISTED": 1.0})
        ]

    site.run("train", "--algorithm", "bayes")
    unlisted, listed = score_with_signal()
    assert listed > unlisted + 1
    with site.store() as store:
        # At this site the list has only false positives.
        verdicts = [site.verdict(build_ham(number), "deliver", -5) for number in range(40)]
        store.history.write_verdicts([replace(verdict, signals={"IP_BLOCKLISTED": 1.0}) for verdict in verdicts])
    site.run("train")
    unlisted, listed = score_with_signal()
    assert listed <= unlisted


def test_training_replaces_a_damaged_active_model(site):
    model_id = site.model.id
    (site.settings.state / "models" / f"{model_id}.model").write_bytes(b"damaged")
    assert "model rollback" in site.run("classify", site.ham, status=1)
    assert "damaged" in site.run("model", "list")
    site.run("train", "--ham", site.ham, "--spam", site.spam, "--fp-budget", "0.5%")
    assert site.model.id == model_id
