"""The envelope that Exim writes above the message that it sends to spamd."""

import re

from filterd.common.envelope import Envelope, Recipient

# Exim's Received field follows these lines, so a sender's own fields of the same names are never read.
_PREAMBLE = re.compile(rb"From [^\n]*+\n(?:X-Envelope-From: <([^\n]*)>\r?\n)?X-Envelope-To: ([^\r\n]*+)\r?\n")
_ADDRESS = re.compile(rb'(?>"(?:[^"\\]|\\.)*+"|[^", ])++')


def parse_exim_envelope(start: bytes) -> Envelope | None:
    if not (preamble := _PREAMBLE.match(start)):
        return None
    return Envelope(preamble[1] or b"", tuple(map(Recipient, _ADDRESS.findall(preamble[2]))))
