"""A worker's sender checks, with their connections to the store, the log and the metrics."""

import asyncio
import functools
from collections.abc import Callable

from filterd.common.envelope import Envelope
from filterd.common.reloadable import Reloadable
from filterd.common.signals import Signals
from filterd.config.settings import Settings
from filterd.config.site import DnsSettings
from filterd.mail.message import Message
from filterd.monitoring.log import log_failure, write_log
from filterd.monitoring.shared_metrics import DNS_QUERIES, SharedMetrics
from filterd.signals.dns.provider import DnsChecks, DnsProvider
from filterd.signals.memory.replica import SenderReplica
from filterd.signals.sender import SenderChecks
from filterd.store import store_exists
lazy from filterd.signals.dns.blocklists import Blocklist
lazy from filterd.store.senders.repository import SenderRepository
lazy from filterd.store.store import Store


class SenderServices:
    """Only the primary worker logs what every worker observes."""

    def __init__(
        self,
        settings: Reloadable[Settings],
        get_store: Callable[[], Store],
        metrics: SharedMetrics,
        is_primary_worker: bool,
    ) -> None:
        self._settings, self._get_store = settings, get_store
        self._metrics, self._is_primary_worker = metrics, is_primary_worker
        self._has_store = False
        self.replica = SenderReplica(self._open_repository, self._log_store_error, is_primary_worker)
        self.checks = SenderChecks(settings, self.replica.get_levels)
        self.dns = DnsProvider(settings, self._create_dns_checks)
        self.providers = (self.dns, _ReplicaBarrier(self.replica))

    def _open_repository(self, creates_store: bool) -> SenderRepository | None:
        self._has_store = self._has_store or creates_store or store_exists(self._settings.value)
        return self._get_store().senders if self._has_store else None

    def _log_store_error(self, error: Exception) -> None:
        if self._is_primary_worker:
            log_failure("cannot update the sender memory", error)

    def _create_dns_checks(self, settings: DnsSettings) -> DnsChecks:
        return DnsChecks(settings, functools.partial(self._metrics.increment_counter, DNS_QUERIES), self._log_blocklist)

    def _log_blocklist(self, blocklist: Blocklist) -> None:
        if self._is_primary_worker:
            status = "is in use" if blocklist.is_enabled else f"is switched off: {blocklist.problem}"
            write_log(f"blocklist {blocklist.zone} {status}")


class _ReplicaBarrier:
    """A signal provider that makes the first messages after a start wait until the sender memory is loaded."""

    def __init__(self, replica: SenderReplica) -> None:
        self._has_started = replica.has_started

    def applies_to(self, message: Message, envelope: Envelope | None) -> bool:
        return not self._has_started.is_set()

    async def collect_signals(self, message: Message, envelope: Envelope | None, timeout_seconds: float) -> Signals:
        await asyncio.to_thread(self._has_started.wait, timeout_seconds)
        return Signals()
