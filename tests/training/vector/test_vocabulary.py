import numpy as np
import pytest

from filterd.common.errors import FilterdError
from filterd.features.vectorizer import count_words, is_word
from filterd.mail.message import parse_message
from filterd.training.algorithms import TrainingOptions, create_learner
from filterd.training.examples import LabelledMessage, read_examples
from filterd.training.vector.vocabulary import Corpus, Counts
from testkit.mixed_mail import build_labelled_messages, train_model
from testkit.samples import build_message


def select_words(texts, labels, training, count, differential):
    counts = [Counts.from_message(parse_message(b"\n" + text.encode()), {}) for text in texts]
    return Corpus(counts, np.array(labels, bool)).build_vectors(np.array(training, bool), count, differential).words


def test_words_are_read_as_the_paper_reads_them():
    counts = count_words(
        parse_message(build_message("Via<!Qj>gr@ and VIÁGRA, cheap,cheap", "text/html; charset=utf-8"))
    )
    assert (counts[b"viagra"], counts[b"cheap"]) == (2, 2)
    assert [is_word(run.encode()) for run in ("ab", "a", "я", "да", "€€", "x" * 99)] == [1, 0, 0, 1, 0, 0]


def test_header_words_are_kept_apart_and_verdict_headers_are_not_read():
    counts = count_words(parse_message(build_message("blaster", x_mailer="Blaster", x_spam_status="Yes, guilty")))
    assert (counts[b"blaster"], counts[b"BLASTER"], counts[b"GUILTY"]) == (1, 1, 0)


def test_selection_by_frequency_and_by_differential_frequency():
    texts = ["the pills a", "the pills a", "the agenda a", "the notes a"]
    assert select_words(texts, [1, 1, 0, 0], [1] * 4, 1, differential=False) == ["the"]
    assert select_words(texts, [1, 1, 0, 0], [1] * 4, 9, differential=True) == ["pills", "agenda", "notes"]


def test_differential_frequency_is_independent_of_class_size():
    texts = ["the pills", *["the"] * 9]
    assert select_words(texts, [1] + [0] * 9, [1] * 10, 9, differential=True) == ["pills"]


@pytest.mark.parametrize("differential", [False, True])
def test_word_selection_ignores_held_out_mail(differential):
    texts = ["pills", "agenda", "secret", "secret"]
    assert set(select_words(texts, [1, 0, 1, 1], [1, 1, 0, 0], 9, differential)) == {"pills", "agenda"}


@pytest.mark.parametrize(
    ("flags", "indicators", "words"), [({"words_only": True, "words": 7}, 0, 7), ({"words": 0}, 1, 0)]
)
def test_variants_of_the_vector(flags, indicators, words):
    learner = create_learner("svm", TrainingOptions(**flags))
    settings = learner.fit(read_examples(build_labelled_messages(20), learner.extract_row).examples).parameters.settings
    assert (bool(settings["indicators"]), len(settings["words"])) == (indicators, words)


def test_mail_without_words_gets_a_clear_error():
    mail = [LabelledMessage(str(number), b"\n" + b"." * (number + 1), number % 2 == 0) for number in range(30)]
    with pytest.raises(FilterdError, match="no words to learn from"):
        train_model("svm", mail, words_only=True)
