"""A trained model corrects the starter, and keeps what the starter knows."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from filterd.model import active
from filterd.model.active import load_starter_model
from filterd.model.file_format import deserialize_model
from filterd.model.scan import SPAM_SCORE, scan_message
from filterd.model.scorers.fallback import Fallback, Novelty
from filterd.model.scorers.signals import SIGNAL_WEIGHTS
from filterd.training.examples import LabelledMessage
from testkit.mixed_mail import build_labelled_messages, parse_sample, train_model
from testkit.samples import build_ham, build_message, build_spam

HAM_TEXT = " ".join(build_ham(number).partition(b"\r\n\r\n")[2].decode() for number in range(600, 630))
# In the words and with the headers of the site's ham.
PHISHING = build_ham(700, from_="PayPal <agenda@example.org>") + b"Your account is locked: verify your account at "
PHISHING += b"https://pay.pages.dev/"


def build_flagged_ham(number):
    return build_ham(number, from_="Netflix <tv@example.org>", reply_to="club@gmail.com") + b"http://203.0.113.9/tv"


def train_samples(extra_ham=()):
    mail = [LabelledMessage(f"ham {n}", raw, False) for n, raw in enumerate([*map(build_ham, range(100)), *extra_ham])]
    return train_model("stack", mail + [LabelledMessage(f"spam {n}", build_spam(n), True) for n in range(100)])


@pytest.fixture(scope="module")
def model():
    return train_samples()


def test_phishing_is_tagged_without_training_examples(model):
    assert SPAM_SCORE <= scan_message(PHISHING, model).score < SPAM_SCORE + 4.5


def test_training_overrules_the_starter_on_the_sites_own_ham():
    raw = build_flagged_ham(900)
    assert scan_message(raw, load_starter_model()).score >= SPAM_SCORE
    assert scan_message(raw, train_samples(map(build_flagged_ham, range(200, 215)))).score < SPAM_SCORE


@pytest.mark.parametrize("text", ["Добрый день! Занятие переносится на четверг.", "来週の資料をお送りします。"])
def test_unseen_script_is_delivered(model, text):
    assert scan_message(build_message(text * 5, subject=text, from_="a@school.example"), model).score < SPAM_SCORE


def test_stored_model_does_not_read_the_bundled_starter(trained_state, monkeypatch):
    monkeypatch.delattr(active, "read_starter_file")
    stored_model = deserialize_model(next((trained_state / "models").glob("*.model")).read_bytes(), "stored")
    assert scan_message(PHISHING, stored_model).score >= SPAM_SCORE


def build_padded_spam(number, suffix=""):
    body = build_spam(number).partition(b"\r\n\r\n")[2].decode()
    return build_message(f"{HAM_TEXT} {body * 2} {suffix}", from_="deal@example.net", subject="bonus offer")


@pytest.mark.parametrize("suffix", ["", HAM_TEXT], ids=["in front", "on both sides"])
def test_spam_is_tagged_behind_visible_padding(model, suffix):
    assert len(HAM_TEXT) > 13_000
    assert all(scan_message(build_padded_spam(n, suffix), model).score >= SPAM_SCORE for n in range(500, 510))
    assert scan_message(build_ham(500) + HAM_TEXT.encode(), model).score < SPAM_SCORE


@pytest.mark.parametrize("raw", [PHISHING, build_ham(500), build_spam(500), build_padded_spam(500), b""], ids=range(5))
def test_contributions_add_up_to_the_confidence(model, raw):
    total = sum(item.value for item in model.scorer.compute_contributions(*parse_sample(raw)))
    assert total == pytest.approx(model.scorer.score_message(*parse_sample(raw)).confidence, abs=1e-3)


@pytest.mark.parametrize("algorithm", ["stack", "svm"])
def test_signals_count_without_training_examples(algorithm):
    scorer = train_model(algorithm, build_labelled_messages(30)).scorer
    message, indicators = parse_sample(build_ham(500))
    changed = scorer.score_message(message, indicators | {"KNOWN_CORRESPONDENT": 1}).confidence
    change = changed - scorer.score_message(message, indicators).confidence
    assert change == pytest.approx(SIGNAL_WEIGHTS["KNOWN_CORRESPONDENT"], abs=0.01)


margins = st.floats(-30, 30)


@given(margins, margins, st.floats(0, 1))
def test_combined_margin_lies_between_the_two_models(margin, starter_margin, novelty):
    fallback = Fallback(max_squared_idf=1, familiar=Novelty(0, 0), unfamiliar=Novelty(1, 1), max_ham_starter_margin=0)
    combined = fallback.combine_margins(margin, starter_margin, Novelty(novelty, novelty))
    assert min(margin, starter_margin) <= combined <= max(margin, starter_margin)
    assert combined >= 0 or starter_margin < 0
