"""The sender checks that need no network: the DMARC policy, correspondents, reputation and impersonation."""

from collections.abc import Callable, Sequence

from filterd.common.domains import is_same_or_subdomain
from filterd.common.envelope import Envelope
from filterd.common.reloadable import Reloadable
from filterd.common.signals import Signals
from filterd.config.settings import Settings
from filterd.config.site import SiteSettings
from filterd.mail.message import Message
from filterd.mail.origin import Origin, find_origin
from filterd.signals.memory.correspondents import compute_reply_keys
from filterd.signals.memory.keys import compute_correspondent_key
from filterd.signals.memory.reputation import add_reputation, compute_reputation_keys
from filterd.store.senders.levels import Level
lazy from filterd.signals.impersonation import ImpersonationDetector

type GetLevels = Callable[[Sequence[int]], list[int]]


class SenderChecks:
    """Runs just before scoring, when `message.authentication` is final. `get_levels` reads the sender memory."""

    def __init__(self, settings: Reloadable[Settings], get_levels: GetLevels) -> None:
        self._settings = settings
        self._get_levels = get_levels
        self._detector: tuple[SiteSettings, ImpersonationDetector] | None = None

    def add_signals(self, message: Message, envelope: Envelope | None, signals: Signals) -> None:
        settings = self._settings.value
        origin = find_origin(message, envelope)
        reputation_keys = compute_reputation_keys(message, origin)
        signals.sender_keys = tuple(reputation_keys)
        correspondent_level, *levels = self._get_levels(
            [compute_correspondent_key(message.sender), *reputation_keys, *compute_reply_keys(message)]
        )
        is_known_address = correspondent_level == Level.KNOWN
        if is_known_address and message.sender_verified:
            signals.add_indicator("KNOWN_CORRESPONDENT", f"this site has written to {message.sender[:100]}")
        if any(levels):
            key_count = len(reputation_keys)
            add_reputation(message, reputation_keys.values(), levels[:key_count], signals)
            # With two From fields, the reader may see another sender than the one that matched.
            is_authentic = not message.authentication.has_failed and "HEADER_REPEATED" not in message.findings
            if is_authentic and Level.KNOWN in levels[key_count:]:
                signals.add_indicator("REPLY_TO_OUTBOUND", f"it answers a message sent to {message.sender_domain}")

        site = settings.site
        if site.trusted_forwarders and _is_from_trusted_forwarder(message, site):
            origin = Origin(is_relayed=True)
        elif (policy := _get_violated_policy(message, origin, settings)) is not None:
            signals.add_indicator("DMARC_POLICY_FAILED", f"{message.sender_domain} publishes p={policy}")
        if site.domains:
            self._get_detector(site).add_signals(message, origin, is_known_address, signals)

    def _get_detector(self, site: SiteSettings) -> ImpersonationDetector:
        if not self._detector or self._detector[0] is not site:
            self._detector = site, ImpersonationDetector(site)
        return self._detector[1]


def _is_from_trusted_forwarder(message: Message, site: SiteSettings) -> bool:
    return any(
        result == "pass" and method != "dmarc" and is_same_or_subdomain(domain, forwarder)
        for method, result, domain in message.authentication.results
        for forwarder in site.trusted_forwarders
    )


def _get_violated_policy(message: Message, origin: Origin, settings: Settings) -> str | None:
    authentication = message.authentication
    if "dmarc" not in authentication.failed or authentication.dmarc_policy not in ("quarantine", "reject"):
        return None
    # The MTA checked the relay's address, which explains the failure. filterd's own check uses the hop before it.
    return None if origin.is_relayed and not settings.dns.enabled else authentication.dmarc_policy
