from ipaddress import IPv4Address, IPv4Network

import pytest
from hypothesis import given
from hypothesis import strategies as st

from filterd.common.ip_addresses import get_client_network, is_public_ip_address, parse_ip_address

DOCUMENTATION_NETWORKS = list(map(IPv4Network, ("192.0.2.0/24", "198.51.100.0/24", "203.0.113.0/24")))


@pytest.mark.parametrize(
    "text", ["192.0.2.7", "[203.0.113.5]", "::ffff:198.51.100.7", "[IPv6:2001:DB8::1]", "2002:c000:207::1", "11.0.0.1"]
)
def test_public_addresses(text):
    assert is_public_ip_address(text)


@pytest.mark.parametrize(
    "text",
    ["10.0.0.1", "100.64.0.1", "127.0.0.1", "0.0.0.0", "::1", "fd00::2", "::ffff:10.0.0.1", "300.1.1.1", "a", ""],
)
def test_private_and_invalid_addresses(text):
    assert not is_public_ip_address(text)


@pytest.mark.parametrize("first", [0, 9, 10, 100, 127, 169, 172, 192, 198, 203, 224, 239, 240, 255])
def test_ipv4_ranges_are_those_of_the_standard_library(first):
    for address in [IPv4Address(bytes([first, second, third, 1])) for second in range(256) for third in (0, 2)]:
        expected = address.is_global or any(address in network for network in DOCUMENTATION_NETWORKS)
        assert is_public_ip_address(str(address)) == expected, address


@given(st.ip_addresses(network="2000::/3"))
def test_a_client_network_is_the_same_in_every_notation(address):
    notations = (address.compressed, address.exploded.upper(), f"[IPv6:{address}]")
    assert set(map(get_client_network, notations)) == {address.packed[:6].hex()}


def test_a_zone_is_parsed_but_never_public():
    assert str(parse_ip_address("fe80::1%eth0")) == "fe80::1%eth0"
    assert not is_public_ip_address("fe80::1%eth0")
