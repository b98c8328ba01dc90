"""DKIM (RFC 6376 and 8463), verified by dkimpy within limits that keep its running time linear."""

import base64
import codecs
import hashlib
import re
from functools import lru_cache
from typing import Any

import dkim

from filterd.common.domains import get_registrable_domain, normalize_domain
from filterd.mail.headers.authentication import MethodResult
from filterd.signals.dns.resolver import DnsUnavailableError, Resolver

_MAX_SIGNATURES = 4
_MAX_SIGNATURE_BYTES = 4096
_MAX_SIGNED_FIELDS = 200
_MAX_HEADER_BYTES = 200_000
_MAX_HEADER_LINES = 3000
_MAX_KEY_RECORD_LENGTH = 2000  # an 8,192-bit RSA key has 1,416 characters
_MAX_RSA_EXPONENT = 1 << 33
_HEADER_END = re.compile(rb"\n\r?\n")
_LONG_WHITESPACE = re.compile(rb"\s{100}")
_REPEATED_SPACES = re.compile(rb"  +")
_EMPTY_LINES_REVERSED = re.compile(rb"(?:\n\r)*+")
# dkimpy reports malformed signatures and keys with its own errors and with several built-in ones.
_FORMAT_ERRORS = (dkim.DKIMException, dkim.util.InvalidTagValueList, ValueError, LookupError, AssertionError)


async def verify_dkim(resolver: Resolver, raw: bytes, from_domain: str, deadline: float) -> list[MethodResult]:
    """Verify the message's signatures. If there are too many, those of `from_domain`'s organization come first."""
    header_end = _HEADER_END.search(raw, 0, _MAX_HEADER_BYTES)
    header, body = (raw[: header_end.start() + 1], raw[header_end.end() :]) if header_end else (raw, b"")
    if len(header) > _MAX_HEADER_BYTES or header.count(b"\n") > _MAX_HEADER_LINES:
        return [MethodResult("dkim", "permerror", "")]
    try:
        verifier = dkim.DKIM(header.removeprefix(codecs.BOM_UTF8))
    except _FORMAT_ERRORS:
        return [MethodResult("dkim", "permerror", "")]
    fields = [field for field in verifier.headers if field[0].lower() == b"dkim-signature"]
    signatures = [(field, _parse_signature(field[1])) for field in fields[: 5 * _MAX_SIGNATURES]]
    organization = get_registrable_domain(from_domain)
    signatures.sort(key=lambda signature: get_registrable_domain(_get_domain(signature[1])) != organization)
    del signatures[_MAX_SIGNATURES:]
    for _, tags in signatures:
        if tags:
            resolver.start_query(_get_key_name(tags), "TXT")
    body_hashes = _BodyHashes(body)
    return [
        MethodResult("dkim", await _verify(resolver, verifier, field, tags, body_hashes, deadline), _get_domain(tags))
        for field, tags in signatures
    ]


class _BodyHashes(dict[tuple[bool, str], tuple[int, bytes]]):
    """The canonical body's length and hash, keyed by whether canonicalization is relaxed and by the hash's name.

    dkimpy's own canonicalization takes quadratic time on a run of spaces, and is repeated for each signature.
    """

    def __init__(self, body: bytes) -> None:
        self._body = body

    def __missing__(self, key: tuple[bool, str]) -> tuple[int, bytes]:
        is_relaxed, hash_name = key
        body = self._body
        if body.count(b"\n") != body.count(b"\r\n"):
            body = body.replace(b"\r\n", b"\n").replace(b"\n", b"\r\n")
        body += b"\r\n"
        if is_relaxed:
            body = _REPEATED_SPACES.sub(b" ", body.replace(b"\t", b" ")).replace(b" \r\n", b"\r\n")
        line_ends = body[len(body.rstrip(b"\r\n")) :]
        body = body[: len(body) - _EMPTY_LINES_REVERSED.match(line_ends[::-1]).end()]  # type: ignore[union-attr]
        if body or not is_relaxed:
            body += b"\r\n"
        self[key] = len(body), hashlib.new(hash_name, body).digest()
        return self[key]


def _parse_signature(value: bytes) -> dict[bytes, bytes]:
    """Return the tags of a well-formed signature, else none."""
    if len(value) > _MAX_SIGNATURE_BYTES or _LONG_WHITESPACE.search(value):
        return {}
    try:
        tags: dict[bytes, bytes] = dkim.util.parse_tag_value(value)
        dkim.validate_signature_fields(tags)
    except _FORMAT_ERRORS:
        return {}
    return tags


def _get_domain(tags: dict[bytes, bytes]) -> str:
    return normalize_domain(tags.get(b"d", b"").decode(errors="replace"))


def _get_key_name(tags: dict[bytes, bytes]) -> str:
    return f"{normalize_domain(tags[b's'].decode(errors='replace'))}._domainkey.{_get_domain(tags)}"


async def _verify(
    resolver: Resolver,
    verifier: Any,
    field: list[bytes],
    tags: dict[bytes, bytes],
    body_hashes: _BodyHashes,
    deadline: float,
) -> str:
    signed_fields = [name.strip().lower() for name in tags.get(b"h", b"").split(b":")]
    if b"from" not in signed_fields or len(signed_fields) > _MAX_SIGNED_FIELDS:
        return "permerror"
    key_type, _, hash_name = tags[b"a"].decode().partition("-")
    try:
        body_length, body_hash = body_hashes[tags.get(b"c", b"").endswith(b"/relaxed"), hash_name]
        if int(tags.get(b"l", body_length)) < body_length:
            return "policy"  # anyone could have appended the unsigned part
        if base64.b64decode(tags[b"bh"]) != body_hash:
            return "fail"
        records = await resolver.resolve(_get_key_name(tags), "TXT", deadline)
        key = next(filter(None, map(_parse_key, records[:3])), None)
        if key is None or key[2].decode() != key_type:
            return "permerror"
        verifier.pk, verifier.keysize, verifier.ktag, verifier.seqtlsrpt = key
        header_tags = {name: value for name, value in tags.items() if name != b"bh"}
        return "pass" if verifier.verify_sig_process(header_tags, signed_fields, field, None) else "fail"
    except DnsUnavailableError:
        return "temperror"
    except _FORMAT_ERRORS:
        return "permerror"


def _parse_key(record: str) -> tuple[Any, int, bytes, bool] | None:
    return _parse_bounded_key(record) if len(record) <= _MAX_KEY_RECORD_LENGTH else None


@lru_cache(maxsize=512)
def _parse_bounded_key(record: str) -> tuple[Any, int, bytes, bool] | None:
    try:
        key: tuple[Any, int, bytes, bool] = dkim.evaluate_pk("", record)
    except _FORMAT_ERRORS:
        return None
    return None if key[2] == b"rsa" and key[0]["publicExponent"] > _MAX_RSA_EXPONENT else key
