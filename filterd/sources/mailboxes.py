"""The types that all mail sources share."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import NamedTuple

from filterd.common.errors import FilterdError

MAX_MESSAGE_SIZE = 256 << 20
# One request to a mail server fetches at most this much.
FETCH_BATCH_COUNT = 500
FETCH_BATCH_BYTES = 16 << 20

type SkipCallback = Callable[[str], None]


class Role(StrEnum):
    """What training does with a mailbox."""

    HAM = "ham"
    SPAM = "spam"
    SENT = "sent"
    SKIPPED = "skipped"


class StoredMessage(NamedTuple):
    name: str
    raw: bytes
    is_unread: bool = False  # False also when the format has no such flag
    is_deleted: bool = False
    role: Role | None = None  # from Gmail's labels, which override the mailbox


class MessageEntry(NamedTuple):
    """A message in a mailbox's listing."""

    timestamp: float
    key: str  # unique in its mailbox
    size: int = 0
    is_unread: bool = False
    role: Role | None = None


@dataclass(eq=False)
class Mailbox(ABC):
    user: str
    name: str
    role: Role

    @abstractmethod
    def list_messages(self) -> Iterable[MessageEntry]:
        """List the messages that are not marked deleted."""

    @abstractmethod
    def read_messages(self, entries: Sequence[MessageEntry], on_skip: SkipCallback) -> Iterator[StoredMessage]:
        """Read those of `entries` that still exist, in any order, without changing their flags."""

    @abstractmethod
    def get_message_name(self, entry: MessageEntry) -> str:
        """Return the `name` that `read_messages` gives the message."""


def check_message_size(name: str, size: int) -> None:
    if size > MAX_MESSAGE_SIZE:
        raise FilterdError(f"{name} has a message of more than {MAX_MESSAGE_SIZE >> 20} MB")
