"""Indicators from who a message claims to be from, and where its replies go."""

import re
from functools import lru_cache

from msgspec.structs import replace

from filterd.common.domains import get_registrable_domain
from filterd.features.phishing.brands import (
    IT_ROLE_WORDS,
    ROLE_WORDS,
    find_brand,
    is_brand,
    is_brand_domain,
    is_lookalike_domain,
)
from filterd.features.phishing.domains import (
    contains_name,
    get_owner_label,
    has_cheap_suffix,
    has_same_owner,
    is_free_hosting,
    is_free_mail,
    is_random_label,
)
from filterd.features.phishing.hit import Hit, weaken_hits
from filterd.features.phishing.obfuscation import deobfuscate_line
from filterd.mail.headers.addresses import Mailbox, parse_mailbox
from filterd.mail.message import Message

_MAX_NAME_LENGTH = 120
_MAX_HEADER_LENGTH = 300
_MAX_HOST_DEPTH = 5
_MIN_OWNER_LENGTH = 4
# Sharing services, lists and alias services legitimately keep another party's name.
_ON_BEHALF_STRENGTH = 0.65
_LIST_STRENGTH = 0.4
_ACRONYM_STRENGTH = 0.4
_OWN_SITE_FACTOR = 0.6
_OWN_SITE_INDICATORS = ("NAME_POSES_AS_RECIPIENT", "NAME_POSES_AS_IT")
_GENERIC_WORDS = ROLE_WORDS | IT_ROLE_WORDS
_WORD = re.compile(r"[A-Z]?[a-z]+\d*|[A-Z]+(?![a-z])\d*")
_DOMAIN_IN_NAME = re.compile(
    r"@([a-z0-9-]+(?:\.[a-z0-9-]+)+)|(?<![\w.-])((?:[a-z0-9-]{2,}\.)+(?:com|net|org|gov|edu))(?![\w@.])"
)
_ON_BEHALF = re.compile(r"\b(?:via|on behalf|through|uber|per)\b")
_DECORATED_NAME = re.compile(r"[^\W_]_+[^\W_]|^[#*_.~|!-]|[!#*_|]$|\(\d\)|[\u2600-\u27bf\U0001f300-\U0001faff]")
# A comma makes the name a mailbox of its own, with no domain for DMARC to check. "Doe, Jane <…>" is only careless.
_NAME_AS_MAILBOX = re.compile(r"""(?:"[^"]*+" ?,[^<"]*+|[^<",]*+(?:,[^<",]*+)*?,[\W_]*?)<|[^<"]*+<[^>]*+> ?,""")
_ADDRESS = re.compile(r"[^\s@]++@(?>[\w-]++\.)++(?:[^\W\d_]++|xn--[\w-]++|\d++)\.?|[^\s@]++@\[.*")


def detect_sender_indicators(message: Message, recipient: Mailbox) -> list[Hit]:
    author, headers = message.author, message.headers
    from_header = headers.get("from", "")[:_MAX_HEADER_LENGTH]
    hits = list(_check_author(author, recipient.domain))
    if hits and not message.attachments and all(link.domain == recipient.domain for link in message.links):
        # A site's own contact form and alerts carry its name, and lead nowhere else.
        hits = [
            replace(hit, strength=hit.strength * _OWN_SITE_FACTOR) if hit.name in _OWN_SITE_INDICATORS else hit
            for hit in hits
        ]
    if "," in from_header and _NAME_AS_MAILBOX.match(from_header):
        hits.append(Hit("FROM_MALFORMED", from_header))
    elif "," in from_header.partition("<")[0] and "<" in from_header and '"' not in from_header:
        hits.append(Hit("FROM_UNQUOTED_COMMA", from_header))
    elif "." not in author.domain and not _is_system_message(message):
        hits.append(Hit("FROM_NO_DOMAIN", from_header))

    to_header = headers.get("to", "")[:_MAX_HEADER_LENGTH].lower()
    routing_hits = [] if "@" in to_header else [Hit("TO_NOBODY", to_header)]
    if "reply-to" in headers and not contains_name(headers["reply-to"].lower(), author.address):
        routing_hits += _check_reply_to(author, parse_mailbox(headers["reply-to"]), to_header)
    if "list-post" in headers:
        # Lists rewrite From and Reply-To, and keep the writer's name.
        return hits + weaken_hits(routing_hits, _LIST_STRENGTH)
    return hits + routing_hits


def is_bounce(message: Message) -> bool:
    """Whether `message` has the form of a delivery status notification. Fake ones are HTML, for their button."""
    if "message/delivery-status" in message.outline:
        return True
    return not message.tags and message.sender.startswith(("mailer-daemon", "postmaster"))


def _is_system_message(message: Message) -> bool:
    """Bounces, cron jobs and programs on our own hosts often have no domain."""
    is_daemon = message.sender.startswith(("mailer-daemon", "postmaster")) or "<>" in message.headers.get("from", "")
    return is_daemon or not (message.client and message.tags and message.links)


def _check_reply_to(author: Mailbox, reply_to: Mailbox, to_header: str) -> list[Hit]:
    if not reply_to.address or contains_name(to_header, reply_to.address):
        return []
    if is_free_mail(reply_to.domain):
        return [Hit("REPLY_TO_FREE_MAIL", reply_to.address)]
    if has_same_owner(reply_to.domain, author.domain):
        return []
    hits = [Hit("REPLY_TO_ELSEWHERE", reply_to.address)]
    if has_cheap_suffix(reply_to.domain) or is_random_label(get_owner_label(reply_to.domain)):
        hits.append(Hit("REPLY_TO_THROWAWAY", reply_to.address))
    return hits


@lru_cache(maxsize=2048)
def _check_author(author: Mailbox, recipient_domain: str) -> tuple[Hit, ...]:
    name, is_disguised = deobfuscate_line(author.name[:_MAX_NAME_LENGTH])
    evidence = f"{author.name[:_MAX_NAME_LENGTH]} <{author.address}>"
    # An acronym looks random, and the name repeats it.
    owner = get_owner_label(author.domain)
    is_named = any(len(word) > 2 and owner.startswith(word) for word in name.lower().split()[:1])
    hits = [
        Hit(indicator, author.address, _ACRONYM_STRENGTH if is_named and indicator == "FROM_RANDOM_DOMAIN" else 1.0)
        for indicator in _check_address(author)
    ]
    if is_disguised:
        hits.append(Hit("NAME_DISGUISED", evidence))
    elif "@" not in name and _DECORATED_NAME.search(author.name[:_MAX_NAME_LENGTH]):
        hits.append(Hit("NAME_DECORATED", evidence))
    is_on_behalf = _ON_BEHALF.search(name.lower()) or "_at_" in author.address
    strength = _ON_BEHALF_STRENGTH if is_on_behalf else 1.0
    return (*hits, *(Hit(indicator, evidence, strength) for indicator in _check_name(name, author, recipient_domain)))


def _check_address(author: Mailbox) -> list[str]:
    host, domain = author.address.rpartition("@")[2][-253:], author.domain
    indicators = []
    if "." in host and not _ADDRESS.fullmatch(author.address):
        indicators.append("FROM_MALFORMED")
    if is_random_label(get_owner_label(domain)):
        indicators.append("FROM_RANDOM_DOMAIN")
    elif host != domain and (host.count(".") > _MAX_HOST_DEPTH or any(map(is_random_label, host.split(".")[:-2]))):
        indicators.append("FROM_RANDOM_HOST")
    if has_cheap_suffix(domain) or domain == "onmicrosoft.com" or is_free_hosting(host):
        indicators.append("FROM_CHEAP_DOMAIN")
    if is_lookalike_domain(domain):
        indicators.append("FROM_BAIT_DOMAIN")
    return indicators


def _check_name(name: str, author: Mailbox, recipient_domain: str) -> list[str]:
    indicators = []
    lowered, domain = name.lower(), author.domain
    words = " ".join(_WORD.findall(name)).lower().split()
    name_domain = _find_domain(lowered) if "." in name else ""
    if "@" in name:
        brand, is_brand_only = get_owner_label(name_domain) if is_brand(name_domain) else "", True
    else:
        brand, is_brand_only = find_brand(words)
    has_role = not ROLE_WORDS.isdisjoint(words)
    recipient_owner = get_owner_label(recipient_domain)
    names_recipient = contains_name(lowered, recipient_domain) or (
        has_role
        and len(recipient_owner) >= _MIN_OWNER_LENGTH
        and recipient_owner in set(words) - {get_owner_label(domain)}
    )
    if brand:
        if not is_brand_domain(brand, domain):
            indicators.append("BRAND_IMPERSONATED" if is_brand_only else "BRAND_NAMED")
    elif names_recipient and not has_same_owner(recipient_domain, domain):
        indicators.append("NAME_POSES_AS_RECIPIENT")
    elif name_domain and not has_same_owner(name_domain, domain):
        indicators.append("NAME_OTHER_DOMAIN")
    if has_role and not author.address.startswith("mailer-daemon"):
        if is_free_mail(domain):
            indicators.append("ROLE_AT_FREE_MAIL")
        elif not _is_name_in_domain(words, domain):
            is_it_role = not IT_ROLE_WORDS.isdisjoint(words) and _GENERIC_WORDS.issuperset(words)
            is_outsider = domain != recipient_domain
            indicators.append("NAME_POSES_AS_IT" if is_it_role and is_outsider else "ROLE_AT_OTHER_DOMAIN")
    return indicators


def _is_name_in_domain(words: list[str], domain: str) -> bool:
    """Whether `domain` has a distinctive word of a display name, or all of its words."""
    matches = [word for word in words if len(word) > 1 and word in domain]
    return len(matches) == len(words) > 1 or not _GENERIC_WORDS.issuperset(matches)


def _find_domain(name: str) -> str:
    match = _DOMAIN_IN_NAME.search(name)
    return get_registrable_domain(match[1] or match[2]) if match else ""
