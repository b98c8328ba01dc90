"""The signed, expiring tokens in digest links. Every host that shares the store accepts them."""

import time
from typing import NamedTuple

from itsdangerous import BadData, URLSafeTimedSerializer

from filterd.config.settings import Settings
from filterd.store.records import SECONDS_PER_DAY
lazy from filterd.store.store import Store


class LinkScope(NamedTuple):
    """What a token gives access to."""

    held_id: str  # empty for the whole mailbox; the first release's tokens name one message
    mailbox: str


class RecipientLinks:
    def __init__(self, store: Store, settings: Settings) -> None:
        self._signer = URLSafeTimedSerializer(store.values.get_secret("link key"))
        self._lifetime = settings.quarantine.link_days * SECONDS_PER_DAY

    def create_token(self, mailbox: str) -> str:
        return self._signer.dumps(LinkScope("", mailbox))

    def verify_token(self, token: str) -> LinkScope | None:
        """Return None if the token is forged or has expired."""
        try:
            payload, signing_time = self._signer.loads(token, return_timestamp=True)
        except BadData:
            return None
        return LinkScope(*payload) if time.time() - signing_time.timestamp() <= self._lifetime else None
