"""Checking the resolver and the blocklists."""

import asyncio
import time
from collections.abc import Iterator, Sequence

from filterd.config.settings import Settings
from filterd.config.site import DnsSettings
from filterd.doctor import Finding, report_note, report_ok, report_problem
from filterd.signals.dns.provider import DnsChecks
lazy from filterd.signals.dns.resolver import DnsUnavailableError


def probe_resolver(settings: DnsSettings, domains: Sequence[str] = ()) -> bool:
    """Whether the resolver answers for any of `domains`, a blocklist or example.org. NXDOMAIN is an answer."""
    resolver = DnsChecks(settings).resolver
    names = [*domains[:3], *settings.ip_blocklists[:1], *settings.domain_blocklists[:1], "example.org"]

    async def is_answered(name: str) -> bool:
        try:
            await resolver.resolve(name, "TXT", time.monotonic() + settings.timeout_seconds)
        except DnsUnavailableError:
            return False
        return True

    async def query_names() -> bool:
        return any(await asyncio.gather(*map(is_answered, names)))

    return asyncio.run(query_names())


def check_dns(settings: Settings) -> Iterator[Finding]:
    dns = settings.dns
    if not dns.enabled:
        if dns.ip_blocklists or dns.domain_blocklists:
            yield report_problem("blocklists are configured, but DNS is off", "set `dns.enabled: true`")
        if settings.site.domains and not settings.authserv_id:
            yield report_note(
                "no sender can be verified, so your own domain's mail from outside is tagged if it links elsewhere",
                "set `dns.enabled: true`, or `authserv_id`",
            )
        return
    servers = ", ".join(map(str, dns.nameservers)) or "the system's resolver"
    if not probe_resolver(dns, settings.site.domains):
        yield report_problem(
            f"DNS queries to {servers} fail or take more than {dns.timeout_seconds:g} s, so no sender is verified",
            "start the resolver, or correct `dns.nameservers`",
        )
        return
    yield report_ok(f"DNS queries to {servers} are answered")
    checks = DnsChecks(dns)
    asyncio.run(checks.check_test_points())
    for blocklist in checks.blocklists:
        if blocklist.is_enabled:
            yield report_ok(f"the blocklist {blocklist.zone} passes its test points")
        else:
            yield report_problem(
                f"the blocklist {blocklist.zone} is switched off: {blocklist.problem}",
                "check its name and terms of use; most lists refuse public resolvers, so run a recursive one locally",
            )
