"""Mail that imitates the site: a protected name, a look-alike domain, or the site's own domain from outside."""

import re

from filterd.common.addresses import get_address_domain, normalize_address
from filterd.common.domains import MAX_DOMAIN_LENGTH, get_registrable_domain, normalize_domain
from filterd.common.ip_addresses import is_public_ip_address, parse_ip_address
from filterd.common.signals import Signals
from filterd.config.site import SiteSettings
from filterd.features.phishing.domains import is_free_hosting, parse_word_set
from filterd.mail.headers.addresses import parse_mailbox
from filterd.mail.links import Link
from filterd.mail.message import Message
from filterd.mail.origin import Origin
from filterd.signals.lookalikes import OwnDomains, ProtectedNames

# Services that send notifications under their user's name.
_COLLABORATION_SERVICES = parse_word_set(
    """adobesign.com aka.ms asana.com atlassian.com atlassian.net box.com calendly.com docusign.com docusign.net
    dropbox.com figma.com github.com gitlab.com google.com linkedin.com microsoft.com miro.com monday.com notion.so
    office.com office365.com sharepointonline.com slack.com trello.com webex.com zoom.us"""
)
# The mailboxes from which web servers send the contents of a form.
_FORM_MAILBOX = re.compile(r"(?:wordpress|www(?:-data)?|apache|web(?:site|form)?|(?:contact[-_.]?)?forms?|no-?reply)@")
_ADDRESS = re.compile(r"""(?<![^\s<>(),;:"])[^\s<>(),;:"@]++@[^\s<>(),;:"]++""")
_MAX_REPLY_TO_LENGTH = 4000
_MAX_CHECKED_HOSTS = 20


class ImpersonationDetector:
    def __init__(self, site: SiteSettings) -> None:
        self._domains = OwnDomains(site.domains)
        self._names = ProtectedNames(site.protected_names)

    def add_signals(self, message: Message, origin: Origin, is_known_address: bool, signals: Signals) -> None:
        """`is_known_address` is whether the site has written to the From address."""
        from_host = get_address_domain(message.sender)[-MAX_DOMAIN_LENGTH:]
        reply_addresses = _parse_reply_addresses(message)
        foreign_replies = [address for address in reply_addresses if not self._is_own_address(address)]
        if self._domains.contains_host(from_host):
            if evidence := self._find_spoofing(message, origin, foreign_replies):
                signals.add_indicator("OWN_DOMAIN_SPOOFED", evidence)
            return

        diverts_replies = any(
            get_registrable_domain(get_address_domain(address)) != message.sender_domain for address in foreign_replies
        )
        is_plausible = not message.authentication.has_failed and not diverts_replies
        # An unverified From may be forged, but that gains nothing while replies go to the real owner.
        is_known = is_known_address and (
            message.sender_verified or (is_plausible and set(foreign_replies) <= {message.sender})
        )
        if evidence := self._find_lookalike(message, [from_host, *map(get_address_domain, foreign_replies)], is_known):
            signals.add_indicator("LOOKALIKE_DOMAIN", evidence)
        name = None if is_known else self._find_protected_name(message)
        if name and not (
            is_plausible and self._is_notification(message, bool(reply_addresses) and not foreign_replies)
        ):
            signals.add_indicator("PROTECTED_NAME", f"{name} from {message.sender[:100] or 'no address'}")

    def _is_own_address(self, address: str) -> bool:
        return self._domains.contains_host(get_address_domain(address))

    def _find_protected_name(self, message: Message) -> str | None:
        # Without a display name, mail clients show the address.
        return self._names.find_name(message.author.name or message.sender.partition("@")[0])

    def _find_lookalike(self, message: Message, address_hosts: list[str], is_known: bool) -> str | None:
        for host in address_hosts[:_MAX_CHECKED_HOSTS]:
            if (match := self._domains.find_imitated(host[-MAX_DOMAIN_LENGTH:])) and (match[1] or not is_known):
                return f"{host[-100:]} resembles {match[0]}"
        # Good mail links to many sites, so a link needs more than a similar name.
        for domain in list(dict.fromkeys([link.domain for link in message.links]))[:_MAX_CHECKED_HOSTS]:
            if (match := self._domains.find_imitated(normalize_domain(domain))) and match[1]:
                return f"a link to {domain} resembles {match[0]}"
        return None

    def _is_notification(self, message: Message, replies_go_to_site: bool) -> bool:
        """Whether a service sent the message on behalf of a colleague, as with a calendar reply or a shared file."""
        if message.sender_domain in _COLLABORATION_SERVICES:
            return message.sender_verified or not self._find_foreign_link(message, allows_services=True)
        is_calendar = replies_go_to_site and "text/calendar" in message.outline
        return is_calendar and not self._find_foreign_link(message, allows_services=True)

    def _find_foreign_link(self, message: Message, allows_services: bool) -> Link | None:
        for link in message.links:
            is_service = allows_services and link.domain in _COLLABORATION_SERVICES and not is_free_hosting(link.host)
            is_private = not link.domain and _is_private_literal(link.host)
            if not (is_service or is_private or self._domains.contains_host(normalize_domain(link.host))):
                return link
        return None

    def _find_spoofing(self, message: Message, origin: Origin, foreign_replies: list[str]) -> str | None:
        if message.sender_verified or (origin.is_relayed and not origin.address):
            return None
        hop = message.client
        # The MTA confirms the reverse name. A relay's Received field may have the HELO name in its place.
        is_own_hop = hop and hop.address == origin.address and origin.is_reliable and not origin.is_relayed
        if hop and is_own_hop and self._domains.contains_host(hop.name):
            return None
        is_internal = not is_public_ip_address(origin.address) and bool(origin.address or message.trace.received)
        if is_internal and not (foreign_replies and self._find_protected_name(message)):
            return None
        if foreign_replies and not _is_contact_form(message, foreign_replies):
            return f"replies go to {foreign_replies[0][:100]}"
        if link := self._find_foreign_link(message, allows_services="text/calendar" in message.outline):
            return f"a link leads to {link.host}"
        return None


def _is_private_literal(host: str) -> bool:
    return parse_ip_address(host) is not None and not is_public_ip_address(host)


def _parse_reply_addresses(message: Message) -> list[str]:
    if not (value := message.headers.get("reply-to")):
        return []
    addresses = [parse_mailbox(value).address, *map(normalize_address, _ADDRESS.findall(value[:_MAX_REPLY_TO_LENGTH]))]
    return [address for address in dict.fromkeys(addresses) if "@" in address]


def _is_contact_form(message: Message, reply_addresses: list[str]) -> bool:
    """A form's message comes from a web server's mailbox, and has the visitor's address in both Reply-To and body."""
    return (
        _FORM_MAILBOX.match(message.sender) is not None
        and "dmarc" not in message.authentication.failed
        and all(address.encode(errors="replace") in message.words.lower() for address in reply_addresses)
    )
