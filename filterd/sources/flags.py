"""The seen and deleted flags that mail programs keep in file names and in headers of their own."""

import re
lazy from email.header import decode_header, make_header

from filterd.sources.mailboxes import StoredMessage
from filterd.sources.roles import get_label_role

_HEADER_SIZE = 1 << 16
_HEADER_END = re.compile(rb"\n\r?\n")
# Windows and FAT forbid the colon, so mbsync and Evolution replace it.
_MAILDIR_FLAGS = re.compile(r"[:;!\uf03a]2,([A-Za-z]*)$")
# A mail program writes these above the delivered header, where a sender cannot.
_CLIENT_HEADERS = re.compile(
    rb"(?:From .*+\n)?((?:X-(?:Mozilla-|Account-Key|UIDL|GM-|Gmail-)[\w-]*+:.*+\n(?:[ \t].*+\n)*+)++)"
)
_MOZILLA_STATUS = re.compile(rb"^X-Mozilla-Status(2?): ([0-9a-fA-F]{4,8})\b", re.MULTILINE)
_MOZILLA_READ, _MOZILLA_EXPUNGED, _MOZILLA_IMAP_DELETED = 0x1, 0x8, 0x200000
_GMAIL_LABELS = re.compile(rb"^X-Gmail-Labels:(.*+(?:\n[ \t].*+)*+)", re.MULTILINE)
_MBOX_STATUS = re.compile(
    rb"\n(Status|X-Status|X-Evolution|X-IMAP): ?([A-Z ]{0,8}|[0-9a-f]{8}-[0-9a-f]{4}.*|[\d ]{10,}.*)\r?$", re.MULTILINE
)
_EVOLUTION_DELETED, _EVOLUTION_SEEN = 0x2, 0x10


def parse_maildir_flags(file_name: str) -> str:
    found = _MAILDIR_FLAGS.search(file_name)
    return found[1] if found else ""


def apply_client_headers(message: StoredMessage) -> StoredMessage:
    """Apply Thunderbird's status and Google Takeout's labels."""
    if not (block := _CLIENT_HEADERS.match(message.raw, 0, _HEADER_SIZE)):
        return message
    if labels := _GMAIL_LABELS.search(block[1]):
        text = " ".join(labels[1].decode(errors="replace").split())
        names = (_decode_words(text) if "=?" in text else text).split(",")
        return message._replace(role=get_label_role(names), is_unread="Unread" in map(str.strip, names))
    status = {suffix: int(value, 16) for suffix, value in _MOZILLA_STATUS.findall(block[1])}
    flags = status.get(b"", _MOZILLA_READ)
    is_deleted = flags & _MOZILLA_EXPUNGED or status.get(b"2", 0) & _MOZILLA_IMAP_DELETED
    return message._replace(is_unread=not flags & _MOZILLA_READ, is_deleted=bool(is_deleted))


def apply_mbox_status(message: StoredMessage) -> StoredMessage:
    """Apply the status headers of mutt, Dovecot, UW IMAP and Evolution."""
    end = _HEADER_END.search(message.raw, 0, _HEADER_SIZE)
    fields = dict(_MBOX_STATUS.findall(message.raw, 0, end.start() + 1 if end else _HEADER_SIZE))
    if b"-" in fields.get(b"X-Evolution", b"")[8:9]:
        flags = int(fields[b"X-Evolution"][9:13], 16)
        return message._replace(is_unread=not flags & _EVOLUTION_SEEN, is_deleted=bool(flags & _EVOLUTION_DELETED))
    # X-IMAP marks the pseudo-message that holds the folder's metadata.
    if b"D" in fields.get(b"X-Status", b"") or (b"X-IMAP" in fields and b"FOLDER INTERNAL DATA" in message.raw):
        return message._replace(is_deleted=True)
    return message._replace(is_unread=b"R" not in fields[b"Status"]) if b"Status" in fields else message


def _decode_words(text: str) -> str:
    try:
        return str(make_header(decode_header(text)))
    except Exception:  # unknown charsets, bad base64 and bad bytes each raise their own type
        return text
