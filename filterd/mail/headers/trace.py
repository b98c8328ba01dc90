"""Trace fields, read from the raw message with the line boundaries that the MTA saw.

The rest of the parser first repairs line ends and rejoins long lines. That would let a sender assemble a field
which the MTA's header checks never saw.
"""

from filterd.common.trust import TrustBoundary
from filterd.mail import limits
from filterd.mail.headers.fields import read_raw_fields
from filterd.mail.keywords import KeywordTable

_NAMES = ("received", "authentication-results", "dkim-signature", "return-path", "x-spf-results")
_TRACE_NAMES = KeywordTable({name: name for name in _NAMES})
_BOM = b"\xef\xbb\xbf"


class TraceFields:
    """The values of each trace field from the top down, still folded, with 8-bit bytes as surrogates."""

    __slots__ = ("authentication_results", "dkim_signatures", "raw", "received", "return_path", "trust")

    def __init__(self, raw: bytes, trust: TrustBoundary) -> None:
        self.raw, self.trust = raw, trust
        self.return_path: str | None = None
        self.received: list[str] = []
        self.authentication_results: list[str] = []
        self.dkim_signatures: list[str] = []
        if b"\n" not in raw:  # a file with CR line ends
            raw = raw[: limits.HEADER_BYTES].replace(b"\r", b"\n")
        start = len(_BOM) if raw.startswith(_BOM) else 0
        policy_results = []
        for name, text in read_raw_fields(raw, start, _TRACE_NAMES):
            match name:
                case "received":
                    self.received.append(text)
                case "authentication-results":
                    self.authentication_results.append(text)
                case "dkim-signature":
                    self.dkim_signatures.append(text)
                case "return-path" if self.return_path is None:
                    self.return_path = text
                # deploy/postfix/main.cf renames SPF results. Only a policy service can put them above Received.
                case "x-spf-results" if not self.received:
                    policy_results.append(text)
        if self.received:
            self.authentication_results[:0] = policy_results
