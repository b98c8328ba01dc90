"""The SMTP client that handed a message to the site."""

from typing import NamedTuple

from filterd.common.envelope import Envelope
from filterd.common.ip_addresses import is_public_ip_address
from filterd.mail.headers.received import find_external_hop, is_authenticated_submission
from filterd.mail.message import Message


class Origin(NamedTuple):
    address: str = ""  # empty if unknown, or if the message is from a trusted relay or an authenticated user
    helo: str = ""
    is_reliable: bool = True  # False if `address` is from a Received field that an untrusted host passed on
    is_relayed: bool = False  # it came through `site.trusted_relays` or from an authenticated user


def find_origin(message: Message, envelope: Envelope | None) -> Origin:
    """Return the MTA's client or, if that is unknown, private or a trusted relay, the external hop."""
    hop, trust = message.client, message.trace.trust
    address = envelope.client_address if envelope else ""
    if envelope and _is_submission(message, address):
        return Origin(is_relayed=True)
    if not address:
        is_relayed = bool(trust.trusted_relays) and find_external_hop(message.trace.received)[0] != hop
        return Origin(hop.address, hop.helo, is_relayed=is_relayed) if hop else Origin(is_relayed=is_relayed)
    if trust.is_trusted_relay(address):
        return Origin(hop.address, hop.helo, is_relayed=True) if hop else Origin(is_relayed=True)
    if hop and not is_public_ip_address(address):
        # Behind a NAT or a container's port proxy, every sender has a private address and can forge this hop.
        return Origin(hop.address, hop.helo, is_reliable=False)
    return Origin(address, envelope.helo if envelope else "")


def _is_submission(message: Message, client_address: str) -> bool:
    """Whether the MTA's own Received field, which is the top one, says that its client authenticated."""
    top = message.trace.received[0].lower() if message.trace.received else ""
    return ("mtpsa" in top or "mtpa" in top) and client_address in top and is_authenticated_submission(top)
