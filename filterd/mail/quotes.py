"""Separates the text that a message's author wrote from the text that it quotes, forwards or encloses."""

import re

from filterd.common.stages import run_stages
from filterd.mail.findings import create_findings
from filterd.mail.message import Message
from filterd.mail.mime.body import read_body

_QUOTED_LINE = re.compile(r"^[ \t]*+(?:[A-Z]{0,3}>|\|).*+", re.MULTILINE)
# These start an original that has no quote prefixes. Clients translate the words, so only the form counts.
_SEPARATOR = r"-{2,80}+ ?\w[^\n]{3,120}?--[ \t]*+$"  # -----Original Message-----
_ATTRIBUTION = r"(?=[^>\n]{0,200}?(?:\d:\d\d|@))[^\n]{10,300}[:：][ \t]*+$(?!\s{0,20}+>)"  # At 10:00, Ann wrote:
_FIELD = r"\*?\w[\w -]{0,20}+[:：][^\n]{1,300}+"
_ORIGINAL_START = re.compile(rf"^[ \t]*+(?:{_SEPARATOR}|{_ATTRIBUTION})", re.MULTILINE)
_HEADER_BLOCK = re.compile(rf"^[ \t]*+{_FIELD}(?:\s{{1,20}}+{_FIELD}){{2}}", re.MULTILINE)
_REPLY_PREFIX = re.compile(r"(?:\[[^\]]{0,40}\] ?)?[^\W\d]{1,3} ?[:：]")


def read_unquoted_text(message: Message) -> str:
    """The visible body text without quotations, forwarded originals and attachments. Ambiguous text counts as quoted.

    This decodes the body again, so call it only after a match in `Message.text`.
    """
    parts = [part for part in message.parts if part.is_displayed and part.is_inline and not part.is_enclosed]
    text = run_stages(read_body(parts, create_findings(), skip_quotes=True)).visible.get_text()
    text = _ORIGINAL_START.split(text, maxsplit=1)[0]
    # A new message that starts with header fields is a sample file, sent as the body.
    is_reply = "in-reply-to" in message.headers or _REPLY_PREFIX.match(message.subject)
    if is_reply or not _HEADER_BLOCK.match(text):
        text = _HEADER_BLOCK.split(text, maxsplit=1)[0]
    return _QUOTED_LINE.sub("", text)
