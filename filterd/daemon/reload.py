"""A worker's periodic tasks: reload the model and the reports, and reconcile reports with verdicts."""

import threading
import time
from collections.abc import Callable

from filterd import store
from filterd.common.reloadable import Reloadable
from filterd.config.settings import Settings
from filterd.daemon.store_maintenance import StoreMaintenance
from filterd.feedback.corrections import Corrections
from filterd.model.active import ActiveModel
from filterd.model.file_format import Model
from filterd.monitoring.log import describe_error, log_failure, write_log
from filterd.monitoring.shared_metrics import RELOAD_FAILURES, STORE_REPLACEMENTS, SharedMetrics
from filterd.policy.recipient_lists import RecipientLists
lazy from filterd.store.recipient_lists import RecipientListRepository
lazy from filterd.store.store import Store

_INTERVAL_SECONDS = 0.5


class LazyStore:
    """Opens the store at first use, so that a worker takes mail before SQLAlchemy has loaded."""

    def __init__(self, settings: Reloadable[Settings], metrics: SharedMetrics) -> None:
        self._settings = settings
        self._metrics = metrics
        self._store: Store | None = None
        self._lock = threading.Lock()

    def get_store(self) -> Store:
        with self._lock:
            self._store = self._store or store.open_store(self._settings.value, self._record_replacement)
            return self._store

    def apply_settings(self) -> None:
        if self._store:
            self._store.apply_settings(self._settings.value)

    def _record_replacement(self, description: str) -> None:
        self._metrics.increment_counter(STORE_REPLACEMENTS)
        write_log(description)


class Reloader:
    """Only the primary worker logs and counts what every worker observes."""

    def __init__(
        self,
        settings: Reloadable[Settings],
        get_store: Callable[[], Store],
        active_model: ActiveModel,
        corrections: Corrections,
        recipient_lists: RecipientLists,
        metrics: SharedMetrics,
        is_primary_worker: bool,
    ) -> None:
        self._settings = settings
        self._get_store = get_store
        self._active_model = active_model
        self._corrections = corrections
        self._recipient_lists = recipient_lists
        self._metrics = metrics
        self._maintenance = StoreMaintenance()
        self._is_primary_worker = is_primary_worker
        self._reports_are_stale = self._store_has_existed = False

    def start_threads(self) -> None:
        if self._is_primary_worker:
            write_log(f"serving model {_describe_model(self._active_model.model)}")
        for task in (self._reload_model, self._reload_reports):
            task()
            threading.Thread(target=_run_periodically, args=(task,), daemon=True).start()

    def _reload_model(self) -> None:
        try:
            if self._active_model.reload_model() and self._is_primary_worker:
                write_log(f"now serving model {_describe_model(self._active_model.model)}")
        except store.StoreError:
            pass  # `_reload_reports` logs it
        except Exception as error:
            if self._is_primary_worker:
                self._metrics.increment_counter(RELOAD_FAILURES, "model")
                write_log(
                    f"refused the new model; {self._active_model.model.id} goes on serving: {describe_error(error)}"
                )

    def _reload_reports(self) -> None:
        settings = self._settings.value
        try:
            self._store_has_existed = self._store_has_existed or store.store_exists(settings)
            if self._store_has_existed:
                self._corrections.reload_reports(self._get_store())
                self._recipient_lists.reload_lists(RecipientListRepository(self._get_store().database))
                if self._is_primary_worker:
                    self._maintenance.run_tasks(self._get_store(), settings.node_name if settings.http else None)
            self._reports_are_stale = False
        except Exception as error:
            if self._is_primary_worker and not self._reports_are_stale:
                log_failure("cannot read reports", error)
            self._reports_are_stale = True


def _describe_model(model: Model) -> str:
    if model.is_starter:
        return f"{model.id}, which only tags; run `filterd train` on your own mail"
    advice = ", which is from an older release and only tags; run `filterd train`"
    return model.id + advice if model.is_outdated else model.id


def _run_periodically(task: Callable[[], None]) -> None:
    while True:
        time.sleep(_INTERVAL_SECONDS)
        task()
