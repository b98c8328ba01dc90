"""The signal provider for all DNS checks. They run concurrently, under one deadline."""

import asyncio
import time
from collections.abc import Callable

from filterd.common.domains import normalize_domain
from filterd.common.envelope import Envelope
from filterd.common.ip_addresses import is_public_ip_address, parse_ip_address
from filterd.common.reloadable import Reloadable
from filterd.common.signals import Signals
from filterd.config.settings import Settings
from filterd.config.site import DnsSettings
from filterd.mail.message import Message
from filterd.mail.origin import find_origin
lazy from filterd.signals.dns.authentication import authenticate_message, format_authentication_results
lazy from filterd.signals.dns.blocklists import Blocklist, format_ip_entry
lazy from filterd.signals.dns.resolver import Resolver

_MAX_LINK_DOMAINS = 20


class DnsChecks:
    """The resolver and the blocklists for one value of the `dns` settings."""

    def __init__(
        self,
        settings: DnsSettings,
        count_query: Callable[[str], object] = lambda _result: None,
        on_blocklist_change: Callable[[Blocklist], object] = lambda _blocklist: None,
    ) -> None:
        self.settings = settings
        nameservers = [(server.host, server.port) for server in settings.nameservers]
        self.resolver = resolver = Resolver(nameservers, settings.timeout_seconds, count_query)
        self.ip_lists = [Blocklist(zone, True, resolver, on_blocklist_change) for zone in settings.ip_blocklists]
        self.domain_lists = [
            Blocklist(zone, False, resolver, on_blocklist_change) for zone in settings.domain_blocklists
        ]
        self.blocklists = self.ip_lists + self.domain_lists

    async def check_test_points(self) -> None:
        """Test each blocklist that is due."""
        deadline = time.monotonic() + self.settings.timeout_seconds
        await asyncio.gather(*[each.check_test_points(deadline) for each in self.blocklists if each.is_test_due])


class DnsProvider:
    """Sets `message.authentication`, and returns the blocklist indicators. Until `dns.enabled`, it loads nothing."""

    def __init__(
        self, settings: Reloadable[Settings], create_checks: Callable[[DnsSettings], DnsChecks] = DnsChecks
    ) -> None:
        self._settings = settings
        self._create_checks = create_checks
        self._checks: DnsChecks | None = None

    @property
    def blocklists(self) -> list[Blocklist]:
        """The configured lists, with their status. Any thread may read them."""
        return self._checks.blocklists if self._checks and self._settings.value.dns.enabled else []

    async def monitor_blocklists(self) -> None:
        """Repeat the test points until cancelled, so that no message waits for them."""
        while True:
            if self._settings.value.dns.enabled:
                await self._get_checks().check_test_points()
            await asyncio.sleep(1)

    def applies_to(self, message: Message, envelope: Envelope | None) -> bool:
        return self._settings.value.dns.enabled

    async def collect_signals(self, message: Message, envelope: Envelope | None, timeout_seconds: float) -> Signals:
        settings, checks = self._settings.value, self._get_checks()
        deadline = time.monotonic() + min(settings.dns.timeout_seconds, timeout_seconds)
        origin = find_origin(message, envelope)
        lookups: list[tuple[str, Blocklist, dict[str, str]]] = []  # each has its entries, with their display names
        if is_public_ip_address(origin.address) and (address := parse_ip_address(origin.address)):
            lookups += [("IP_BLOCKLISTED", each, {format_ip_entry(address): str(address)}) for each in checks.ip_lists]
        if checks.domain_lists:
            domains = {domain: domain for domain in _select_link_domains(message)}
            lookups += [("DOMAIN_BLOCKLISTED", each, domains) for each in checks.domain_lists]
        for _, blocklist, entries in lookups:
            blocklist.start_queries(entries)

        authentication, computed = await authenticate_message(checks.resolver, message, envelope, origin, deadline)
        message.authentication = authentication
        signals = Signals(authentication.to_indicators())
        if computed:
            authserv_id = settings.authserv_id or settings.hostname
            signals.authentication_results = format_authentication_results(
                authserv_id, computed, authentication.dmarc_policy
            )
        for name, blocklist, entries in lookups:
            if name not in signals.indicators and (entry := await blocklist.find_listed_entry(entries, deadline)):
                signals.add_indicator(name, f"{entries[entry]} is listed by {blocklist.zone}")
        return signals

    def _get_checks(self) -> DnsChecks:
        settings = self._settings.value.dns
        if not self._checks or self._checks.settings != settings:
            self._checks = self._create_checks(settings)
        return self._checks


def _select_link_domains(message: Message) -> list[str]:
    """Return the registrable domains of links and images and then, up to the limit, their hosts."""
    links = [link for link in (*message.links, *message.redirect_targets, *message.pictures) if "." in link.domain]
    domains = dict.fromkeys(link.domain for link in links)
    names = list(domains)
    del names[_MAX_LINK_DOMAINS // 2 : -_MAX_LINK_DOMAINS // 2]  # padding may be at either end
    names += [host for host in dict.fromkeys(link.host.removeprefix("www.") for link in links) if host not in domains]
    return list(map(normalize_domain, names[:_MAX_LINK_DOMAINS]))
