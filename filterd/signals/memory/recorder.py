"""Updating the sender memory from the mail that the daemon handles."""

from filterd.common.addresses import normalize_address
from filterd.common.envelope import Envelope
from filterd.common.reloadable import Reloadable
from filterd.config.settings import Settings
from filterd.model.scan import Scan
from filterd.signals.memory.correspondents import compute_expiry_times
from filterd.signals.memory.replica import SenderReplica
from filterd.signals.memory.reputation import label_verdict
from filterd.store.clock import get_time


class SenderRecorder:
    """No method blocks."""

    def __init__(self, settings: Reloadable[Settings], replica: SenderReplica) -> None:
        self._settings = settings
        self._replica = replica

    def record_inbound(self, scan: Scan) -> None:
        if scan.signals.sender_keys and (is_spam := label_verdict(scan)) is not None:
            self._replica.add_verdict(scan.signals.sender_keys, is_spam)

    def record_outbound(self, scan: Scan, envelope: Envelope) -> None:
        """Call this only for mail that did not score as spam."""
        if envelope.sender:
            recipients = [normalize_address(recipient.address) for recipient in envelope.recipients]
            own_domains = self._settings.value.site.domains
            self._replica.add_correspondents(compute_expiry_times(scan.message, recipients, own_domains, get_time()))
