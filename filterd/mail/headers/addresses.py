"""Mail addresses and the domains behind them."""

import re
from typing import NamedTuple

from filterd.common.addresses import get_address_domain, normalize_address
from filterd.common.domains import MAX_DOMAIN_LENGTH, get_registrable_domain

_QUOTED = re.compile(r'"(?>[^"\\]++|\\.)*+"')
_QUOTED_OR_COMMENT = re.compile(_QUOTED.pattern + r"|\((?>[^()\\]++|\\.|\([^()]*+\))*+\)")
_BRACKETED = re.compile(r"<([^<>]*+)>")
_BARE_ADDRESS = re.compile(r"""(?<![^\s<>(),;:"])[^\s<>(),;:"@]++@[^\s<>(),;:"]++""")


class Mailbox(NamedTuple):
    name: str
    address: str  # normalized
    domain: str  # registrable


def parse_mailbox(value: str) -> Mailbox:
    """The first mailbox in a header's value. Decode the name afterwards: it could pose as an address."""
    value = value[:1000]
    unquoted = _mask_matches(_QUOTED, value) if '"' in value else value
    # Mail clients ignore an address in a comment if there is another.
    if "(" in unquoted and "@" in (uncommented := _mask_matches(_QUOTED_OR_COMMENT, value)):
        unquoted = uncommented
    if match := _BRACKETED.search(unquoted):
        name, address = value[: match.start()], value[match.start(1) : match.end(1)]
    elif match := _BARE_ADDRESS.search(unquoted):
        name, address = value[: match.start()] + value[match.end() :], match[0]
    else:
        name, address = value, ""
    address = normalize_address(address)
    return Mailbox(
        name.strip(' "()'), address, get_registrable_domain(get_address_domain(address)[-MAX_DOMAIN_LENGTH:])
    )


def _mask_matches(pattern: re.Pattern[str], value: str) -> str:
    return pattern.sub(lambda match: " " * len(match[0]), value)
