"""Synthetic mail whose classes overlap, so that learners have mistakes to make and support vectors to keep."""

import random
from datetime import UTC, datetime, timedelta
from email.utils import format_datetime

from filterd.features.indicators import extract_indicators
from filterd.mail.message import parse_message
from filterd.model.file_format import deserialize_model, serialize_model
from filterd.signals.attachments.reader import read_attachments
from filterd.training.algorithms import TrainingOptions, create_learner
from filterd.training.build import build_model
from filterd.training.examples import LabelledMessage, read_examples
from testkit.samples import COMMON_WORDS, HAM_WORDS, SPAM_WORDS, build_message


def format_day(number):
    return format_datetime(datetime(2025, 1, 1, tzinfo=UTC) + timedelta(days=number))


def build_mixed_message(number, is_spam, lean=0.72, extra="", **headers):
    """`lean` is the fraction of discriminative words that come from the message's own class."""
    generator = random.Random(f"{number} {is_spam}")
    own, other = (SPAM_WORDS, HAM_WORDS) if is_spam else (HAM_WORDS, SPAM_WORDS)
    words = [generator.choice(own if generator.random() < lean else other) for _ in range(generator.randrange(8, 40))]
    words += generator.choices(COMMON_WORDS, k=20)
    body = " ".join(words) + "!" * generator.randrange(6 if is_spam and lean > 0.5 else 3) + extra
    return build_message(body, **{"date": format_day(number), "subject": words[0]} | headers)


def build_labelled_messages(count, first=0, **options):
    return [
        LabelledMessage(f"{number} {is_spam}", build_mixed_message(number, is_spam, **options), is_spam)
        for number in range(first, first + count)
        for is_spam in (False, True)
    ]


def train_model(algorithm, mail, **flags):
    """The model as the daemon would load it."""
    learner = create_learner(algorithm, TrainingOptions(**flags))
    metadata, fit = build_model(read_examples(mail, learner.extract_row).examples, learner, algorithm, 0.01)
    return deserialize_model(serialize_model(metadata, fit.parameters), algorithm)


def parse_sample(raw):
    """The arguments of a scorer."""
    message = read_attachments(parse_message(raw))
    return message, extract_indicators(message)
