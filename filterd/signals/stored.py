"""Authentication results as they were at delivery. A later lookup could leak the label, as spam domains expire."""

from collections.abc import Sequence
from contextlib import closing

from filterd.config.settings import Settings
from filterd.mail.headers.authentication import Authentication
from filterd.mail.message import Message
from filterd.store import open_store


def restore_authentication(settings: Settings, messages: Sequence[Message]) -> None:
    """Give each message the results of filterd's own checks, if the history still has its first verdict."""
    with closing(open_store(settings)) as store:
        verdicts = store.history.get_first_verdicts(message.identity for message in messages)
    for message in messages:
        if verdict := verdicts.get(message.identity):
            authentication = Authentication.from_indicators(verdict.signals)
            if authentication.verified or authentication.failed:
                message.authentication = authentication
