"""A worker's part in online learning: it samples traffic and, in the primary worker, publishes the weights."""

import threading
import time
from collections.abc import Callable

from filterd.common.envelope import Envelope
from filterd.common.reloadable import Reloadable
from filterd.config.settings import Settings
from filterd.feedback.corrections import Corrections
from filterd.feedback.online.traffic import TrafficSampler, build_traffic_example, is_learnable
from filterd.feedback.online.updater import SnapshotPublisher
from filterd.feedback.service import ReportService
from filterd.model.file_format import Model
from filterd.monitoring.log import log_failure
from filterd.policy.verdict import Verdict
from filterd.store import store_exists
lazy from filterd.store.store import Store

_PUBLISH_INTERVAL_SECONDS = 0.25
_TRAFFIC_INTERVAL_SECONDS = 1.0
_RETRY_SECONDS = 2


class LearningService:
    """Only `sample_verdict` runs on the event loop, so neither a slow fit nor a failing store delays mail."""

    def __init__(
        self,
        settings: Reloadable[Settings],
        get_store: Callable[[], Store],
        get_model: Callable[[], Model],
        corrections: Corrections,
    ) -> None:
        self._settings, self._get_store, self._get_model = settings, get_store, get_model
        self._corrections = corrections
        self._sampler = TrafficSampler()
        self._publisher = SnapshotPublisher()
        self._has_store = False

    def start_threads(self, is_primary_worker: bool) -> None:
        tasks = [(self._write_traffic, _TRAFFIC_INTERVAL_SECONDS, "cannot store the traffic sample")]
        if is_primary_worker:
            tasks.append((self._publish_snapshot, _PUBLISH_INTERVAL_SECONDS, "cannot learn from reports"))
        for arguments in tasks:
            threading.Thread(target=_repeat_task, args=arguments, name="learning", daemon=True).start()

    def sample_verdict(self, envelope: Envelope, verdict: Verdict) -> None:
        is_enabled = self._settings.value.reports.learn_from_traffic
        if verdict.scan and is_enabled and is_learnable(verdict) and self._sampler.should_sample():
            example = build_traffic_example(verdict.scan, envelope.client_address, self._corrections.weights)
            self._sampler.add_example(example)

    def _write_traffic(self) -> None:
        if examples := self._sampler.take_examples():
            self._get_store().learning.add_traffic(examples)

    def _publish_snapshot(self) -> None:
        settings = self._settings.value
        if not self._has_store and store_exists(settings):
            ReportService(self._get_store(), settings).upgrade_fingerprints()
            self._has_store = True
        if self._has_store:
            self._publisher.update_snapshot(self._get_store(), settings, self._get_model())


def _repeat_task(task: Callable[[], None], interval: float, failure_text: str) -> None:
    is_failing = False
    while True:
        time.sleep(_RETRY_SECONDS if is_failing else interval)
        try:
            task()
            is_failing = False
        except Exception as error:  # no error may end the thread
            if not is_failing:
                log_failure(failure_text, error)
            is_failing = True
