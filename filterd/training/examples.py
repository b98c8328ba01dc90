"""Labelled mail, converted to the rows that a learner fits."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray
from tqdm import tqdm

from filterd.common.batches import iterate_batches
from filterd.common.trust import NO_TRUST, TrustBoundary
from filterd.features.gtube import GTUBE, has_gtube
from filterd.mail.message import Message, parse_message
from filterd.signals.attachments.reader import read_attachments
from filterd.sources.mailboxes import Role, SkipCallback, StoredMessage
from filterd.sources.selection import read_messages_to_learn
from filterd.training.parallel import map_parallel

# Label ranks. INDIRECT is for held spam, expunged spam and unread ham, which any other label overrides.
INDIRECT, FOLDER, USER, ADMINISTRATOR = range(-1, 3)

_MAX_MESSAGE_ID_LENGTH = 100
_BATCH_MESSAGES = 200
_BATCH_BYTES = 2_000_000

type RestoreSignals = Callable[[Sequence[Message]], None]


@dataclass(frozen=True, slots=True)
class LabelledMessage:
    name: str
    raw: bytes
    is_spam: bool
    weight: float = 1.0
    trusted: bool = True  # False when only filterd, or one user, gave the label
    rank: int = FOLDER  # where labels disagree, the higher rank wins
    source: str = ""  # the mail root, or the --spam or --ham location, that it was read from


@dataclass(frozen=True, slots=True)
class Example:
    name: str
    identity: str
    arrival: int
    is_spam: bool
    weight: float
    trusted: bool
    rank: int
    row: Any  # from the learner's `extract`
    source: str = ""
    message_id: str = ""
    is_suspect: bool = False  # labelled ham, and probably spam
    signals: Mapping[str, float] | None = None  # as stored with its verdict


class Exclusion(Enum):
    EMPTY = auto()
    GTUBE = auto()


@dataclass
class TrainingDataset:
    examples: list[Example]  # in order of arrival
    duplicates: int = 0
    empty: int = 0
    forced: int = 0  # excluded because GTUBE, a list or a report decided the label
    conflicts: list[tuple[str, str]] = field(default_factory=list)  # one message's names as spam and as ham


def get_labels(examples: Sequence[Example]) -> NDArray[np.bool_]:
    return np.array([example.is_spam for example in examples], np.bool_)


def label_message(message: StoredMessage, role: Role, source: str) -> LabelledMessage:
    rank = INDIRECT if message.is_unread and role is Role.HAM else FOLDER
    return LabelledMessage(message.name, message.raw, role is Role.SPAM, rank=rank, source=source)


def read_labelled_messages(spam: Sequence[str], ham: Sequence[str], on_skip: SkipCallback) -> Iterator[LabelledMessage]:
    for role, locations in ((Role.SPAM, spam), (Role.HAM, ham)):
        for message in read_messages_to_learn(locations, role, NO_TRUST, on_skip):
            yield label_message(message, role, "")


def read_examples(
    mail: Iterable[LabelledMessage],
    extract: Callable[[Message, bool], Any],
    trust: TrustBoundary = NO_TRUST,
    retained: Iterable[Example] = (),
    expected_count: int | None = None,
    restore_signals: RestoreSignals | None = None,
) -> TrainingDataset:
    """`extract` gets a message and whether it is spam. It runs in other processes, so it must be picklable."""
    batches = iterate_batches(mail, lambda item: len(item.raw), _BATCH_MESSAGES, _BATCH_BYTES)
    jobs = ((batch, extract, trust, restore_signals) for batch in batches)
    with tqdm(desc="Reading", total=expected_count, unit=" messages", disable=None, leave=False) as progress:

        def iterate_examples() -> Iterator[Example | Exclusion]:
            for batch in map_parallel(_read_batch, jobs):
                progress.update(len(batch))
                yield from batch

        return _deduplicate_examples(chain(iterate_examples(), retained))


def _read_batch(
    batch: list[LabelledMessage],
    extract: Callable[[Message, bool], Any],
    trust: TrustBoundary,
    restore_signals: RestoreSignals | None,
) -> list[Example | Exclusion]:
    messages = [read_attachments(parse_message(item.raw, trust)) for item in batch]
    if restore_signals:
        restore_signals(messages)
    return [_read_example(item, message, extract) for item, message in zip(batch, messages, strict=True)]


def _read_example(
    item: LabelledMessage, message: Message, extract: Callable[[Message, bool], Any]
) -> Example | Exclusion:
    if not item.raw or item.raw.isspace():
        return Exclusion.EMPTY
    # Other filters accept the string anywhere in a message, so it may be the only reason why this one is in Junk.
    is_unreported_spam = item.is_spam and item.rank <= FOLDER
    if has_gtube(message) or (is_unreported_spam and (GTUBE in message.text or GTUBE.encode() in item.raw)):
        return Exclusion.GTUBE
    row, arrival = extract(message, item.is_spam), message.arrival or 0
    message_id = message.headers.get("message-id", "")[:_MAX_MESSAGE_ID_LENGTH] if arrival else ""
    return Example(
        item.name,
        message.identity,
        arrival,
        item.is_spam,
        item.weight,
        item.trusted,
        item.rank,
        row,
        item.source,
        message_id,
    )


def _deduplicate_examples(examples: Iterable[Example | Exclusion]) -> TrainingDataset:
    dataset = TrainingDataset([])
    by_identity: dict[str, Example] = {}
    conflicts: dict[str, tuple[str, str]] = {}
    last_arrival = {True: 0, False: 0}
    for example in examples:
        if isinstance(example, Exclusion):
            dataset.empty += example is Exclusion.EMPTY
            dataset.forced += example is Exclusion.GTUBE
            continue
        if not example.arrival:
            # A message with no date stays beside its neighbour in the input.
            example = replace(example, arrival=last_arrival[example.is_spam])
        last_arrival[example.is_spam] = example.arrival
        other = by_identity.setdefault(example.identity, example)
        if other is example:
            continue
        if example.rank > other.rank:
            conflicts.pop(example.identity, None)
        if example.is_spam == other.is_spam:
            dataset.duplicates += max(example.rank, other.rank) <= FOLDER and (
                not example.is_spam or example.rank == other.rank == FOLDER
            )
            by_identity[example.identity] = replace(
                other,
                weight=max(example.weight, other.weight),
                trusted=example.trusted or other.trusted,
                rank=max(example.rank, other.rank),
                source=other.source or example.source,
            )
        elif example.rank > other.rank:
            by_identity[example.identity] = example
        elif example.rank == other.rank:
            conflicts[example.identity] = (example.name, other.name) if example.is_spam else (other.name, example.name)
    dataset.conflicts = list(conflicts.values())
    consistent = (example for identity, example in by_identity.items() if identity not in conflicts)
    # The Message-ID breaks ties, so that the model does not depend on how the files are named.
    dataset.examples = sorted(consistent, key=lambda example: (example.arrival, example.message_id))
    return dataset
