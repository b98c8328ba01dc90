"""Indicators from the destinations of a message's links."""

import binascii
import re
import socket
from functools import lru_cache

from filterd.common.domains import get_registrable_domain
from filterd.common.ip_addresses import is_public_ip_address
from filterd.features.phishing.brands import is_brand, is_lookalike_domain
from filterd.features.phishing.domains import (
    get_owner_label,
    has_cheap_suffix,
    has_same_owner,
    is_form_host,
    is_free_hosting,
    is_free_mail,
    is_random_label,
    is_redirector,
    is_shortener,
    is_well_known,
)
from filterd.features.phishing.hit import Hit, weaken_hits
from filterd.mail.headers.addresses import Mailbox
from filterd.mail.links import Link
from filterd.mail.message import Message
from filterd.mail.redirects import find_redirect_targets

# A newsletter links to many hosts, and phishing needs the reader to go to one.
_MAX_FOCUSED_HOSTS = 3
_MANY_HOSTS_STRENGTH = 0.3
_SHOWN_HOST_STRENGTH = 0.7
_TRACKER_STRENGTH = 0.35
_MIN_OWNER_LENGTH = 4
_MAX_LABEL_LENGTH = 40
_LABEL_HOST = re.compile(
    r"\s*+(?:(?:https?://|(?=www\.))([a-z0-9-]++(?>\.[a-z0-9-]++)++)|((?>[a-z0-9-]++\.)++(?:com|org|gov))(?:/|\s*+$))",
    re.IGNORECASE,
)
_DOMAIN_AS_PREFIX = re.compile(r"[\w-]{3}\.(?:com|co\.uk|org|gov)[.-]")
# A fake sign-in page reads its visitor's address from the fragment, which no server logs.
_ADDRESS_AS_FRAGMENT = re.compile(r"#[\w.+-]{1,64}@[\w.-]+$")
_TRACKING_TOKEN = re.compile(r"[\w%=+-]{24}|\d{6}")
_COMPROMISED_PATH = re.compile(r"/(?:wp-(?:content|includes|admin)/|\.well-known/|~\w|ipfs/|\.\w+/)")
_FILE_EXTENSIONS = (".pdf", ".jpg", ".jpeg", ".png", ".gif", ".zip", ".gz", ".csv", ".mp3", ".mp4")
_ACTION_LABEL = re.compile(
    r"verif|valid|confirm|updat|upgrad|sign.?[io]n|log.?[io]n|click|restor|activat|releas|retriev|recover|unlock|review"
    r"|resolv|renew|continue|proceed|keep|claim|listen|download|document|invoice|\bpay\b|track|password"
    r"|kli[ck]|cli[cq]|bestat|a[ck]?tuali|anmeld|acess|acced|regulari"
)
_OPT_OUT = re.compile(r"unsub|opt.?out|preferenc|privacy|abmeld|desinscri|remove|profile|manage")


def detect_link_indicators(message: Message, recipient: Mailbox, destinations: list[Link]) -> list[Hit]:
    sender_domain = message.sender_domain
    links_by_host: dict[str, Link] = {}
    hits = []
    for link in destinations:
        links_by_host.setdefault(link.host, link)
        if link.obscured and link.label:
            hits.append(Hit("LINK_OBSCURED", link.url))
        if "#" in link.path and link.domain != sender_domain and _ADDRESS_AS_FRAGMENT.search(link.path):
            hits.append(Hit("LINK_FILLS_IN_ADDRESS", link.url))
        if "." in link.label and (label_host := _LABEL_HOST.match(link.label)):
            hits += _check_label(link, label_host, message, recipient)
    foreign_links = [link for link in links_by_host.values() if link.domain != sender_domain or not sender_domain]
    host_hits = [
        # People paste the address of their own free page, and phishing hides it behind a label.
        Hit(name, link.url, _SHOWN_HOST_STRENGTH if name == "LINK_OPEN_HOST" and link.host in link.label else 1.0)
        for link in foreign_links
        if (name := _classify_host(link.host, link.domain)) and not _is_file_link(link)
    ]
    if len(links_by_host) > max(_MAX_FOCUSED_HOSTS, 2 * len(host_hits)):
        return hits + weaken_hits(host_hits, _MANY_HOSTS_STRENGTH)
    for link in foreign_links:
        hits += _check_path(link, recipient)
        wrapper_domain = link.wrapper and get_registrable_domain(link.wrapper)
        if (
            is_well_known(wrapper_domain)
            and wrapper_domain != sender_domain
            and _rate_unrelated(link, message, recipient) == 1
        ):
            hits.append(Hit("LINK_OPEN_REDIRECT", link.url))
    # People link to other sites all the time, and an organization's mail mostly links to its own.
    is_from_organization = message.tags and not is_free_mail(sender_domain)
    if is_from_organization and all(_rate_unrelated(link, message, recipient) == 1 for link in links_by_host.values()):
        hits.append(Hit("LINKS_UNRELATED", next(iter(links_by_host))))
        if host_hits and is_brand(sender_domain):
            hits.append(Hit("BRAND_LINKS_ASTRAY", host_hits[0].evidence))
    return hits + host_hits


def find_unrelated_destination(message: Message, recipient: Mailbox, destinations: list[Link]) -> Hit | None:
    """Return where the reader is asked to go, if that does not belong to the sender. Footer links do not excuse it."""
    links_by_host = {link.host: link for link in destinations}
    strengths = {host: _rate_unrelated(link, message, recipient) for host, link in links_by_host.items()}
    links = destinations
    is_action = True
    if len(set(strengths.values())) > 1:
        labels = [link.label[:_MAX_LABEL_LENGTH].lower() for link in destinations]
        labelled_links = [
            (link, label)
            for link, label in zip(destinations, labels, strict=True)
            if not _OPT_OUT.search(label + link.path[:_MAX_LABEL_LENGTH])
        ]
        links = [link for link, label in labelled_links if _ACTION_LABEL.search(label) and "://" not in label]
        is_action = bool(links)
        # An opt-out label does not hide a message's only destination.
        links = links or [link for link, _ in labelled_links] or destinations
    if not links:
        return None
    link_strengths = [strengths[link.host] for link in links]
    strongest = max(link_strengths)
    strength = strongest if is_action else sum(link_strengths) / len(links)
    return Hit("", links[link_strengths.index(strongest)].url, strength) if strength >= _TRACKER_STRENGTH else None


def get_destinations(message: Message) -> list[Link]:
    """Return the links in the body and the attachments, followed by the targets of those that are redirects."""
    links = message.links + message.attachment_links
    return links + [target for link in links for target in find_redirect_targets(link)]


def _is_file_link(link: Link) -> bool:
    return link.path.partition("?")[0].endswith(_FILE_EXTENSIONS)


def _rate_unrelated(link: Link, message: Message, recipient: Mailbox) -> float:
    """Return 0 for a link to the sender or the recipient's own site, 1 for a stranger's host, else a value between."""
    if not link.host:
        return 0.0
    if link.domain and link.domain in (message.sender_domain, recipient.domain) and not is_free_mail(link.domain):
        return 0.0
    if _classify_host(link.host, link.domain):
        return 1.0
    if _are_names_related(get_owner_label(message.sender_domain), get_owner_label(link.domain)):
        return 0.0
    return _TRACKER_STRENGTH if is_redirector(link.host, link.domain) or is_well_known(link.domain) else 1.0


def _are_names_related(first: str, second: str) -> bool:
    shorter, longer = sorted((first.replace("-", ""), second.replace("-", "")), key=len)
    return shorter == longer or (len(shorter) >= _MIN_OWNER_LENGTH and shorter in longer)


def _check_label(link: Link, label_host: re.Match[str], message: Message, recipient: Mailbox) -> list[Hit]:
    """Compare the domain that the label shows with the destination."""
    label_domain = get_registrable_domain((label_host[1] or label_host[2])[-253:].lower())
    if not link.host or has_same_owner(label_domain, link.domain):
        return []
    evidence = f"{link.label.strip()[:100]} leads to {link.url}"
    host_indicator = _classify_host(link.host, link.domain)
    is_tracker = not host_indicator and (
        link.domain == message.sender_domain or is_redirector(link.host, link.domain) or label_domain in link.path
    )
    is_impersonating = label_domain != message.sender_domain and (
        is_brand(label_domain) or (label_domain == recipient.domain and not is_free_mail(label_domain))
    )
    # A bare label such as `Example.com` is a name, which may well lead to a partner.
    is_name = not label_host[1] and host_indicator in ("", "LINK_SHORTENED")
    if (is_tracker or is_name) and not (is_impersonating and label_host[1]):
        return [Hit("LINK_LABEL_REDIRECTED", evidence)]
    has_tracking = "list-unsubscribe" in message.headers or _TRACKING_TOKEN.search(link.path)
    if is_tracker or host_indicator == "LINK_SHORTENED":
        return [Hit("LINK_MISMATCH", evidence, 0.5)]
    if has_tracking:
        return [Hit("LINK_MISMATCH", evidence, 0.85 if is_impersonating or host_indicator else 0.5)]
    return [Hit("LINK_MISMATCH", evidence)]


def _check_path(link: Link, recipient: Mailbox) -> list[Hit]:
    hits = []
    if _COMPROMISED_PATH.search(link.path, 0, 200) and not _is_file_link(link):
        hits.append(Hit("LINK_COMPROMISED_SITE", link.url))
    if is_form_host(link.host, link.path):
        hits.append(Hit("LINK_HOSTED_FORM", link.url))
    if recipient.address and len(link.path) > len(recipient.address):
        encoded_address = binascii.b2a_base64(recipient.address.encode()).decode().rstrip("=\n")
        has_address = recipient.address in link.path.replace("%40", "@") or encoded_address in link.path
        if has_address and not _OPT_OUT.search((link.label + link.path).lower()) and link.domain != recipient.domain:
            hits.append(Hit("LINK_HAS_RECIPIENT", link.url))
    return hits


def _is_public_host(host: str) -> bool:
    """Browsers also accept decimal, octal and hexadecimal IPv4 addresses, as `inet_aton` does."""
    try:
        return is_public_ip_address(socket.inet_ntoa(socket.inet_aton(host)))
    except OSError, ValueError:
        return is_public_ip_address(host)


@lru_cache(maxsize=4096)
def _classify_host(host: str, domain: str) -> str:
    """Return the indicator that a link to `host` raises, or an empty string."""
    if not domain:
        return "LINK_NUMERIC" if _is_public_host(host) else ""
    if is_shortener(domain):
        return "LINK_SHORTENED"
    if is_free_hosting(host):
        return "LINK_OPEN_HOST"
    if is_redirector(host, domain) and not has_cheap_suffix(domain):
        return ""
    if is_lookalike_domain(domain) or _DOMAIN_AS_PREFIX.search(host.removesuffix(domain)):
        return "LINK_BAIT_DOMAIN"
    return "LINK_THROWAWAY" if has_cheap_suffix(domain) or is_random_label(get_owner_label(domain)) else ""
