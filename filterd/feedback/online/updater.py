"""Keeps the published snapshot in step with the store's examples and the active model."""

from collections.abc import Sequence
from contextlib import closing, suppress

from filterd.config.settings import Settings
from filterd.features.buckets import get_view_buckets
from filterd.features.indicators import extract_indicators
from filterd.feedback.online.consensus import Vote
from filterd.feedback.online.learner import OnlineLearner, ReportedExample
from filterd.feedback.online.snapshot import Snapshot, SnapshotInputs, deserialize_snapshot
from filterd.mail.message import parse_message
from filterd.model.active import load_active_model
from filterd.model.file_format import Model, ModelError
from filterd.model.references import MessageFeatures, load_references
from filterd.model.repository import ModelRepository
from filterd.model.scan import Scan, score_message
from filterd.signals.attachments.reader import read_attachments
from filterd.store import open_model_repository, open_store, store_exists
from filterd.store.clock import get_time
from filterd.store.learning.reader import LearningReader
from filterd.store.learning.records import LearningPosition
lazy from filterd.store.store import Store


def describe_inputs(settings: Settings, model: Model, position: LearningPosition) -> SnapshotInputs:
    traffic_position = position.traffic if settings.reports.learn_from_traffic else 0
    return SnapshotInputs(model.id, position.report_revision, traffic_position, settings.reports.user_days)


def extract_features(scan: Scan) -> MessageFeatures:
    return MessageFeatures(get_view_buckets(scan.message), scan.model_confidence - scan.tag_threshold)


class SnapshotBuilder:
    """Computes snapshots for one model and one list of reports, which may grow. It only reads."""

    def __init__(
        self,
        reader: LearningReader,
        settings: Settings,
        model: Model,
        models: ModelRepository,
        position: LearningPosition,
    ) -> None:
        self._reader, self._settings, self._model = reader, settings, model
        self._inputs = describe_inputs(settings, model, position)
        self._position = position._replace(report_revision=0)
        self._traffic = reader.read_traffic(self._inputs.traffic_position)
        references = load_references(models, model)
        self._learner = OnlineLearner(model.metadata, references, self._traffic, self._load_examples)
        self.new_features: dict[str, MessageFeatures] = {}  # computed here, and worth caching

    def can_continue(self, inputs: SnapshotInputs, position: LearningPosition) -> bool:
        same_revision = describe_inputs(self._settings, self._model, position._replace(traffic=self._position.traffic))
        return position.extends(self._position) and inputs == same_revision

    def build_snapshot(self, position: LearningPosition) -> Snapshot:
        reports = self._reader.iterate_reports(self._position.report_revision, position.report_revision)
        self._learner.add_votes(list(map(Vote.from_report, reports)))
        self._position = position
        return Snapshot.from_learner(self._learner, describe_inputs(self._settings, self._model, position), get_time())

    def _load_examples(self, identities: Sequence[str]) -> dict[str, ReportedExample]:
        cached = dict(self._reader.read_report_features(identities))
        sampled = {example.identity: example.features for example in self._traffic}
        fingerprints = dict(self._reader.read_fingerprints(identities))
        loaded = {}
        for identity in identities:
            model_id, features = cached.get(identity, (None, sampled.get(identity)))
            if model_id != self._model.id:
                # A report that names only a verdict has no message, so its earlier features must do.
                if raw := self._reader.read_reported_message(identity):
                    message = read_attachments(parse_message(raw, self._settings.trust))
                    scan = score_message(message, extract_indicators(message), self._model)
                    features = None if "GTUBE" in scan.tests else extract_features(scan)
                if features:
                    self.new_features[identity] = features
            if features:
                loaded[identity] = ReportedExample(features, fingerprints.get(identity, b""))
        return loaded


class SnapshotPublisher:
    """One thread of one process on each host calls `update_snapshot`. Hosts that share a store compute the same."""

    def __init__(self) -> None:
        self._builder: SnapshotBuilder | None = None
        self._published: tuple[int, SnapshotInputs] | None = None  # with the store's generation

    def update_snapshot(self, store: Store, settings: Settings, model: Model) -> None:
        reader = store.learning.reader
        position = reader.get_position()
        inputs = describe_inputs(settings, model, position)
        if self._published == (position.generation, inputs):
            return
        if not settings.reports.learn_from_traffic and store.learning.count_traffic():
            store.learning.delete_traffic()
        stored = deserialize_snapshot(reader.read_snapshot())
        if needs_update(stored, inputs):
            builder, self._builder = self._builder, None  # an error leaves the builder half updated
            if not (builder and builder.can_continue(inputs, position)):
                del builder  # its examples must not stay in memory beside the new ones
                models = store.models if settings.store else open_model_repository(settings)
                builder = SnapshotBuilder(reader, settings, model, models, position)
            store.learning.write_snapshot(builder.build_snapshot(position).serialize(), position)
            store.learning.write_report_features(model.id, builder.new_features)
            builder.new_features.clear()
            self._builder = builder
        self._published = (position.generation, inputs)


def needs_update(stored: Snapshot | None, inputs: SnapshotInputs) -> bool:
    return stored.inputs != inputs if stored else bool(inputs.report_revision)


def refresh_snapshot(settings: Settings) -> None:
    """For a command that has changed the reports or the active model, so that the next `classify` starts quickly."""
    if store_exists(settings):
        # A damaged model must not fail a report; the commands that score name it.
        with closing(open_store(settings)) as store, suppress(ModelError):
            model = load_active_model(store.models if settings.store else open_model_repository(settings))
            SnapshotPublisher().update_snapshot(store, settings, model)
