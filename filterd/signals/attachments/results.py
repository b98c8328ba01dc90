"""What the format readers yield, and what the extraction subprocess exchanges with its parent."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import StrEnum

from msgspec import Struct


class Indicator(StrEnum):
    ARCHIVE_ENCRYPTED = "ARCHIVE_ENCRYPTED"
    ATTACHMENT_MACRO = "ATTACHMENT_MACRO"
    ATTACHMENT_PASSWORD_FORM = "ATTACHMENT_PASSWORD_FORM"
    ATTACHMENT_SCRIPT = "ATTACHMENT_SCRIPT"
    ATTACHMENT_TYPE_MISMATCH = "ATTACHMENT_TYPE_MISMATCH"
    ATTACHMENT_UNREADABLE = "ATTACHMENT_UNREADABLE"
    QR_CODE_LINK = "QR_CODE_LINK"
    RISKY_ATTACHMENT = "RISKY_ATTACHMENT"
    WEB_PAGE_ATTACHED = "WEB_PAGE_ATTACHED"


class Request(Struct, array_like=True):
    name: str
    media_type: str
    charset: str
    content: bytes
    is_deep: bool  # also decode images and read the pages of documents
    cpu_timeout: float


class Finding(Struct, tag=True, array_like=True):
    indicator: Indicator
    predicate: str  # completes a sentence whose subject is the file, such as "contains a macro"
    path: tuple[str, ...] = ()  # the attachment's name, then that of each nested member


class Text(Struct, tag=True, array_like=True):
    text: str


class Url(Struct, tag=True, array_like=True):
    url: str
    label: str = ""


class Done(Struct, tag=True, array_like=True):
    """Ends the reply to a request. The subprocess also sends it once when it has started."""

    cpu_seconds: float = 0
    error: str = ""  # a fault of the installation, which says nothing about the attachment


@dataclass(frozen=True, slots=True)
class Member:
    """A file inside another. `read(size)` is valid until the reader's next item, and None if only the name is known."""

    name: str
    read: Callable[[int], bytes] | None = None
    media_type: str = ""


type Result = Finding | Text | Url
type Item = Result | Member
