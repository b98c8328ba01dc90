"""A model's metadata as text, for `train` and `model show`."""

from collections.abc import Iterator

from filterd.evaluation.metrics import estimate_proportion
from filterd.features import COMPATIBLE_FEATURE_VERSIONS
from filterd.model.file_format import ModelMetadata

_HIGH_MISS_RATE = 0.25
_REQUIRED_HAM_FACTOR = 4  # with no error among 4/r messages, the interval ends just under the rate r


def describe_model(metadata: ModelMetadata) -> Iterator[str]:
    training = metadata.training
    yield f"Model {metadata.id} ({metadata.algorithm}) learnt from {training.spam:,} spam and {training.ham:,} ham."
    if training.held_out_ham:
        yield f"Expected with a false-positive budget of {100 * training.budget:g}%, from held-out mail:"
        yield from _format_rate("good mail tagged", training.ham_tagged, training.held_out_ham)
        yield from _format_rate("spam missed", training.spam_missed, training.held_out_spam)
        if metadata.quarantine_threshold is not None:
            yield from _format_rate("spam quarantined", training.spam_held, training.held_out_spam)
    required_count = round(_REQUIRED_HAM_FACTOR / training.budget)
    if training.held_out_ham < required_count and (
        rate := estimate_proportion(training.ham_tagged, training.held_out_ham)
    ):
        yield (
            f"{training.held_out_ham:,} ham cannot prove the budget: they support a false-positive rate of at most "
            f"{rate.high:.2%}. Proof takes {required_count:,} or more."
        )
    if training.spam_missed > _HIGH_MISS_RATE * training.held_out_spam:
        yield "To catch more spam, train on more mail, or allow more false positives with --fp-budget."
    if metadata.quarantine_threshold is None:
        yield "It only tags: quarantine takes a model trained on at least 1,000 of your own ham."
    if metadata.feature_version not in COMPATIBLE_FEATURE_VERSIONS:
        yield "It was trained by a release with other features, so it only tags. Run `filterd train`."
    if metadata.rejection_reason:
        yield f"It was not activated: {metadata.rejection_reason}."


def _format_rate(name: str, count: int, total: int) -> Iterator[str]:
    if rate := estimate_proportion(count, total):
        yield f"  {name:17}{rate.value:7.2%}  ({count:,} of {total:,}; 95% sure: {rate.low:.2%} to {rate.high:.2%})"
