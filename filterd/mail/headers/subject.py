"""Tags in the Subject field: adding `policy.subject_prefix`, and removing it and those of other filters."""

import base64
import re

from filterd.mail.headers.results import find_body_offset

_SUBJECT = re.compile(rb"(?im)^subject[ \t]*+:[ \t]*+((?:.*+\n(?=[ \t]))*+[^\r\n]*+)")
_MAX_LINE_LENGTH = 998 - len("Subject: ")
_TAG_TEXT = r"""\ ?(?:(?:possible|probabl[ey]|potential|suspected|likely|maybe|norton|kis|avast|posible)\ ?)?
    (?: (?:anti)?spam(?:verdacht|assassin|fighter|\ suspected|\ detected)? | junk(?:\ mail)? | bulk | phish(?:ing)?
      | unchecked | disarmed | blacklisted | suspicious(?:\ message)? | (?:fraud|virus|filename|dangerous\ content)\?
      | pourriel | ind[eé]sirable | спам | 迷惑メール | 垃圾邮件 | meiwaku )
    [ :=?!\d./%]{0,12}+ (?:\([\d.]{1,6}\))?"""
# amavis, MailScanner, Barracuda, desktop antivirus programs and the like. A score may follow the word.
_LEADING_TAGS = re.compile(
    rf"""(?: (?: [\[{{(<【]{{1,3}} {_TAG_TEXT} [\]}})>】]{{1,3}} | [-*+\#=]{{1,9}} {_TAG_TEXT} [-*+\#=]{{1,9}} ) :?\ ?
           | (?:(?:possible|probable|suspected)\ )? spam (?:-(?:low|med|high))? \ ?\??:\ ? ){{1,5}}""",
    re.IGNORECASE | re.VERBOSE,
)


def _encode_text(text: str) -> bytes:
    return text.encode() if text.isascii() else b"=?utf-8?b?%b?=" % base64.b64encode(text.encode())


def build_prefixed_subject(raw: bytes, prefix: str, line_ending: bytes) -> bytes:
    """The Subject field body of the message `raw` with `prefix`, which is not added twice."""
    found = _SUBJECT.search(raw, 0, find_body_offset(raw))
    value = found[1].lstrip() if found else b""
    plain, spaced = _encode_text(prefix), _encode_text(prefix + " ")
    if value.startswith((plain, spaced)) or not value:
        return value or plain
    # Whitespace between two encoded words is not displayed, so the separator goes inside the first.
    encoded = spaced if value.startswith(b"=?") and not prefix.isascii() else plain
    is_too_long = len(encoded) + len(value.partition(b"\n")[0]) >= _MAX_LINE_LENGTH
    return encoded + line_ending * is_too_long + b" " + value


def prefix_subject(raw: bytes, prefix: str) -> bytes:
    """Change the first Subject field of the message `raw`, or add one."""
    end = find_body_offset(raw)
    line_ending = b"\r\n" if raw[:end].endswith(b"\r\n") else b"\n"
    field = b"Subject: " + build_prefixed_subject(raw, prefix, line_ending)
    if found := _SUBJECT.search(raw, 0, end):
        return raw[: found.start()] + field + raw[found.end() :]
    start = raw.find(b"\n") + 1 if raw.startswith(b"From ") else 0  # an mbox separator stays first
    return raw[:start] + field + line_ending + raw[start:]


def strip_subject_prefix(subject: str, prefix: str) -> str:
    """Undo `prefix_subject` on a decoded subject, so that a tagged copy has the identity of the original."""
    return re.sub(rf"\A(?:{re.escape(' '.join(prefix.split()))}(?: |\Z))+", "", subject)


def strip_leading_tags(subject: str) -> str:
    """Remove the tags that `strip_filter_tag` leaves. That function is part of the identity, so it cannot change."""
    return subject[tags.end() :] if (tags := _LEADING_TAGS.match(subject)) else subject
