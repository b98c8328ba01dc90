"""Which entries of `policy.recipients` apply to a recipient."""

import re
from typing import cast

from filterd.common.addresses import normalize_address
from filterd.common.envelope import Recipient
from filterd.config.policy import Policy, RecipientPolicy

type Scope = Policy | RecipientPolicy

_MAX_DOMAIN_LABELS = 16
# The last line of the Received header that Postfix writes for a message with one recipient.
_FOR_CLAUSE = re.compile(rb"\n\tfor <([^\n]*)>; [^\n;<>]*$")


def list_patterns(address: str) -> list[str]:
    """The entries that match `address`, narrowest first: itself, itself without its +extension, then its domains."""
    local_part, separator, domain = address.rpartition("@")
    if not separator:
        return []
    labels = domain.rsplit(".", _MAX_DOMAIN_LABELS)
    domains = [".".join(labels[start:]) for start in range(len(labels))]
    return [address, f"{local_part.partition('+')[0]}@{domain}", *domains]


def list_recipient_addresses(recipient: Recipient, top_received: bytes, policy: Policy) -> list[str]:
    """The address that the sender used, and the mailbox that it leads to, where either differs from `recipient`."""
    address, mailbox = normalize_address(recipient.address), policy.get_mailbox(recipient.address)
    addresses = [address, mailbox]
    original = normalize_address(recipient.original_address)
    # A sender can write any ORCPT. It counts only if our own server or `policy.aliases` confirms it.
    if original and original != address:
        clause = _FOR_CLAUSE.search(top_received)
        if policy.get_mailbox(original) == mailbox or (clause and normalize_address(clause[1]) == original):
            addresses.insert(0, original)
    return addresses


def find_scopes(addresses: list[str], policy: Policy) -> list[Scope]:
    """Narrowest first, ending with the site's."""
    if not (entries := cast(dict[str, RecipientPolicy], policy.recipients)):
        return [policy]
    patterns = [pattern for address in addresses for pattern in list_patterns(address) if pattern in entries]
    return [*(entries[pattern] for pattern in sorted(patterns, key=lambda pattern: "@" not in pattern)), policy]
