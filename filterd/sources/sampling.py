"""Choosing recent mail evenly across users, so that one large mailbox does not decide what the site learns."""

import heapq
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import groupby, islice, zip_longest

from filterd.common.errors import FilterdError
from filterd.sources.mailboxes import Mailbox, MessageEntry, Role, SkipCallback

type _Candidate = tuple[MessageEntry, Mailbox]


@dataclass
class Sample:
    message_counts: Counter[tuple[Mailbox, Role]] = field(default_factory=Counter)  # before sampling
    entries: dict[tuple[Mailbox, Role], list[MessageEntry]] = field(default_factory=dict)  # oldest first


def sample_mailboxes(mailboxes: Iterable[Mailbox], max_count: int, on_skip: SkipCallback) -> Sample:
    """Take up to `max_count` messages of each role: every user's newest, then every user's second newest, and so on."""
    sample = Sample()
    queues: defaultdict[Role, list[list[_Candidate]]] = defaultdict(list)
    for _, user_mailboxes in groupby(
        sorted(mailboxes, key=lambda each: (each.user, each.name)), lambda each: each.user
    ):
        candidates: defaultdict[Role, list[_Candidate]] = defaultdict(list)
        for mailbox in user_mailboxes:
            sample.message_counts[mailbox, mailbox.role] = 0
            for entry in _list_messages(mailbox, on_skip):
                role = entry.role or mailbox.role
                sample.message_counts[mailbox, role] += 1
                if role is not Role.SKIPPED:
                    candidates[role].append((entry, mailbox))
        for role, items in candidates.items():
            queues[role].append(heapq.nlargest(max_count, items, key=lambda item: item[0][:2]))
            _trim_queues(queues[role], max_count)
    for role, user_queues in queues.items():
        rounds = (filter(None, candidates) for candidates in zip_longest(*user_queues))
        selected = list(islice((candidate for candidates in rounds for candidate in candidates), max_count))
        for entry, mailbox in reversed(selected):
            sample.entries.setdefault((mailbox, role), []).append(entry)
    return sample


def _trim_queues(queues: list[list[_Candidate]], max_count: int) -> None:
    """Drop the candidates that cannot be selected whichever users follow, so that memory stays bounded."""
    lengths = [len(queue) for queue in queues]
    if sum(lengths) > 4 * max_count + len(queues):
        depth = bisect_left(range(max_count + 1), max_count, key=lambda depth: sum(min(n, depth) for n in lengths))
        for queue in queues:
            del queue[depth:]


def _list_messages(mailbox: Mailbox, on_skip: SkipCallback) -> list[MessageEntry]:
    if mailbox.role is Role.SKIPPED:
        return []
    try:
        return list(mailbox.list_messages())
    except (FilterdError, PermissionError, FileNotFoundError) as error:
        on_skip(str(error))
        return []
