"""The daemon's learning without its store: the same learner, traffic sample and report index, all in memory."""

from collections.abc import Sequence

from filterd.feedback.corrections import Corrections
from filterd.feedback.fingerprint import Fingerprint
from filterd.feedback.online.consensus import Vote
from filterd.feedback.online.learner import OnlineLearner, ReportedExample
from filterd.feedback.online.traffic import build_traffic_example, is_learnable
from filterd.feedback.online.updater import extract_features
from filterd.feedback.online.weights import OnlineWeights
from filterd.model.file_format import ModelMetadata
from filterd.model.references import ReferenceExample
from filterd.model.scan import Scan
from filterd.policy.verdict import Verdict
from filterd.store.clock import get_time
from filterd.store.learning.records import TrafficExample
from filterd.store.learning.sampling import is_block_complete, select_traffic
from filterd.store.records import ReportRecord


class ReplayLearner:
    """Classify with `corrections`. Every verdict is sampled, as at a site with little mail."""

    def __init__(self, model: ModelMetadata, references: Sequence[ReferenceExample]) -> None:
        self.corrections = Corrections()
        self._model, self._references = model, references
        self._votes: list[Vote] = []
        self._examples: dict[str, ReportedExample] = {}
        self._traffic: list[TrafficExample] = []
        self._pending_traffic: list[TrafficExample] = []
        self._traffic_position = self._learnt_count = 0
        self._learner: OnlineLearner | None = None

    def sample_verdict(self, verdict: Verdict) -> None:
        if verdict.scan and is_learnable(verdict):
            self._pending_traffic.append(build_traffic_example(verdict.scan, "", self.corrections.weights))
        if is_block_complete(
            self._traffic_position, last_serial := self._traffic_position + len(self._pending_traffic)
        ):
            examples = self._traffic + self._pending_traffic
            self._traffic = [examples[index] for index in select_traffic(examples)]
            self._traffic_position, self._pending_traffic, self._learner = last_serial, [], None

    def add_report(self, scan: Scan, is_spam: bool, user: str = "") -> None:
        identity, fingerprint = scan.message.identity, Fingerprint.from_message(scan.message, is_spam).serialize()
        report = ReportRecord(identity, user, "spam" if is_spam else "ham", len(self._votes), get_time(), fingerprint)
        self.corrections.add_reports([report])
        self._votes.append(Vote.from_report(report))
        if "GTUBE" not in scan.tests:
            self._examples[identity] = ReportedExample(extract_features(scan), fingerprint)

    def update_weights(self) -> None:
        if not self._learner:
            self._learner = OnlineLearner(self._model, self._references, self._traffic, lambda _: self._examples)
            self._learnt_count = 0
        if self._learnt_count < len(self._votes):
            self._learner.add_votes(self._votes[self._learnt_count :])
            self._learnt_count = len(self._votes)
            self.corrections.weights = OnlineWeights.from_learner(self._learner)
