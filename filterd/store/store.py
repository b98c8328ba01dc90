"""The repositories of one database. Every call blocks, and raises StoreError when the database fails."""

from filterd.config.settings import Settings
from filterd.store.database import Database
from filterd.store.history import History
from filterd.store.learning.repository import LearningRepository
from filterd.store.quarantine import Quarantine
from filterd.store.records import VerdictRecord, is_valid_id
from filterd.store.reports import Reports
from filterd.store.senders.repository import SenderRepository
from filterd.store.training_examples import TrainingExampleRepository
from filterd.store.values import DatabaseModelRepository, NamedValues

_UPGRADE_INDEX_SECONDS = 30  # well within a worker's start-up timeout; the daemon indexes the rest in the background


class Store:
    def __init__(self, database: Database, settings: Settings) -> None:
        self.database = database
        self.values = NamedValues(database)
        self.models = DatabaseModelRepository(database)
        self.training_examples = TrainingExampleRepository(database)
        self.senders = SenderRepository(database)
        self.apply_settings(settings)
        database.on_upgraded = lambda: self.history.index_blocks(_UPGRADE_INDEX_SECONDS)

    def apply_settings(self, settings: Settings) -> None:
        """Apply new limits, as after a reload."""
        aliases = {str(alias): settings.policy.get_mailbox(alias) for alias in settings.policy.aliases}
        self.quarantine = Quarantine(self.database, settings.quarantine, aliases)
        self.history = History(self.database, settings.history, self.quarantine, aliases)
        self.reports = Reports(self.database, settings.reports)
        self.learning = LearningRepository(self.database, settings.reports)

    def find_verdict(self, verdict_id: str) -> tuple[VerdictRecord, bytes | None] | None:
        """The verdict with `verdict_id`, and the raw message if it is held."""
        if not is_valid_id(verdict_id):
            return None
        if held := self.quarantine.get_message(verdict_id):
            return held.verdict, self.quarantine.get_raw_message(verdict_id)
        verdict = self.history.get_verdict(verdict_id)
        return (verdict, None) if verdict else None

    def check_writable(self) -> None:
        """Raise StoreError unless the store can be written."""
        with self.database.begin_write() as connection:
            self.database.add_to_counter(connection, "checks", 1)

    def close(self) -> None:
        self.database.close()
