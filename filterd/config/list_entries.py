"""The names that policy settings are keyed by: addresses, domains, networks and tests."""

import re
from ipaddress import ip_network
from typing import Self

from filterd.common.addresses import normalize_address
from filterd.common.domains import load_suffix_list, normalize_domain

_NETWORK = re.compile(r"\[?(?:[\d.*]+|(?i:ipv6:)?[\da-fA-F.]*:[\da-fA-F:.]*)\]?(?:/[\d.]+)?")
_PATTERN = re.compile(r"(?:[^\s@*<>,;]+@)?[\w-]+(?:\.[\w-]+)*")
_TEST_NAME = re.compile(r"[A-Z_][A-Z0-9_]*")
_RESERVED_TOP_LEVEL_DOMAINS = ("example", "internal", "invalid", "lan", "local", "localdomain", "localhost", "test")


def is_network_entry(entry: str) -> bool:
    return "/" in entry and "@" not in entry


class AddressPattern(str):
    """An address, or a domain with its subdomains."""

    SHAPE = "an address or a domain"

    def __new__(cls, text: str) -> Self:
        pattern = text.removeprefix("*@").removeprefix("@")
        pattern = normalize_address(pattern) if "@" in pattern else normalize_domain(pattern)
        if not _PATTERN.fullmatch(pattern) or pattern.rpartition("@")[2].rpartition(".")[2].isdigit():
            raise ValueError(
                f"{text!r} is not {cls.SHAPE}; write one an entry, like ann@example.org or example.org "
                "(a domain covers its subdomains, and there are no wildcards)"
            )
        return super().__new__(cls, pattern)


class ListEntry(str):
    """An `AddressPattern` for the sender, or a client network in CIDR notation."""

    SHAPE = "an address, a domain or an IP network"

    def __new__(cls, text: str) -> Self:
        if _NETWORK.fullmatch(text):
            try:
                network = ip_network(re.sub(r"(?i)[\[\]]|ipv6:", "", text), strict=False)
            except ValueError:
                raise ValueError(f"{text!r} is not an IP network; write it like 192.0.2.7 or 192.0.2.0/24") from None
            return super().__new__(cls, network)
        pattern = AddressPattern(text)
        if "." not in pattern and "@" not in pattern and not _is_top_level_domain(pattern):
            hint = (
                "to act on a test or a rule, use `overrides`" if text.isupper() else f"write a domain, like {text}.com"
            )
            raise ValueError(f"{text!r} is not {cls.SHAPE}, so it can never match; {hint}")
        return super().__new__(cls, pattern)


class MailboxAddress(str):
    SHAPE = "an address"

    def __new__(cls, text: str) -> Self:
        if "@" not in (address := AddressPattern(text)):
            raise ValueError(f"{text!r} is not {cls.SHAPE}; write it like ann@example.org")
        return super().__new__(cls, address)


class TestName(str):
    SHAPE = "the name of a test or a rule"

    def __new__(cls, text: str) -> Self:
        if not _TEST_NAME.fullmatch(text.upper()):
            raise ValueError(f"{text!r} is not {cls.SHAPE}; write it as in X-Spam-Status, like RISKY_ATTACHMENT")
        return super().__new__(cls, text.upper())


def _is_top_level_domain(label: str) -> bool:
    suffix_list = load_suffix_list(True) if "xn--" in label else load_suffix_list()
    return label in _RESERVED_TOP_LEVEL_DOMAINS or bool(suffix_list.publicsuffix(f"a.{label}", accept_unknown=False))
