"""Fitting a model and choosing its thresholds."""

from collections.abc import Sequence

import numpy as np

from filterd.common.errors import FilterdError
from filterd.model.file_format import ModelMetadata, TrainingSummary
from filterd.training.examples import Example, get_labels
from filterd.training.learner import FitResult, Learner
from filterd.training.suspects import fit_without_suspects
from filterd.training.thresholds import Thresholds, choose_thresholds

MIN_EXAMPLES_PER_CLASS = 10


def build_model(
    examples: Sequence[Example], learner: Learner, algorithm: str, budget: float
) -> tuple[ModelMetadata, FitResult]:
    examples, fit = fit_examples(examples, learner)
    metadata = summarize_fit(examples, fit, algorithm, budget)
    return metadata, fit.apply_threshold(metadata.tag_threshold)


def fit_examples(examples: Sequence[Example], learner: Learner) -> tuple[list[Example], FitResult]:
    """Return the fit, and `examples` with the suspects among the ham marked."""
    spam_count = sum(example.is_spam for example in examples)
    ham_count = sum(example.trusted and not example.is_spam for example in examples)
    for label, count in (("spam", spam_count), ("ham", ham_count)):
        if count < MIN_EXAMPLES_PER_CLASS:
            raise FilterdError(
                f"found {count} distinct {label} messages, and training needs at least {MIN_EXAMPLES_PER_CLASS} "
                f"(a few hundred give a good model): add more mail with --{label} PATH"
            )
    return fit_without_suspects(examples, learner)


def summarize_fit(examples: Sequence[Example], fit: FitResult, algorithm: str, budget: float) -> ModelMetadata:
    labels, trusted = get_labels(examples), np.array([example.trusted for example in examples], np.bool_)
    tag, quarantine = compute_thresholds(examples, fit, budget)
    held_out = fit.apply_threshold(tag).held_out
    ham, spam = held_out[trusted & ~labels], held_out[trusted & labels]
    training = TrainingSummary(
        ham=int((~labels).sum()),
        spam=int(labels.sum()),
        budget=budget,
        held_out_ham=len(ham),
        held_out_spam=len(spam),
        ham_tagged=int((ham >= tag).sum()),
        spam_missed=int((spam < tag).sum()),
        spam_held=0 if quarantine is None else int((spam >= quarantine).sum()),
    )
    return ModelMetadata(algorithm=algorithm, tag_threshold=tag, quarantine_threshold=quarantine, training=training)


def compute_thresholds(examples: Sequence[Example], fit: FitResult, budget: float) -> Thresholds:
    labels, trusted = get_labels(examples), np.array([example.trusted for example in examples], np.bool_)
    confidences = fit.held_out
    return choose_thresholds(
        confidences[trusted & ~labels], confidences[trusted & labels], budget, confidences[~trusted]
    )
