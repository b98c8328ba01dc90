"""Indicators of phishing, fraud and unsolicited advertising. They hold at any site, so the starter model uses them."""

from functools import lru_cache

from filterd.common.stages import Stages
from filterd.features.descriptions import INDICATOR_DESCRIPTIONS as INDICATOR_DESCRIPTIONS
from filterd.features.phishing.content import detect_content_indicators
from filterd.features.phishing.domains import is_free_mail, is_mailing_service
from filterd.features.phishing.hit import Hit
from filterd.features.phishing.links import detect_link_indicators, get_destinations
from filterd.features.phishing.lures import LURES
from filterd.features.phishing.sender import detect_sender_indicators, is_bounce
from filterd.features.phishing.wording import detect_wording_indicators
from filterd.mail.headers.addresses import parse_mailbox
from filterd.mail.message import Message

# Replies, list posts and bounces quote others. Spam can pose as any of them, so the evidence is only weakened.
_REPLY_FACTOR = 0.6
_LIST_FACTOR = 0.75
_BOUNCE_FACTOR = 0.4
_MAX_EVIDENCE_LENGTH = 300
_SUSPICION_FACTOR = 0.2
_STRONG_LURE = 0.7
_IDENTITY_PREFIXES = ("FROM_", "BRAND_", "NAME_")

_parse_recipient = lru_cache(maxsize=1024)(parse_mailbox)


def add_phishing_indicators(message: Message, indicators: dict[str, float]) -> Stages[dict[str, str]]:
    """Add to `indicators`, which holds the message's measurements, and return the evidence of each one added."""
    evidence: dict[str, str] = {}
    recipient = _parse_recipient(message.headers.get("to", "")[:200])
    hits = detect_sender_indicators(message, recipient) + detect_content_indicators(message, indicators)
    hits += [Hit(f"{method.upper()}_FAILED") for method in message.authentication.failed]
    _merge_hits(hits, 1.0, indicators, evidence)
    yield

    is_list_post = "list-post" in message.headers
    # In-Reply-To alone does not make a reply: bulk mail adds it to look like one.
    is_reply = indicators.get("IS_REPLY") and (is_list_post or ":" in message.subject[:5])
    factor = _BOUNCE_FACTOR if is_bounce(message) else _REPLY_FACTOR if is_reply else 1.0
    factor *= _LIST_FACTOR if is_list_post else 1.0
    destinations = get_destinations(message)
    wording_hits = yield from detect_wording_indicators(message, recipient, destinations, indicators)
    _merge_hits(wording_hits, factor, indicators, evidence)
    yield

    if destinations:
        link_factor = factor if is_reply and is_list_post else 1.0
        _merge_hits(detect_link_indicators(message, recipient, destinations), link_factor, indicators, evidence)
    if not is_free_mail(message.sender_domain):
        _merge_hits(_check_legitimacy(message, indicators, hits), 1.0, indicators, evidence)
    return evidence


def _merge_hits(hits: list[Hit], factor: float, indicators: dict[str, float], evidence: dict[str, str]) -> None:
    for hit in hits:
        if hit.strength * factor > indicators.get(hit.name, 0):
            indicators[hit.name] = hit.strength * factor
            if hit.evidence:
                evidence[hit.name] = hit.evidence[:_MAX_EVIDENCE_LENGTH]


def _check_legitimacy(message: Message, indicators: dict[str, float], hits: list[Hit]) -> list[Hit]:
    """Spammers can verify and link to a domain of their own, so both count less beside other evidence."""
    has_false_identity = any(hit.name.startswith(_IDENTITY_PREFIXES) for hit in hits)
    has_strong_lure = any(indicators[name] > _STRONG_LURE for name in indicators.keys() & LURES.keys())
    strength = _SUSPICION_FACTOR if has_false_identity or has_strong_lure else 1.0
    domain = message.sender_domain
    names = ["SENDER_VERIFIED"] if message.sender_verified else []
    if message.links and all(link.domain == domain or is_mailing_service(link.domain) for link in message.links):
        names.append("SENDER_CONSISTENT")
    return [Hit(name, domain, strength) for name in names]
