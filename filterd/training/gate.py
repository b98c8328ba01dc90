"""The activation gate: whether a candidate model is clearly worse than the active one.

A model's verdicts on its own training mail say nothing. The candidate is therefore judged by its cross-validated
verdicts, and the active model by its verdicts on unseen mail and by its stored cross-validated rates for the rest.
"""

import math
from collections import deque
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from filterd.common.trust import TrustBoundary
from filterd.features.indicators import extract_indicators
from filterd.mail.message import parse_message
from filterd.model.file_format import Model, TrainingSummary
from filterd.model.scan import SPAM_SCORE, Scan, score_message
from filterd.signals.attachments.reader import read_attachments
from filterd.training.examples import Example, LabelledMessage, get_labels

_MAX_SAMPLE_PER_CLASS = 1000
_SEEN_SAMPLE_PER_CLASS = 100
_FALSE_POSITIVE_COST = 5  # a miss costs 1
_MIN_STANDARD_ERRORS = 2.0
_MIN_RATE_DIFFERENCE = 0.02  # a smaller one is the usual variation between two cross-validations
_USELESS_ERROR_RATE = 0.5

type Mask = NDArray[np.bool_]
type MailReader = Callable[[Collection[str]], Iterable[LabelledMessage]]


class _Difference(NamedTuple):
    """The candidate's error cost minus the active model's."""

    value: float
    variance: float

    @property
    def is_significant(self) -> bool:
        return self.value > _MIN_STANDARD_ERRORS * math.sqrt(self.variance)


@dataclass(frozen=True)
class Gate:
    active: Model
    candidate: Model
    trust: TrustBoundary

    def find_rejection_reason(
        self,
        examples: Sequence[Example],
        tagged: Mask,
        unseen: Mask,
        read_mail: MailReader,
        dropped_mail: Iterable[LabelledMessage],
    ) -> str:
        """Return why the candidate must not be activated, or "".

        `tagged` has the candidate's cross-validated verdicts on `examples` at the active model's false-positive budget.
        `unseen` marks those that the active model was not trained on. `read_mail` reads the named examples again.
        `dropped_mail` is the mail of the sources that only the active model was trained on.
        """
        labels, trusted = get_labels(examples), np.array([example.trusted for example in examples], np.bool_)
        scored, active_tagged = self._score_sample(examples, trusted & unseen, trusted & ~unseen, read_mail)
        errors, active_errors = tagged != labels, active_tagged != labels
        paired, seen = scored & unseen, trusted & ~unseen
        # Only the messages on which the models disagree carry information.
        costs = (np.where(labels, 1, _FALSE_POSITIVE_COST) * (errors.astype(int) - active_errors))[paired]
        if self.active.is_starter:
            # The starter cannot quarantine or adapt, so only a useless model stays behind it.
            is_worse = _get_miss_rate(self.candidate.metadata.training) > _USELESS_ERROR_RATE
            is_worse = is_worse and _Difference(costs.sum(), (costs**2).sum()).is_significant
            return self._describe_paired(labels[paired], tagged[paired], active_tagged[paired]) if is_worse else ""
        if _Difference(costs.sum(), (costs**2).sum()).is_significant:
            return self._describe_paired(labels[paired], tagged[paired], active_tagged[paired])

        relabelled = scored & seen
        if relabelled.any() and active_errors[relabelled].mean() > _USELESS_ERROR_RATE:
            return (
                f"model {self.active.id} was trained on the same mail and gives {active_errors[relabelled].mean():.0%} "
                "of it the opposite label; check that --spam and --ham are not swapped"
            )
        differences = []
        for is_spam in (False, True):
            of_class = labels == is_spam
            changes = errors[paired & of_class].astype(int) - active_errors[paired & of_class]
            differences.append(self._compare_rates(is_spam, errors[seen & of_class], changes))
        is_better = _Difference(-costs.sum(), (costs**2).sum()).is_significant
        if (_is_clearly_worse(*differences) and not is_better) or self._has_useless_threshold():
            training = self.candidate.metadata.training
            return self._describe_rates("held-out mail", _get_false_positive_rate(training), _get_miss_rate(training))
        # If the site's mail has changed and the candidate is better on it, the old mail no longer matters.
        return "" if is_better else self._check_dropped_mail(dropped_mail)

    def _score_sample(
        self, examples: Sequence[Example], unseen: Mask, seen: Mask, read_mail: MailReader
    ) -> tuple[Mask, Mask]:
        """Score the newest examples with the active model. Return which were scored, and which of them it tagged."""
        labels = get_labels(examples)
        indices = {
            examples[index].name: index
            for group, count in ((unseen, _MAX_SAMPLE_PER_CLASS), (seen, _SEEN_SAMPLE_PER_CLASS))
            for of_class in (labels, ~labels)
            for index in np.flatnonzero(group & of_class)[-count:].tolist()
        }
        scored, tagged = np.zeros((2, len(examples)), np.bool_)
        for item in read_mail(set(indices)):
            if (index := indices.pop(item.name, None)) is not None:
                result = self._scan_message(item.raw, self.active, examples[index].signals)
                scored[index] = result.message.identity == examples[index].identity
                tagged[index] = result.score >= SPAM_SCORE
        return scored, tagged

    def _scan_message(self, raw: bytes, model: Model, signals: Mapping[str, float] | None = None) -> Scan:
        """Give `model` the same inputs as the candidate had in training."""
        message = read_attachments(parse_message(raw, self.trust))
        return score_message(message, {**extract_indicators(message), **(signals or {})}, model)

    def _compare_rates(self, is_spam: bool, errors: Mask, paired_changes: NDArray[np.int_]) -> _Difference:
        """One class's difference in error rate.

        `errors` are the candidate's on mail that trained the active model, and are compared with its stored rate.
        `paired_changes` has 1 where only the candidate is wrong, and -1 where only the active model is.
        """
        training = self.active.metadata.training
        stored_errors = training.spam_missed if is_spam else training.ham_tagged
        stored_count = max(training.held_out_spam if is_spam else training.held_out_ham, 1)
        error_count, count = int(errors.sum()), len(errors)
        pooled_rate = (error_count + stored_errors) / (count + stored_count)
        value = error_count - count * stored_errors / stored_count + paired_changes.sum()
        variance = pooled_rate * (1 - pooled_rate) * count * (1 + count / stored_count) + (paired_changes**2).sum()
        total_count = max(count + len(paired_changes), 1)
        return _Difference(value / total_count, variance / total_count**2)

    def _has_useless_threshold(self) -> bool:
        """Whether a lower budget makes the candidate miss most spam, and at least twice the active model's share."""
        if self.candidate.metadata.training.budget >= self.active.metadata.training.budget:
            return False
        active_rate = _get_miss_rate(self.active.metadata.training)
        return _get_miss_rate(self.candidate.metadata.training) > max(_USELESS_ERROR_RATE, 2 * active_rate)

    def _check_dropped_mail(self, mail: Iterable[LabelledMessage]) -> str:
        """A model of a few narrow directories can do well on them and still fail on the rest of the site's mail."""
        ham, spam = samples = [deque[bytes](maxlen=_MAX_SAMPLE_PER_CLASS) for _ in range(2)]
        for item in mail:
            samples[item.is_spam].append(item.raw)
        ham_errors, spam_errors = (
            np.array([(self._scan_message(raw, self.candidate).score >= SPAM_SCORE) != is_spam for raw in raws], bool)
            for raws, is_spam in ((ham, False), (spam, True))
        )
        no_pairs = np.zeros(0, int)
        differences = self._compare_rates(False, ham_errors, no_pairs), self._compare_rates(True, spam_errors, no_pairs)
        if not _is_clearly_worse(*differences):
            return ""
        rates = (errors.sum() / max(len(errors), 1) for errors in (ham_errors, spam_errors))
        return self._describe_rates("the mail that was used before", *rates)

    def _describe_paired(self, labels: Mask, tagged: Mask, active_tagged: Mask) -> str:
        return (
            f"of {(~labels).sum():,} recent good messages and {labels.sum():,} spam that were new to both models, "
            f"it tagged {(tagged & ~labels).sum():,} good and missed {(~tagged & labels).sum():,} spam, where model "
            f"{self.active.id} tagged {(active_tagged & ~labels).sum():,} and missed "
            f"{(~active_tagged & labels).sum():,}"
        )

    def _describe_rates(self, mail_description: str, false_positive_rate: float, miss_rate: float) -> str:
        training = self.active.metadata.training
        return (
            f"on {mail_description} it tagged {false_positive_rate:.2%} of ham and missed {miss_rate:.1%} of spam, "
            f"where model {self.active.id} tagged {_get_false_positive_rate(training):.2%} and missed "
            f"{_get_miss_rate(training):.1%}"
        )


def _is_clearly_worse(ham: _Difference, spam: _Difference) -> bool:
    """The classes count equally, or a nearly empty Junk folder would make misses look cheap."""
    total = _Difference(
        _FALSE_POSITIVE_COST * ham.value + spam.value, _FALSE_POSITIVE_COST**2 * ham.variance + spam.variance
    )
    return total.is_significant and total.value > _MIN_RATE_DIFFERENCE


def _get_miss_rate(training: TrainingSummary) -> float:
    return training.spam_missed / max(training.held_out_spam, 1)


def _get_false_positive_rate(training: TrainingSummary) -> float:
    return training.ham_tagged / max(training.held_out_ham, 1)
