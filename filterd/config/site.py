"""The settings that describe the site, and those of its DNS checks."""

import contextlib
import re
from typing import Annotated

from msgspec import Meta, Struct

from filterd.common.domains import normalize_domain
from filterd.common.ip_addresses import parse_ip_address
from filterd.config.schema import SettingError
from filterd.config.socket_address import Network, SocketAddress

_DNS_PORT = 53


class Domain(str):
    """A normalized domain name."""

    SHAPE = "a domain"

    def __new__(cls, text: str) -> Domain:
        domain = normalize_domain(text.removeprefix("@"))
        if not re.fullmatch(r"[\w-]{1,63}(?:\.[\w-]{1,63})+", domain, re.ASCII) or parse_ip_address(domain):
            raise ValueError(f"{text!r} is not {cls.SHAPE}; write one per entry, like example.org, without wildcards")
        return super().__new__(cls, domain)


class NameServer(SocketAddress):
    """The IP address of a DNS resolver, with an optional port."""

    SHAPE = "an IP address with an optional port"

    def __init__(self, text: str) -> None:
        address = parse_ip_address(text)
        with contextlib.suppress(ValueError):
            super().__init__(f"[{address}]:{_DNS_PORT}" if address else text)
        if not parse_ip_address(self.host):
            raise ValueError(f"{text!r} is not {self.SHAPE}; write it like 127.0.0.1 or 127.0.0.1:53")


class SiteSettings(Struct, frozen=True, kw_only=True):
    domains: Annotated[
        tuple[Domain, ...],
        Meta(
            description="Your own domains, with their subdomains. Mail that imitates them is tagged.",
            examples=[["example.org"]],
        ),
    ] = ()
    protected_names: Annotated[
        tuple[str, ...],
        Meta(
            description="People whose name is tagged when it comes from an unknown outside address. Needs `domains`.",
            examples=[["Margaret Hale"]],
        ),
    ] = ()
    trusted_relays: Annotated[
        tuple[Network, ...],
        Meta(
            description="Addresses and networks of backup MX hosts and gateways. The client is the hop before them.",
            examples=[["203.0.113.25"]],
        ),
    ] = ()
    trusted_forwarders: Annotated[
        tuple[Domain, ...],
        Meta(
            description="Mailing lists and forwarders whose SPF or DKIM pass excuses a DMARC failure.",
            examples=[["lists.example.net"]],
        ),
    ] = ()

    def __post_init__(self) -> None:
        if self.protected_names and not self.domains:
            raise SettingError(
                "protected_names", "protected_names needs `domains`, or those people's own mail would be tagged"
            )
        for name in self.protected_names:
            if "@" in name or not any(map(str.isalpha, name)):
                raise SettingError("protected_names", f"{name!r} is not a name; write it like Margaret Hale")


class DnsSettings(Struct, frozen=True, kw_only=True):
    enabled: Annotated[
        bool, Meta(description="Verify SPF, DKIM and DMARC, and query the blocklists. If false, no query is sent.")
    ] = False
    nameservers: Annotated[
        tuple[NameServer, ...],
        Meta(description="The resolvers to query. Unset, those in `/etc/resolv.conf`.", examples=[["127.0.0.1:53"]]),
    ] = ()
    timeout_seconds: Annotated[
        float, Meta(gt=0, le=20, description="The deadline for all of one message's lookups.")
    ] = 2
    ip_blocklists: Annotated[
        tuple[Domain, ...], Meta(description="DNS blocklists of client addresses.", examples=[["bl.example"]])
    ] = ()
    domain_blocklists: Annotated[
        tuple[Domain, ...], Meta(description="DNS blocklists of the domains in links.", examples=[["dbl.example"]])
    ] = ()
