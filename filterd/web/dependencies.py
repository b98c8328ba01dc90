"""What the web application needs from the daemon."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from filterd.common.envelope import Envelope
from filterd.common.reloadable import Reloadable
from filterd.config.settings import Settings
from filterd.feedback.service import ReportService
from filterd.model.file_format import Model
from filterd.monitoring.counter_window import CounterWindow
from filterd.policy.verdict import Verdict
from filterd.signals.dns.provider import DnsProvider
lazy from filterd.store.store import Store


@dataclass(frozen=True)
class WebDependencies:
    reloadable_settings: Reloadable[Settings]
    get_model: Callable[[], Model]
    get_store: Callable[[], Store]
    classify_message: Callable[[bytes, Envelope], Awaitable[Verdict]]
    dns: DnsProvider
    recent_dns_queries: CounterWindow

    @property
    def settings(self) -> Settings:
        return self.reloadable_settings.value

    @property
    def model(self) -> Model:
        return self.get_model()

    @property
    def reports(self) -> ReportService:
        return ReportService(self.get_store(), self.settings)
