"""SpamAssassin by default files spam as an attachment to its report, which a model must not learn from."""

import re

_SIGNATURE = b"\nX-Spam-Checker-Version: SpamAssassin"
_HEADER_BYTES = 4096
_ORIGINAL = re.compile(
    rb"\n(--[-=_.\w]{1,70}+)\r?\nContent-Type: (?:message/rfc822|text/plain); x-spam-type=original\r?\n"
    rb"(?>Content-.{1,200}+\n){0,5}+\r?\n"
)


def unwrap_spamassassin_report(raw: bytes) -> bytes:
    """For stored mail only. On the wire, a sender could put spam in the report and ham in the attachment."""
    if raw.find(_SIGNATURE, 0, _HEADER_BYTES) >= 0 and (found := _ORIGINAL.search(raw)):
        end = raw.rfind(b"\n" + found[1] + b"--")
        if end > found.end():
            return raw[found.end() : end]
    return raw
