"""Received lines: which hop crossed our border, and when the message arrived."""

import re
from typing import NamedTuple
lazy from email.utils import mktime_tz, parsedate_tz

from filterd.common.ip_addresses import is_public_ip_address
from filterd.common.trust import NO_TRUST, TrustBoundary
from filterd.mail import limits
from filterd.mail.encoding.charsets import encode_header_bytes
from filterd.mail.memo import BoundedCache

_IP_ADDRESS = re.compile(
    r"(?<!=)[\[( @](?:ipv6:)?(?:::ffff:)?"
    r"(\d{1,3}\.\d{1,3}\.\d{1,3}\.\d{1,3}|[0-9a-f]{0,4}:[0-9a-f]{0,4}:[0-9a-f:]{1,34})[\])]"
)
# Exim's and qmail's notations. Postfix and Sendmail put the HELO name first.
_HELO_COMMENT = re.compile(r"(?<![^( ])[he]{2}lo(?:=([^ )]*+)| ([^)]*+))\)?")
_VERIFIED_NAME = re.compile(r"\((?:[^ @()]*+@)?([a-z0-9_.-]++) ?\[")
_COMMENT = r"\((?:[^()]++|\([^()]*+\))*+\)"
# The HELO name, comments and the recipient are the sender's text, so "by" and "with" count only in their positions.
_CLAUSES = re.compile(
    rf"from ((?:[^ (]{{256,}}+[^(]*+|[^ ]*+)(?:[^ (]++|{_COMMENT}|(?! by ).)*+)"
    rf"(?: by ([^ ;]*+)(?: ?{_COMMENT})*+(?: with (\w++))?)?"
)
# Hops that move a message after the site has accepted it: retrieval, final delivery and Exchange Online's own routing.
_INTERNAL_PROTOCOLS = ("pop3", "imap", "lmtp", "utf8lmtp", "https", "mapi")
_INTERNAL_RECEIVERS = (".prod.outlook.com", ".outlook.office365.com", ".prod.exchangelabs.com")
_MAX_FIELD_LENGTH = 1000
_MAX_BORDER_FIELD_LENGTH = 4000  # an SMTP command, and so a HELO name, can have 2,048 bytes


class Client(NamedTuple):
    """The SMTP client of one hop, in the same form whichever MTA wrote the field."""

    helo: str
    name: str  # from reverse DNS; empty when unknown
    address: str


def _parse_public_client(clause: str) -> Client | None:
    """`clause` is the text between "from" and "by"."""
    first, _, rest = encode_header_bytes(clause).decode("latin-1").partition(" ")
    if len(first) > 255:  # a relay may have folded the name
        rest = rest[max(rest.find("("), 0) :]
    name_match = _VERIFIED_NAME.match(rest)
    helo_match = _HELO_COMMENT.search(rest) if "lo=" in rest or "lo " in rest else None
    if helo_match:
        rest = rest[: helo_match.start()] + rest[helo_match.end() :]
    address_match = _IP_ADDRESS.search(" " + rest) or _IP_ADDRESS.search(" " + first)
    if not address_match or not is_public_ip_address(address_match[1]):
        return None
    if helo_match:
        helo, name = helo_match[1] or helo_match[2] or "", first
    elif name_match:
        helo, name = first, name_match[1]
    else:
        helo = name = first
    if name == "unknown" or name.startswith("["):
        name = ""
    return Client(helo[:255], name.rstrip("."), address_match[1])


_CLIENTS = BoundedCache(_parse_public_client, max_size=1024, max_key_length=200)


def find_external_hop(
    received: list[str], trust: TrustBoundary = NO_TRUST, skips_internal_hops: bool = True
) -> tuple[Client | None, list[bytes]]:
    """The first public client that is not a trusted relay, and the fields below its own, without their dates."""
    for index, line in enumerate(received[: limits.HOPS]):
        if not (clauses := _CLAUSES.match(" ".join(line[:_MAX_BORDER_FIELD_LENGTH].lower().split()))):
            continue
        from_clause, receiver, protocol = clauses.groups("")
        if skips_internal_hops and (protocol.startswith(_INTERNAL_PROTOCOLS) or receiver.endswith(_INTERNAL_RECEIVERS)):
            continue
        if (client := _CLIENTS[from_clause]) and not trust.is_trusted_relay(client.address):
            earlier_fields = received[index + 1 : index + limits.HOPS]
            return client, [
                encode_header_bytes(line[:_MAX_FIELD_LENGTH].partition(";")[0].replace("\n", ""))
                for line in earlier_fields
            ]
    return None, []


def is_authenticated_submission(field: str) -> bool:
    """Whether the Received field has one of RFC 3848's protocol names for an authenticated client, such as ESMTPSA."""
    clauses = _CLAUSES.match(" ".join(field[:_MAX_BORDER_FIELD_LENGTH].lower().split()))
    return bool(clauses and (clauses[3] or "").endswith(("smtpa", "smtpsa")))


def parse_date(value: str) -> int | None:
    try:
        parsed = parsedate_tz(value[:100])
        return mktime_tz(parsed) if parsed else None
    except ValueError, OverflowError, IndexError:
        return None


def get_arrival_time(top_received: bytes, date: str) -> int | None:
    return parse_date(top_received.rpartition(b";")[2].decode("latin-1")) or parse_date(date)
