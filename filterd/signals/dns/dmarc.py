"""DMARC (RFC 7489): policy discovery, and alignment of the SPF and DKIM results with the From domain."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from filterd.common.domains import get_registrable_domain
from filterd.mail.headers.authentication import MethodResult
from filterd.signals.dns.resolver import Resolver

_VERSION_TAG = re.compile(r"\s*v\s*=\s*DMARC1\s*(?:;|$)")
_UNKNOWN_RESULTS = {("spf", "temperror"), ("dkim", "temperror"), ("spf", "policy")}
_WEAKER_POLICY = {"reject": "quarantine", "quarantine": "none", "none": "none"}


class DmarcPolicy(NamedTuple):
    action: str  # "none", "quarantine" or "reject"
    strict_methods: frozenset[str]  # of "spf" and "dkim"


def get_policy_names(from_domain: str) -> list[str]:
    """Return the DNS names that may hold the policy, in order of precedence."""
    return [f"_dmarc.{domain}" for domain in dict.fromkeys((from_domain, get_registrable_domain(from_domain)))]


async def fetch_dmarc_policy(resolver: Resolver, from_domain: str, deadline: float) -> DmarcPolicy | None:
    """Return the policy that applies to `from_domain`, if it has one. Raise DnsUnavailableError if that is unknown."""
    for is_inherited, name in enumerate(get_policy_names(from_domain)):
        records = [record for record in await resolver.resolve(name, "TXT", deadline) if _VERSION_TAG.match(record)]
        if records:
            return _parse_policy(records[0], bool(is_inherited)) if len(records) == 1 else None
    return None


def _parse_policy(record: str, is_inherited: bool) -> DmarcPolicy:
    pairs = (tag.partition("=") for tag in record.lower().split(";"))
    tags = {name.strip(): value.strip() for name, _, value in pairs}
    action = (tags.get("sp") if is_inherited else None) or tags.get("p", "")
    if action not in _WEAKER_POLICY:
        action = "none"
    if tags.get("pct") == "0" or tags.get("t") == "y":  # the domain is testing its policy
        action = _WEAKER_POLICY[action]
    return DmarcPolicy(action, frozenset(method for method in ("spf", "dkim") if tags.get("a" + method) == "s"))


def evaluate_dmarc(policy: DmarcPolicy | None, results: Iterable[MethodResult], from_domain: str) -> str:
    """Return the DMARC result. An error in an unaligned check is ignored, because the sender can cause one."""
    if policy is None:
        return "none"
    organization = get_registrable_domain(from_domain)
    aligned = {
        (method, result)
        for method, result, domain in results
        if domain == from_domain
        or (method not in policy.strict_methods and get_registrable_domain(domain) == organization)
    }
    if ("spf", "pass") in aligned or ("dkim", "pass") in aligned:
        return "pass"
    # spf=policy is a pass for a client address that is not reliable.
    return "fail" if aligned.isdisjoint(_UNKNOWN_RESULTS) else "temperror"
