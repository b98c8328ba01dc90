"""Applies what the online learner has learnt to a scan."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

from filterd.features.buckets import Buckets, get_view_buckets
from filterd.feedback.online.learner import OnlineLearner
from filterd.feedback.online.origins import Origins
from filterd.model.scan import LEARNED_REASON, Scan

_REPORTED_SPAMMER_POINTS = 5.0
# How far text that resembles reported ham may lower a stranger's message that the model would tag.
_MAX_RESCUE = 4.0
_MAX_RESCUE_WITH_TESTS = 1.0


@dataclass(frozen=True, slots=True)
class OnlineWeights:
    compute_output: Callable[[Buckets], float]
    threshold_offset: float
    quarantine_margin: float | None
    origins: Origins

    @classmethod
    def from_learner(cls, learner: OnlineLearner) -> Self | None:
        """The learner's own weights, without the cost of a snapshot. They are valid until its next update."""
        if learner.svm is None or not learner.report_count:
            return None
        return cls(
            learner.svm.compute_output, learner.threshold_offset, learner.get_quarantine_margin(), learner.origins
        )

    def adjust_scan(self, scan: Scan) -> None:
        """Add the learnt adjustment to `scan`, in place."""
        if "GTUBE" in scan.tests:
            return
        message = scan.message
        learned = self.compute_output(get_view_buckets(message)) - self.threshold_offset
        if self.origins.is_reported_sender(message, as_spam=True):
            learned += _REPORTED_SPAMMER_POINTS
        if learned > 0 and self.origins.is_imitated(message):
            return
        max_rescue = _MAX_RESCUE_WITH_TESTS if scan.tests else _MAX_RESCUE
        is_large_rescue = learned < -max_rescue and scan.confidence >= scan.tag_threshold
        if is_large_rescue and not self.origins.is_reported_sender(message, as_spam=False):
            learned = -max_rescue
        scan.learned = learned
        scan.confidence += learned
        scan.reasons = ((LEARNED_REASON, learned), *scan.reasons)
        # The model's own quarantine threshold was chosen for its own scores, so no addition counts towards it.
        scan.quarantine_threshold += max(learned, 0.0)
        if self.quarantine_margin is None:
            scan.provisional = max(learned, 0.0)
        elif not scan.is_outdated:
            scan.quarantine_threshold = min(scan.quarantine_threshold, scan.tag_threshold + self.quarantine_margin)
