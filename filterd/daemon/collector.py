"""What /metrics shows. docs/monitoring.md explains each metric."""

import itertools
import time
from collections.abc import Callable, Iterator

from prometheus_client import Metric
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily
from prometheus_client.registry import Collector

from filterd import __version__
from filterd.common.errors import FilterdError
from filterd.feedback.online.status import LearnerStatus, get_learner_status
from filterd.model.file_format import Model
from filterd.monitoring import shared_metrics
from filterd.monitoring.worker_status import WorkerStatusTable
from filterd.signals.dns.provider import DnsProvider
from filterd.store.records import ErrorCounts, QuarantineTotals
from filterd.store.store import Store


class MetricsCollector(Collector):
    """The sums over all workers. Collecting blocks, since some figures come from the store."""

    def __init__(
        self,
        metrics: shared_metrics.SharedMetrics,
        status: WorkerStatusTable,
        get_model: Callable[[], Model],
        get_store: Callable[[], Store],
        node_name: str,
        dns: DnsProvider,
    ) -> None:
        self._dns = dns
        self._metrics, self._status, self._node_name = metrics, status, node_name
        self._get_model, self._get_store = get_model, get_store

    def collect(self) -> Iterator[Metric]:
        return itertools.chain(
            self._collect_shared_metrics(), self._collect_model_metrics(), self._collect_store_metrics()
        )

    def _collect_shared_metrics(self) -> Iterator[Metric]:
        metrics = self._metrics
        for counter in shared_metrics.COUNTERS:
            family = CounterMetricFamily(counter.name, counter.help, labels=[counter.label] if counter.label else [])
            for label, total in zip(counter.values, metrics.sum_cells(counter.name, len(counter.values)), strict=True):
                family.add_metric([label] if counter.label else [], total)
            yield family
        for histogram in shared_metrics.HISTOGRAMS:
            *buckets, total = metrics.sum_cells(histogram.name, len(histogram.bounds) + 2)
            cumulative = zip([*map(str, histogram.bounds), "+Inf"], itertools.accumulate(buckets), strict=True)
            yield HistogramMetricFamily(histogram.name, histogram.help, list(cumulative), total)
        yield GaugeMetricFamily(
            "filterd_workers", "Workers that are taking mail.", self._status.count_serving_workers()
        )
        disabled_count = sum(blocklist.is_enabled is False for blocklist in self._dns.blocklists)
        yield GaugeMetricFamily("filterd_blocklists_disabled", "Lists that fail their test points.", disabled_count)
        blocklists = GaugeMetricFamily("filterd_blocklist_up", "1 if the list passes its test points.", labels=["zone"])
        for zone, is_enabled in {each.zone: each.is_enabled for each in self._dns.blocklists}.items():
            if is_enabled is not None:
                blocklists.add_metric([zone], is_enabled)
        yield blocklists

    def _collect_model_metrics(self) -> Iterator[Metric]:
        model = self._get_model()
        labels = {"model": model.id, "algorithm": model.algorithm, "starter": str(model.is_starter).lower()}
        yield _create_info_metric("filterd_model_info", "The model in use.", labels)
        yield _create_info_metric("filterd_build_info", "The release.", {"version": __version__})
        for name, description, value in (
            ("age_seconds", "Time since the model was trained.", time.time() - model.created),
            ("outdated", "1 if the model is from before the features changed.", model.is_outdated),
            ("false_positive_budget", "The share of good mail that may be tagged.", model.metadata.training.budget),
        ):
            yield GaugeMetricFamily(f"filterd_model_{name}", description, value)

    def _collect_store_metrics(self) -> Iterator[Metric]:
        try:
            stored = self._read_store()
        except FilterdError, OSError:
            stored = None
        yield GaugeMetricFamily("filterd_store_up", "1 if the store answered this scrape.", bool(stored))
        if not stored:
            return  # a zero would look like a counter's reset, and the true value after it like a burst
        errors, quarantine, learner = stored
        yield CounterMetricFamily("filterd_false_positives", "Flagged mail reported as good.", errors.false_positives)
        yield CounterMetricFamily("filterd_false_negatives", "Passed mail reported as spam.", errors.false_negatives)
        yield GaugeMetricFamily("filterd_quarantine_messages", "Messages held.", quarantine.messages)
        yield GaugeMetricFamily("filterd_quarantine_bytes", "The size of the mail held.", quarantine.size)
        yield GaugeMetricFamily("filterd_quarantine_max_bytes", "The size at which holding stops.", quarantine.max_size)
        examples = GaugeMetricFamily("filterd_learner_examples", "The online learner's examples.", labels=["source"])
        examples.add_metric(["reports"], learner.report_examples)
        examples.add_metric(["traffic"], learner.traffic_examples)
        yield examples
        yield GaugeMetricFamily("filterd_learner_pending_reports", "Reports not yet learnt.", learner.pending_reports)
        yield GaugeMetricFamily("filterd_learner_lag_seconds", "The oldest pending report's age.", learner.lag_seconds)

    def _read_store(self) -> tuple[ErrorCounts, QuarantineTotals, LearnerStatus]:
        store = self._get_store()
        return store.reports.get_error_counts(self._node_name), store.quarantine.get_totals(), get_learner_status(store)


def _create_info_metric(name: str, description: str, labels: dict[str, str]) -> Metric:
    family = GaugeMetricFamily(name, description, labels=list(labels))
    family.add_metric(list(labels.values()), 1)
    return family
