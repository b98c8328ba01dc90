"""A message's SPF, DKIM and DMARC results: those of the trusted MTA, completed by filterd's own checks."""

import asyncio
import re

from filterd.common.addresses import get_address_domain, normalize_address
from filterd.common.domains import MAX_DOMAIN_LENGTH, normalize_domain
from filterd.common.envelope import Envelope
from filterd.common.ip_addresses import is_public_ip_address, parse_ip_address
from filterd.mail.headers.authentication import Authentication, MethodResult, summarize_results
from filterd.mail.message import Message
from filterd.mail.origin import Origin
from filterd.signals.dns.dkim import verify_dkim
from filterd.signals.dns.dmarc import evaluate_dmarc, fetch_dmarc_policy, get_policy_names
from filterd.signals.dns.resolver import DnsUnavailableError, Resolver
from filterd.signals.dns.spf import check_spf

_DOMAIN = re.compile(r"[a-z0-9_-]{1,63}(?:\.[a-z0-9_-]{1,63})+")
_DOMAIN_PROPERTIES = {"spf": "smtp.mailfrom", "dkim": "header.d", "dmarc": "header.from"}


async def authenticate_message(
    resolver: Resolver, message: Message, envelope: Envelope | None, origin: Origin, deadline: float
) -> tuple[Authentication, list[MethodResult]]:
    """Return the combined outcome, and the results that filterd computed itself."""
    from_domain = get_address_domain(message.sender)
    # The MTA checked SPF, and so DMARC, against the relay's address.
    trusted = [item for item in message.authentication.results if item.method == "dkim" or not origin.is_relayed]
    trusted_results = {item.method: item.result for item in trusted}
    action = message.authentication.dmarc_policy
    if "dmarc" in trusted_results and (action or trusted_results["dmarc"] != "fail"):
        return message.authentication, []

    if has_domain := _is_domain(from_domain):
        for name in get_policy_names(from_domain):
            resolver.start_query(name, "TXT")
    checks = []
    if "spf" not in trusted_results and "dmarc" not in trusted_results:
        checks.append(_check_sender(resolver, _get_envelope_sender(message, envelope), origin, deadline))
    if "dkim" not in trusted_results and "dmarc" not in trusted_results and message.trace.dkim_signatures:
        checks.append(verify_dkim(resolver, message.trace.raw, from_domain, deadline))
    computed = [item for results in await asyncio.gather(*checks) for item in results]

    if has_domain:
        try:
            policy = await fetch_dmarc_policy(resolver, from_domain, deadline)
            result, action = evaluate_dmarc(policy, trusted + computed, from_domain), policy.action if policy else ""
        except DnsUnavailableError:
            result = "temperror"
        # Mail from the site's own network is not expected to pass, and without a client SPF cannot.
        if "dmarc" not in trusted_results and (result != "fail" or is_public_ip_address(origin.address)):
            computed.append(MethodResult("dmarc", result, from_domain))
    verifiable_domain = "" if "HEADER_REPEATED" in message.findings else from_domain
    return summarize_results(trusted + computed, verifiable_domain, action), computed


def format_authentication_results(authserv_id: str, results: list[MethodResult], dmarc_policy: str) -> str:
    """Return the value of an Authentication-Results field. Of the message's text, it has only valid domain names."""
    clauses = [authserv_id]
    for method, result, domain in results:
        comment = f" (p={dmarc_policy})" if method == "dmarc" and dmarc_policy else ""
        clause = f"{method}={result}{comment}"
        clauses.append(f"{clause} {_DOMAIN_PROPERTIES[method]}={domain}" if _is_domain(domain, 100) else clause)
    return "; ".join(clauses)


def _is_domain(text: str, max_length: int = MAX_DOMAIN_LENGTH) -> bool:
    return len(text) <= max_length and _DOMAIN.fullmatch(text) is not None


def _get_envelope_sender(message: Message, envelope: Envelope | None) -> str:
    """Stored mail has it in Return-Path. Failing that, the From address is the one that DMARC could accept."""
    if envelope and (envelope.sender or envelope.client_address):
        return normalize_address(envelope.sender)
    return_path = message.trace.return_path
    return message.sender if return_path is None else normalize_address(return_path[:1000])


async def _check_sender(resolver: Resolver, sender: str, origin: Origin, deadline: float) -> list[MethodResult]:
    if not (address := parse_ip_address(origin.address)):
        return []
    helo = normalize_domain(origin.helo)
    domain = get_address_domain(sender) if sender else helo
    if not _is_domain(domain):
        return [MethodResult("spf", "none", "")]
    local_part = sender.rpartition("@")[0].replace("@", "") or "postmaster"
    result = await check_spf(resolver, str(address), f"{local_part}@{domain}", helo, deadline)
    if result == "pass" and not origin.is_reliable:
        result = "policy"
    elif result != "pass" and not is_public_ip_address(origin.address):
        return []
    return [MethodResult("spf", result, domain)]
