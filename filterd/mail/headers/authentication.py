"""SPF, DKIM and DMARC results from the site's own Authentication-Results fields (RFC 8601)."""

import binascii
import re
from collections.abc import Container, Iterator, Sequence
from functools import cache
from typing import NamedTuple

from filterd.common.domains import get_registrable_domain, is_same_or_subdomain, normalize_domain
from filterd.mail.encoding.charsets import encode_header_bytes
from filterd.mail.headers.trace import TraceFields

# A sender chooses the text of comments and quoted strings, so neither may be read as a result.
_DELIMITER = re.compile(r'(\\.|[()"])')
_RESULT = re.compile(r"\s*+(spf|dkim|dmarc)(?:/1)?\s*+=\s*+(\w++)((?:\s++[\w.-]++\s*+=\s*+\S*+)*+)(\s*+\S)?")
_PROPERTY = re.compile(r"([\w.-]++)\s*+=\s*+(\S*+)")
# The first property that is present names the authenticated domain.
_DOMAIN_PROPERTIES = {"spf": ("smtp.mailfrom",), "dkim": ("header.d", "header.i"), "dmarc": ("header.from",)}
_IDENTITY_TAG = re.compile(r"(?:^|;)\s*+i\s*+=([^;]*+)")
_PLAIN_IDENTITY = re.compile(rb"[\w.+=/\x80-\xff-]*+@[\w.\x80-\xff-]++")
# OpenDMARC writes "(p=reject dis=none)", rspamd "(policy=reject)", and others "policy.dmarc=reject".
_DMARC_POLICY = re.compile(
    r"\bdmarc=fail[^;]{0,300}?[\s(](?:p|policy|policy\.dmarc)=(none|quarantine|reject)\b", re.IGNORECASE
)
_FAILURES = ("fail", "softfail")
_VERIFIED_INDICATOR = "FROM_AUTHENTICATED"
_MAX_FIELD_COUNT = 20
_MAX_FIELD_LENGTH = 8000


class MethodResult(NamedTuple):
    method: str  # "spf", "dkim" or "dmarc"
    result: str  # such as "pass" or "temperror"
    domain: str  # empty if unknown


class Authentication(NamedTuple):
    verified: bool = False  # a check passed for the domain in From
    failed: frozenset[str] = frozenset()  # the methods that failed
    results: tuple[MethodResult, ...] = ()
    dmarc_policy: str = ""  # "none", "quarantine" or "reject"; empty if unknown

    @property
    def has_failed(self) -> bool:
        """Whether a check failed, and none verified the sender."""
        return bool(self.failed) and not self.verified

    def to_indicators(self) -> dict[str, float]:
        indicators = {f"{method.upper()}_FAILED": 1.0 for method in self.failed}
        return indicators | {_VERIFIED_INDICATOR: 1.0} if self.verified else indicators

    @classmethod
    def from_indicators(cls, names: Container[str]) -> Authentication:
        failed = frozenset([method for method in _DOMAIN_PROPERTIES if f"{method.upper()}_FAILED" in names])
        return cls(_VERIFIED_INDICATOR in names, failed)


def read_authentication(trace: TraceFields, authserv_id: str, from_domain: str) -> Authentication:
    """Read the fields written under `authserv_id`. `from_domain` is the From address's whole, normalized domain."""
    results: list[MethodResult] = []
    dmarc_policy = ""
    for field in trace.authentication_results[:_MAX_FIELD_COUNT]:
        if not (prefix := _compile_authserv_id(authserv_id).match(field)):
            continue
        value = field[prefix.end() : _MAX_FIELD_LENGTH]
        is_reliable = len(field) <= _MAX_FIELD_LENGTH and not _may_contain_injection(field, trace)
        results += [item for item in _parse_results(value) if is_reliable or item.result in _FAILURES]
        if not dmarc_policy and (match := _DMARC_POLICY.search(value)):
            dmarc_policy = match[1].lower()
    return summarize_results(results, from_domain, dmarc_policy)


def summarize_results(results: Sequence[MethodResult], from_domain: str, dmarc_policy: str) -> Authentication:
    """Nothing verifies an empty `from_domain`. One passing signature excuses a failing one."""
    passes = [item for item in results if item.result == "pass"]
    failed = {item.method for item in results if item.result in _FAILURES}
    failed -= {item.method for item in passes} - {"dmarc"}
    verified = "dmarc" not in failed and any(is_authoritative_domain(item.domain, from_domain) for item in passes)
    return Authentication(verified, frozenset(failed), tuple(results), dmarc_policy)


def is_authoritative_domain(domain: str, from_domain: str) -> bool:
    """Whether `domain` is `from_domain`, or a parent of it that is not a public suffix."""
    return is_same_or_subdomain(from_domain, domain) and len(domain) >= len(get_registrable_domain(from_domain))


@cache
def _compile_authserv_id(authserv_id: str) -> re.Pattern[str]:
    """Match only spellings that deploy/postfix/main.cf removes from incoming mail. OpenDMARC may append a job id."""
    return re.compile(rf"[ \t\n]*+{re.escape(authserv_id)}(?:/\w++)?(?=[ \t\n;])", re.IGNORECASE | re.ASCII)


def _may_contain_injection(field: str, trace: TraceFields) -> bool:
    """OpenDKIM copies a signature's decoded `i=` tag into `field` unquoted, where it can imitate any result."""
    return "header.i" in field and not all(
        _PLAIN_IDENTITY.fullmatch(binascii.a2b_qp(encode_header_bytes(identity.strip())))
        for signature in trace.dkim_signatures
        for identity in _IDENTITY_TAG.findall(signature)
    )


def _parse_results(value: str) -> Iterator[MethodResult]:
    """A result's domain is empty if its properties are ambiguous."""
    value = encode_header_bytes(value).decode(errors="replace").lower()
    if value.lstrip("; \t\n").startswith("spf"):
        # An SPF policy service ends its field with a comment that has the envelope sender, unescaped.
        value = value.partition("; envelope-from=")[0]
    for clause in _remove_free_text(value).split(";")[1:]:
        if not (match := _RESULT.match(clause)):
            continue
        method, result, property_text, trailing_text = match.groups()
        pairs = _PROPERTY.findall(property_text)
        properties = dict(pairs)
        identity = next((properties[name] for name in _DOMAIN_PROPERTIES[method] if name in properties), "")
        is_ambiguous = trailing_text or len(properties) < len(pairs)
        yield MethodResult(method, result, "" if is_ambiguous else normalize_domain(identity.rpartition("@")[2]))


def _remove_free_text(value: str) -> str:
    """Remove comments, and replace the separators inside quoted strings."""
    kept = []
    depth, is_quoted = 0, False
    for token in _DELIMITER.split(value):
        if token == '"' and not depth:
            is_quoted = not is_quoted
        elif is_quoted:
            kept.append(re.sub(r"[;\s]", "_", token))
        elif token in ("(", ")"):
            depth = depth + 1 if token == "(" else max(depth - 1, 0)
        elif not depth:
            kept.append(token)
    return "".join(kept)
