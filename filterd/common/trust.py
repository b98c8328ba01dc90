"""Which parts of a message's header the site's own servers wrote."""

from functools import lru_cache
from ipaddress import IPv4Network, IPv6Network, ip_network
from typing import NamedTuple

from filterd.common.ip_addresses import parse_ip_address


class TrustBoundary(NamedTuple):
    authserv_id: str | None = None
    trusted_relays: tuple[str, ...] = ()  # networks
    subject_prefix: str | None = None  # what filterd itself puts before the subject of tagged mail

    def is_trusted_relay(self, address: str) -> bool:
        if not self.trusted_relays or not (parsed := parse_ip_address(address)):
            return False
        return any(parsed in network for network in _parse_networks(self.trusted_relays))


@lru_cache(maxsize=4)
def _parse_networks(networks: tuple[str, ...]) -> list[IPv4Network | IPv6Network]:
    return list(map(ip_network, networks))


NO_TRUST = TrustBoundary()
