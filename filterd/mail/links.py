"""URLs in a message, and the hosts that they lead to."""

import re
from urllib.parse import unquote, urljoin

from msgspec import Struct

from filterd.common.domains import get_registrable_domain, normalize_domain
from filterd.mail.memo import BoundedCache

# Webmail resolves a scheme-relative URL against its own https: origin.
_URL = re.compile(r"[\0-\x20\s]*+(?:(?i:https?|ftp):|(?=[/\\]{2}))[/\\]*+([^/\\?#]*+)")
_SCHEME = re.compile(r"\s*+(?!cid:)[a-z][a-z0-9+.-]*+:", re.IGNORECASE)
_HOST = re.compile(r"(\[[^\]]*+\]|[^:\s]*+)(:\d)?")
_NUMERIC_HOST = re.compile(r"(?>(?:0x[0-9a-f]++|\d++)\.?)++|\[.*")


class Link(Struct, frozen=True, gc=False):
    url: str
    label: str
    host: str
    domain: str  # registrable; empty for a numeric host
    obscured: bool  # by a user name or by escapes in the host
    has_port: bool
    path: str
    wrapper: str = ""  # the host of the link in which this one is embedded


def _parse_authority(authority: str) -> tuple[str, str, bool, bool]:
    _, at, host = authority.rpartition("@")
    host, port = _HOST.match(host).groups()  # type: ignore[union-attr]
    obscured = bool(at) or "%" in host
    host = normalize_domain((unquote(host) if obscured else host).rstrip(".,;!")[-253:])
    return host, "" if _NUMERIC_HOST.fullmatch(host) else get_registrable_domain(host), obscured, port is not None


_AUTHORITIES = BoundedCache(_parse_authority, max_size=4096, max_key_length=100)


def parse_link(url: str, label: str = "") -> Link | None:
    url = _remove_ignored_characters(url)
    match = _URL.match(url)
    return Link(url, label, *_AUTHORITIES[match[1]], url[match.end() :]) if match else None


def join_url(base_url: str, url: str) -> str:
    try:
        return urljoin(base_url, url)
    except ValueError:  # an unbalanced bracket in the host
        return url if has_scheme(url) else base_url


def has_scheme(url: str) -> bool:
    """Whether `url` is absolute and leads out of the message."""
    return bool(_SCHEME.match(_remove_ignored_characters(url)))


def _remove_ignored_characters(url: str) -> str:
    return url.replace("\t", "").replace("\n", "").replace("\r", "")
