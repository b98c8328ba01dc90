"""The allow and block entries that recipients keep for themselves, as each worker holds them in memory."""

from collections.abc import Mapping
from typing import NamedTuple, Protocol


class OwnLists(NamedTuple):
    allow: frozenset[str]
    block: frozenset[str]


class RecipientListSource(Protocol):
    def get_revision(self) -> object: ...

    def load_lists(self) -> Mapping[str, OwnLists]: ...


class RecipientLists:
    """One thread reloads it while others read `by_mailbox`."""

    def __init__(self) -> None:
        self.by_mailbox: Mapping[str, OwnLists] = {}
        self._revision: object = None

    def reload_lists(self, source: RecipientListSource) -> None:
        if (revision := source.get_revision()) != self._revision:
            self.by_mailbox, self._revision = source.load_lists(), revision
