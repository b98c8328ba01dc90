"""Which reports the whole site learns from, and how much. No single user can change another user's verdicts."""

import statistics
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator
from enum import IntEnum
from itertools import chain
from typing import NamedTuple, Self

from filterd.feedback.fingerprint import FingerprintHeader, deserialize_header, get_template_key
from filterd.store.records import ReportRecord

QUORUM = 3
_MIN_AGREED_ANCHORS = 5  # of a text's eight; a shared footer supplies fewer
_MAX_PER_TEMPLATE = 20
_MAX_PER_LABEL = 3000
_MAX_MINORITY_PER_USER = 100
_MAX_ACTIVITY_RATIO = 3
_MAX_VOTERS = 12  # for one sender or anchor


class Support(IntEnum):
    NONE = 0
    MINORITY = 1  # one or two users
    SITE = 2  # the administrator, or QUORUM users


class Vote(NamedTuple):
    """An active report, with what identifies similar mail."""

    identity: str
    user: str  # empty for the administrator
    is_spam: bool
    sender: tuple[str, bool] | None  # the From address, and whether it was verified
    anchors: tuple[int, ...]
    template: int

    @classmethod
    def from_report(cls, report: ReportRecord) -> Self:
        header = deserialize_header(report.fingerprint) or FingerprintHeader()
        # A login name and an address may be one person, who must not count twice.
        user = report.user.partition("@")[0].partition("+")[0] or report.user
        sender = (header.sender, header.is_verified) if header.sender else None
        template = get_template_key(header.anchors) or hash(report.identity)
        return cls(report.identity, user, report.label == "spam", sender, header.anchors if user else (), template)


class Consensus:
    """Add votes in the order of their revisions."""

    def __init__(self) -> None:
        self._votes: dict[str, tuple[Vote, ...]] = {}  # by identity, most recently reported last
        # By label and sender or anchor: each user, with the first message that they reported.
        self._voters: defaultdict[Hashable, dict[str, str]] = defaultdict(dict)
        self.vote_counts: Counter[str] = Counter()  # by user

    def __contains__(self, identity: str) -> bool:
        return identity in self._votes

    def add_vote(self, vote: Vote) -> list[str]:
        """Return the identities that may have gained support."""
        self._votes[vote.identity] = (*self._votes.pop(vote.identity, ()), vote)
        if not vote.user:
            return [vote.identity]
        self.vote_counts[vote.user] += 1
        related = {vote.identity: None}
        for key in filter(None, (vote.sender, *vote.anchors)):
            voters = self._voters[vote.is_spam, key]
            if vote.user not in voters and len(voters) < _MAX_VOTERS:
                related |= dict.fromkeys(voters.values())
                voters[vote.user] = vote.identity
        return list(related)

    def get_support(self, identity: str) -> tuple[Vote, Support]:
        """The vote that decides the message's label, and its support. The administrator overrules users."""
        votes = self._votes[identity]
        if site_vote := next((vote for vote in votes if not vote.user), None):
            return site_vote, Support.SITE
        vote = votes[-1]
        if len(votes) > 1:
            spam_lead = len({v.user for v in votes if v.is_spam}) - len({v.user for v in votes if not v.is_spam})
            # On a tie the user who reports least decides, so that a flood of reports cannot cancel everyone else's.
            leading = [vote for vote in reversed(votes) if not spam_lead or vote.is_spam == (spam_lead > 0)]
            vote = min(leading, key=lambda vote: self.vote_counts[vote.user])
            if abs(spam_lead) >= QUORUM:
                return vote, Support.SITE
        voter_count = self._count_voters(vote, vote.is_spam)
        if voter_count >= QUORUM and voter_count > 2 * self._count_voters(vote, not vote.is_spam):
            return vote, Support.SITE
        return vote, Support.MINORITY if len(self.vote_counts) >= QUORUM else Support.NONE

    def compute_user_weights(self) -> dict[str, float]:
        """1 for most users, and less for one who reports far more than the typical user."""
        usual_count = _MAX_ACTIVITY_RATIO * statistics.median(self.vote_counts.values() or [0])
        return {user: min(1.0, usual_count / count) for user, count in self.vote_counts.items()}

    def select_examples(self) -> Iterator[tuple[Vote, Support]]:
        """The newest examples first, within limits that keep one campaign or one user from displacing the rest."""
        counts: Counter[Hashable] = Counter()
        for identity in reversed(self._votes):
            vote, support = self.get_support(identity)
            limits: dict[Hashable, int] = {
                vote.is_spam: _MAX_PER_LABEL,
                (vote.is_spam, vote.template): _MAX_PER_TEMPLATE,
            }
            if support is Support.MINORITY:
                limits |= {
                    vote.user: _MAX_MINORITY_PER_USER,
                    (vote.user, vote.sender): 1,
                    (vote.user, vote.template): 1,
                }
            if support and all(counts[key] < limit for key, limit in limits.items()):
                counts.update(limits.keys())
                yield vote, support

    def _count_voters(self, vote: Vote, is_spam: bool) -> int:
        """The users who gave this label to mail with the same sender, or with nearly the same text."""
        shared_anchors = Counter(chain.from_iterable(self._voters.get((is_spam, key), ()) for key in vote.anchors))
        users = {user for user, count in shared_anchors.items() if count >= _MIN_AGREED_ANCHORS}
        return len(users.union(self._voters.get((is_spam, vote.sender), ())))
