"""GTUBE, the standard test string that makes a message spam under any model."""

from filterd.mail.message import Message
from filterd.mail.quotes import read_unquoted_text

GTUBE = "XJS*C4JDBQADN1.NSBN3*2IDNEN*GTUBE-STANDARD-ANTI-UBE-TEST-EMAIL*C.34X"


def has_gtube(message: Message) -> bool:
    """Whether the author wrote the string in the visible body. A reply, forward or bounce that quotes it is no test."""
    return GTUBE in message.text and GTUBE in read_unquoted_text(message)
