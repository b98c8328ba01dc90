"""Matching a message against allow and block lists."""

from collections.abc import Iterable, Set
from functools import lru_cache
from ipaddress import IPv4Network, IPv6Network, ip_network
from typing import Literal, NamedTuple, Protocol

from filterd.common.addresses import normalize_address
from filterd.common.envelope import Envelope
from filterd.common.ip_addresses import parse_ip_address
from filterd.config.list_entries import is_network_entry
from filterd.mail.message import Message
from filterd.mail.origin import find_origin
from filterd.policy.scopes import list_patterns


class Lists(Protocol):
    @property
    def allow(self) -> Set[str]: ...

    @property
    def block(self) -> Set[str]: ...


class ListMatch(NamedTuple):
    list_name: Literal["allow", "block"]
    entry: str


def match_lists(message: Message, envelope: Envelope | None, scopes: Iterable[Lists]) -> ListMatch | None:
    """The first scope with a match decides. Within it: From, the envelope sender, then the client. Block wins a tie."""
    for scope in scopes:
        if not (scope.allow or scope.block):
            continue
        for pattern in list_patterns(message.sender):
            if pattern in scope.block and not is_network_entry(pattern):
                return ListMatch("block", pattern)
            if message.sender_verified and pattern in scope.allow and not is_network_entry(pattern):
                return ListMatch("allow", pattern)
        for pattern in list_patterns(normalize_address(envelope.sender)) if envelope else ():
            if pattern in scope.block:
                return ListMatch("block", pattern)
        if networks := _parse_networks(scope.allow, scope.block):
            origin = find_origin(message, envelope)
            own_client = parse_ip_address(envelope.client_address) if envelope and not origin.is_relayed else None
            for network, match in networks:
                # A sender may have written a hop that is not reliable, so that can only be blocked.
                counts_origin = origin.is_reliable or match.list_name == "block"
                clients = (own_client, parse_ip_address(origin.address) if counts_origin else None)
                if any(client in network for client in clients if client):
                    return match
    return None


@lru_cache(maxsize=1024)
def _parse_networks(allow: Set[str], block: Set[str]) -> list[tuple[IPv4Network | IPv6Network, ListMatch]]:
    # The store serializes a plain `str`, but not the configuration's subclass.
    matches = [ListMatch("block", str(entry)) for entry in block] + [ListMatch("allow", str(entry)) for entry in allow]
    networks = [(ip_network(match.entry), match) for match in matches if is_network_entry(match.entry)]
    return sorted(networks, key=lambda pair: -pair[0].prefixlen)
