"""Which stored messages may be learnt under a label."""

from collections import Counter
from collections.abc import Iterable, Iterator

from filterd.common.trust import TrustBoundary
from filterd.mail.message import parse_message
from filterd.sources.files import check_paths, read_location
from filterd.sources.formats import is_message
from filterd.sources.forwarded import extract_attached_messages, is_from_site_user
from filterd.sources.mailboxes import Role, SkipCallback, StoredMessage
from filterd.sources.roles import is_ham_report_address


class MessageSelector:
    """Filters messages, and counts the notable cases, so that `report_counts` can summarize each in one line."""

    def __init__(self, trust: TrustBoundary, on_skip: SkipCallback) -> None:
        self._trust = trust
        self._on_skip = on_skip
        self._counts: Counter[str] = Counter()
        self._first_names: dict[str, str] = {}

    def select_messages(self, messages: Iterable[StoredMessage], role: Role) -> Iterator[StoredMessage]:
        for message in messages:
            if message.is_deleted:
                self._count_case("marked as deleted, and skipped", message)
            elif not is_message(message.raw) and message.raw.strip():  # callers count empty files themselves
                self._count_case("not mail, and skipped", message)
            elif message.role not in (None, role):
                self._count_case(f"not {role} by the Gmail labels, and skipped", message)
            else:
                yield from self._unwrap_forward(message, role)

    def report_counts(self) -> None:
        for description, count in self._counts.items():
            name = self._first_names[description]
            self._on_skip(
                f"{name} is {description}" if count == 1 else f"{name} and {count - 1:,} more are {description}"
            )
        self._counts.clear()
        self._first_names.clear()

    def _count_case(self, description: str, message: StoredMessage) -> None:
        self._counts[description] += 1
        self._first_names.setdefault(description, message.name)

    def _unwrap_forward(self, message: StoredMessage, role: Role) -> list[StoredMessage]:
        """An outside sender could attach any forged message, so only the forwards of the site's users are unwrapped."""
        if role is Role.SENT or not (attached := extract_attached_messages(message.raw)):
            return [message]
        outer = parse_message(message.raw, self._trust)
        # Any inbox has mail with attached messages, including spam that a colleague asks about.
        if role is Role.HAM and not is_ham_report_address(outer.headers.get("to", "").rpartition("<")[2]):
            return [message]
        if not is_from_site_user(message.raw, outer):
            self._count_case("from outside the site, so learnt whole; to learn an attached message, save it", message)
            return [message]
        self._count_case("forwarded as an attachment, so the attached mail is learnt", message)
        return [message._replace(name=f"{message.name}#{number}", raw=raw) for number, raw in enumerate(attached, 1)]


def read_messages_to_learn(
    locations: Iterable[str], role: Role, trust: TrustBoundary, on_skip: SkipCallback
) -> Iterator[StoredMessage]:
    locations = list(locations)
    check_paths(locations)
    selector = MessageSelector(trust, on_skip)
    for location in locations:
        yield from selector.select_messages(read_location(location, on_skip, role), role)
    selector.report_counts()
