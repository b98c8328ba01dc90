"""All that reports do to a verdict: the online learner's weights, and the reports on a message or its sender."""

import math
from collections.abc import Iterable

from filterd.config.settings import Settings
from filterd.feedback.index import ReportIndex
from filterd.feedback.matching import Matches
from filterd.feedback.online.snapshot import deserialize_snapshot
from filterd.feedback.online.updater import SnapshotBuilder, describe_inputs, needs_update
from filterd.feedback.online.weights import OnlineWeights
from filterd.mail.message import Message
from filterd.model.file_format import Model
from filterd.model.scan import Scan
from filterd.store import open_model_repository
from filterd.store.learning.reader import LearningReader, open_reader
from filterd.store.learning.records import LearningPosition
from filterd.store.records import ReportRecord
lazy from filterd.store.store import Store


class Corrections:
    def __init__(self, reports: Iterable[ReportRecord] = ()) -> None:
        self.weights: OnlineWeights | None = None
        self._index = ReportIndex()
        self._position = LearningPosition()
        self._user_lifetime = math.inf
        self.add_reports(reports)

    def apply_weights(self, scan: Scan) -> None:
        if weights := self.weights:
            weights.adjust_scan(scan)

    def find_matches(self, message: Message) -> Matches | None:
        """None if there are no reports at all."""
        return Matches(message, self._index, self._user_lifetime) if self._index.users else None

    def add_reports(self, reports: Iterable[ReportRecord]) -> None:
        for report in reports:
            self._index.add_report(report)

    def reload_reports(self, store: Store) -> None:
        """Load what has changed. This blocks, and only one thread may call it."""
        reader = store.learning.reader
        position, loaded = reader.get_position(), self._position
        if (position.generation, position.snapshot_revision) != (loaded.generation, loaded.snapshot_revision):
            snapshot = deserialize_snapshot(reader.read_snapshot())
            self.weights = snapshot.load_weights() if snapshot else None
        if position.extends(loaded) and reader.user_lifetime <= self._user_lifetime:
            self.add_reports(list(reader.iterate_reports(loaded.report_revision, position.report_revision)))
        else:
            self._index = Corrections(reader.iterate_reports(0, position.report_revision))._index
        self._position, self._user_lifetime = position, reader.user_lifetime


def load_corrections(settings: Settings, model: Model | None = None) -> Corrections:
    """For a command that runs once and changes nothing: the administrator's reports, and the weights for `model`."""
    with open_reader(settings) as reader:
        position = reader.get_position()
        corrections = Corrections(reader.iterate_reports(0, position.report_revision, site_only=True))
        if model:
            corrections.weights = _load_current_weights(reader, settings, model, position)
    return corrections


def _load_current_weights(
    reader: LearningReader, settings: Settings, model: Model, position: LearningPosition
) -> OnlineWeights | None:
    snapshot = deserialize_snapshot(reader.read_snapshot())
    if needs_update(snapshot, describe_inputs(settings, model, position)):
        builder = SnapshotBuilder(reader, settings, model, open_model_repository(settings), position)
        snapshot = builder.build_snapshot(position)
    return snapshot.load_weights() if snapshot else None
