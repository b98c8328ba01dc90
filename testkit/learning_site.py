"""A store, the online learner and one worker's view of both, in this process."""

from filterd.common.envelope import Envelope, Recipient
from filterd.feedback.corrections import Corrections
from filterd.feedback.online.traffic import build_traffic_example
from filterd.feedback.online.updater import SnapshotPublisher
from filterd.feedback.service import ReportService
from filterd.model.active import load_starter_model
from filterd.model.scan import scan_message
from filterd.pipeline.classifier import compute_verdict


class LearningSite:
    def __init__(self, store, settings, model=None):
        self.store, self.settings, self.model = store, settings, model or load_starter_model()
        self.service = ReportService(store, settings)
        self._publisher, self._corrections = SnapshotPublisher(), Corrections()

    def report(self, label, *raws, user=None):
        self.service.submit_reports(raws, label, user)
        self.update()

    def add_traffic(self, raws):
        scans = [self.classify(raw).scan for raw in raws]
        self.store.learning.add_traffic([build_traffic_example(scan, "", self._corrections.weights) for scan in scans])
        self.update()

    def update(self):
        self._publisher.update_snapshot(self.store, self.settings, self.model)
        self._corrections.reload_reports(self.store)

    def classify(self, raw, recipient="nobody@example.org"):
        envelope = Envelope(b"", (Recipient(recipient.encode()),))
        scan = scan_message(raw, self.model, self.settings.trust)
        return compute_verdict(scan, envelope, self.settings.policy, self._corrections)

    def get_confidences(self, raws):
        return [self.classify(raw).scan.confidence for raw in raws]
