"""The allow and block entries that recipients keep for themselves."""

from collections import defaultdict
from typing import Literal, NamedTuple

from sqlalchemy import func, select

from filterd.common.errors import FilterdError
from filterd.policy.recipient_lists import OwnLists
from filterd.store.clock import get_time
from filterd.store.database import Database
from filterd.store.schema import GENERATION, recipient_lists

MAX_ENTRIES_PER_MAILBOX = 500
_REVISION_COUNTER = "recipient lists"

type ListName = Literal["allow", "block"]


class ListEntry(NamedTuple):
    mailbox: str
    pattern: str  # an address or a domain
    list_name: ListName
    time: float


class RecipientListRepository:
    def __init__(self, database: Database) -> None:
        self._database = database

    def set_entry(self, mailbox: str, pattern: str, list_name: ListName | None) -> None:
        """Put `pattern` on one of the mailbox's lists, or with no `list_name` on neither."""
        of_mailbox = recipient_lists.c.recipient == mailbox
        with self._database.begin_write() as connection:
            self._database.add_to_counter(connection, _REVISION_COUNTER, 1)  # also serializes the writers
            connection.execute(recipient_lists.delete().where(of_mailbox, recipient_lists.c.entry == pattern))
            if list_name:
                if connection.execute(select(func.count()).where(of_mailbox)).scalar_one() >= MAX_ENTRIES_PER_MAILBOX:
                    raise FilterdError(f"A mailbox can have {MAX_ENTRIES_PER_MAILBOX} entries. Remove one first.")
                row = {"recipient": mailbox, "entry": pattern, "list_name": list_name, "time": get_time()}
                connection.execute(recipient_lists.insert(), row)

    def get_entries(self, mailbox: str) -> list[ListEntry]:
        query = recipient_lists.select().where(recipient_lists.c.recipient == mailbox)
        with self._database.begin_read() as connection:
            return sorted(map(ListEntry._make, connection.execute(query)))

    def get_newest_entries(self, limit: int) -> tuple[list[ListEntry], int]:
        """The newest entries of all mailboxes, and the total number of entries."""
        query = recipient_lists.select().order_by(recipient_lists.c.time.desc()).limit(limit)
        with self._database.begin_read() as connection:
            entry_count = connection.execute(select(func.count()).select_from(recipient_lists)).scalar_one()
            return list(map(ListEntry._make, connection.execute(query))), entry_count

    def get_revision(self) -> tuple[int, int]:
        """A value that changes with any entry, and when the store is restored. Every worker polls it."""
        with self._database.begin_read() as connection:
            counters = dict(self._database.execute_sql(connection, "SELECT name, value FROM counters"))
        return counters.get(_REVISION_COUNTER, 0), counters.get(GENERATION, 0)

    def load_lists(self) -> dict[str, OwnLists]:
        patterns: defaultdict[str, dict[str, list[str]]] = defaultdict(lambda: {"allow": [], "block": []})
        with self._database.begin_read() as connection:
            for mailbox, pattern, list_name, _ in connection.execute(recipient_lists.select()):
                patterns[mailbox][list_name].append(pattern)
        return {mailbox: OwnLists(*map(frozenset, lists.values())) for mailbox, lists in patterns.items()}
