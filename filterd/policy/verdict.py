"""What was decided about one message."""

from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

from filterd.common.action import Action
from filterd.model.scan import Scan

type DecidedBy = Literal["model", "allow", "block", "own_allow", "own_block", "override", "report", "reply", "gtube"]
type Cap = Literal["", "tag_only", "tag_only_for", "quarantine_full", "single_copy"]

SEVERITY = {Action.DELIVER: 0, Action.TAG: 1, Action.QUARANTINE: 2, Action.REJECT: 3}
_MAX_TESTS_LENGTH = 800  # keeps X-Spam-Status within a line of 998 characters


class Decision(NamedTuple):
    """The outcome for one recipient."""

    action: Action
    scan: Scan | None  # after any report's correction; None for a message that could not be scored
    score: float  # the scan's, moved to the side of `required` that matches `action`
    required: float
    tests: tuple[str, ...]
    quarantine_at: float | None = None  # as a score; None if this recipient's mail is not held on its score
    decided_by: DecidedBy = "model"
    detail: str = ""  # the list entry or the test name
    cap: Cap = ""  # why `action` is milder than the policy's


@dataclass(slots=True)
class Verdict:
    decisions: tuple[Decision, ...]  # one for each recipient, in the envelope's order; at least one
    action: Action  # the most severe
    mildest: Decision  # the result headers of a copy that all recipients share show this one
    scan_seconds: float = 0.0
    id: str = ""  # assigned by the daemon, for the header, the log and the store
    relay_queue_id: str = ""  # the next hop's queue id for each relayed copy, separated by spaces

    @classmethod
    def from_decisions(cls, decisions: list[Decision]) -> Verdict:
        action = max([decision.action for decision in decisions], key=SEVERITY.__getitem__)
        mildest = min(decisions, key=lambda decision: (SEVERITY[decision.action], -decision.required))
        return cls(tuple(decisions), action, mildest)

    def replace_action(self, old: Action, new: Action, cap: Cap) -> Verdict:
        if old not in self.actions:
            return self
        decisions = [each._replace(action=new, cap=cap) if each.action is old else each for each in self.decisions]
        return replace(Verdict.from_decisions(decisions), scan_seconds=self.scan_seconds, id=self.id)

    def merge_copies(self) -> Verdict:
        """The verdict if the recipients must share one copy, which is then tagged only if all of them tag it."""
        return self if self.is_spam else self.replace_action(Action.TAG, Action.DELIVER, "single_copy")

    def select_recipients(self, indices: list[int]) -> Verdict:
        return replace(Verdict.from_decisions([self.decisions[index] for index in indices]), id=self.id)

    @property
    def actions(self) -> tuple[Action, ...]:
        return tuple([decision.action for decision in self.decisions])

    @property
    def scan(self) -> Scan | None:
        return self.mildest.scan

    @property
    def is_spam(self) -> bool:
        return self.mildest.action is not Action.DELIVER

    @property
    def score(self) -> float:
        return self.mildest.score

    @property
    def required(self) -> float:
        return self.mildest.required

    @property
    def tests(self) -> tuple[str, ...]:
        return self.mildest.tests

    @property
    def by_model(self) -> bool:
        """False if a list, an override, a report or a reply decided for any recipient."""
        return all(decision.decided_by in ("model", "gtube") for decision in self.decisions)

    @property
    def headers(self) -> list[tuple[str, str]]:
        """The result headers. Of the message's own text, they have only valid domain names."""
        shown = self.mildest
        is_spam, score = shown.action is not Action.DELIVER, f"{shown.score:.1f}"
        status = f"{'Yes' if is_spam else 'No'}, score={score} required={shown.required:.1f}"
        if shown.scan:
            status += f" confidence={shown.scan.confidence:.2f} model={shown.scan.model}"
        tests = ",".join(shown.tests) or "none"
        if len(tests) > _MAX_TESTS_LENGTH:
            tests = tests[:_MAX_TESTS_LENGTH].rpartition(",")[0]
        headers = [("X-Spam-Score", score), ("X-Spam-Status", f"{status} id={self.id} tests={tests}")]
        if is_spam:
            headers.insert(1, ("X-Spam-Flag", "YES"))
        if shown.scan and (results := shown.scan.signals.authentication_results):
            headers.append(("Authentication-Results", results))
        return headers
