"""The labelled mail that a training configuration names."""

from collections.abc import Collection, Iterator
from contextlib import ExitStack
from dataclasses import dataclass, field

from filterd.common.errors import FilterdError
from filterd.common.files import path_exists
from filterd.common.trust import TrustBoundary
from filterd.model.file_format import TrainingConfig
from filterd.sources.files import is_path, open_mailboxes, read_location
from filterd.sources.mailboxes import Mailbox, MessageEntry, Role, SkipCallback, StoredMessage
from filterd.sources.sampling import Sample, sample_mailboxes
from filterd.sources.selection import MessageSelector
from filterd.training.examples import LabelledMessage, label_message

DEFAULT_MAX_MESSAGES = 10_000


@dataclass
class Corpus:
    """Mailboxes are listed once, and can be read several times while the connections in `exit_stack` are open."""

    trust: TrustBoundary
    sample: Sample  # of the mail roots
    paths: list[tuple[str, Role]] = field(default_factory=list)
    listings: list[tuple[str, Mailbox, Role, list[MessageEntry]]] = field(default_factory=list)

    @property
    def message_count(self) -> int | None:
        """None if there are paths, which are not listed in advance."""
        counts = (len(entries) for _, _, role, entries in self.listings if role is not Role.SENT)
        return None if self.paths else sum(counts)

    def read_messages(self, on_skip: SkipCallback, names: Collection[str] | None = None) -> Iterator[LabelledMessage]:
        """Yield the spam and ham. With `names`, mailboxes are asked only for the messages of those names."""
        selector = MessageSelector(self.trust, on_skip)
        for source, role, messages in self._open_sources(on_skip, names):
            yield from (label_message(each, role, source) for each in selector.select_messages(messages, role))
        selector.report_counts()

    def read_sent_messages(self, on_skip: SkipCallback) -> Iterator[bytes]:
        for _, mailbox, role, entries in self.listings:
            if role is Role.SENT:
                yield from (message.raw for message in mailbox.read_messages(entries, on_skip))

    def _open_sources(
        self, on_skip: SkipCallback, names: Collection[str] | None
    ) -> Iterator[tuple[str, Role, Iterator[StoredMessage]]]:
        for path, role in self.paths:
            yield path, role, read_location(path, on_skip)
        # An attached message is named after the message that carried it.
        outer_names = None if names is None else {*names, *(name.rpartition("#")[0] for name in names)}
        for source, mailbox, role, entries in self.listings:
            if outer_names is not None:
                entries = [entry for entry in entries if mailbox.get_message_name(entry) in outer_names]
            if entries and role is not Role.SENT:
                yield source, role, mailbox.read_messages(entries, on_skip)


def open_corpus(config: TrainingConfig, trust: TrustBoundary, on_skip: SkipCallback, exit_stack: ExitStack) -> Corpus:
    roots = {
        mailbox: root
        for root in config.mail_roots
        for mailbox in exit_stack.enter_context(open_mailboxes(root, on_skip))
    }
    if config.mail_roots and not roots:
        raise FilterdError(
            f"found no mailboxes in {' or '.join(config.mail_roots)}; give the directory that holds the users' mail, "
            "such as /var/vmail, or doveadm: to ask Dovecot"
        )
    corpus = Corpus(trust, sample_mailboxes(roots, config.max_messages or DEFAULT_MAX_MESSAGES, on_skip))
    corpus.listings += ((roots[box], box, role, entries) for (box, role), entries in corpus.sample.entries.items())
    for role, locations in ((Role.SPAM, config.spam), (Role.HAM, config.ham)):
        for location in locations:
            if is_path(location) and not path_exists(location):
                on_skip(f"{location} no longer exists, and is skipped")
            elif location == "-" or is_path(location):
                corpus.paths.append((location, role))
            else:
                mailboxes = exit_stack.enter_context(open_mailboxes(location, on_skip, role))
                corpus.listings += ((location, box, role, list(box.list_messages())) for box in mailboxes)
    return corpus
