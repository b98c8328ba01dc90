"""IP addresses: parsing, and which of them can belong to a host on the internet."""

import socket
from functools import lru_cache
from ipaddress import IPv4Address, IPv6Address, ip_address

type IpAddress = IPv4Address | IPv6Address

_IPV4_MAPPED_PREFIX = bytes(10) + b"\xff\xff"
# RFC 6890, as prefixes of the packed address. Examples and tests use the documentation ranges as public addresses.
_NON_PUBLIC_IPV4_PREFIXES = (
    *[bytes([first]) for first in (0, 10, 127, *range(240, 256))],
    *[bytes([100, second]) for second in range(64, 128)],
    *[bytes([172, second]) for second in range(16, 32)],
    *map(bytes, ([169, 254], [192, 0, 0], [192, 168], [198, 18], [198, 19])),
)
_MAX_ADDRESS_LENGTH = 64


def parse_ip_address(text: str) -> IpAddress | None:
    """Parse an address or an SMTP literal such as `[IPv6:2001:db8::1]`. IPv4-mapped addresses become IPv4."""
    try:
        address = ip_address(_strip_literal(text))
    except ValueError:
        return None
    return (address.ipv4_mapped or address) if isinstance(address, IPv6Address) else address


def is_public_ip_address(text: str) -> bool:
    """Whether `text` is an IP address outside the private, shared, loopback and link-local ranges."""
    return _is_public(_pack_address(text))


@lru_cache(maxsize=4096)
def get_client_network(text: str) -> str:
    """The /24 or /48 network of the address `text`, as an opaque key. It is empty unless the address is public."""
    packed = _pack_address(text)
    return packed[: 3 if len(packed) == 4 else 6].hex() if _is_public(packed) else ""


def _strip_literal(text: str) -> str:
    return text.strip("[]").lower().removeprefix("ipv6:") if len(text) <= _MAX_ADDRESS_LENGTH else ""


def _pack_address(text: str) -> bytes:
    """Empty unless `text` is an address without a zone. This takes a tenth of the time of `parse_ip_address`."""
    text = _strip_literal(text)
    try:
        if ":" in text:
            return socket.inet_pton(socket.AF_INET6, text).removeprefix(_IPV4_MAPPED_PREFIX)
        return socket.inet_pton(socket.AF_INET, text)
    except OSError, ValueError:
        return b""


def _is_public(packed: bytes) -> bool:
    if len(packed) == 16:
        return packed[0] >> 5 == 1  # 2000::/3, which includes 6to4 and Teredo
    return bool(packed) and not packed.startswith(_NON_PUBLIC_IPV4_PREFIXES)
