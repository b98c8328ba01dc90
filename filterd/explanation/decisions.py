"""What had the last word for one recipient, as a sentence."""

from collections.abc import Mapping

from filterd.explanation.reasons import ADJUSTMENT_SENTENCES, describe_test
from filterd.store.records import DecisionRecord

_ACTION_WORDS = {"deliver": "Delivered", "tag": "Tagged as spam", "quarantine": "Held", "reject": "Rejected"}
_CAUSES = {
    "allow": "{} is on the allow list",
    "block": "{} is on the block list",
    "own_allow": "{} is on the recipient's own allow list",
    "own_block": "{} is on the recipient's own block list",
    "reply": "it answers mail that this site sent",
    "gtube": "it contains the GTUBE test string",
    "unknown": "a report or a list decided",
}
_CAPS = {
    "tag_only": "It was only tagged, because trial mode (policy.tag_only) is on.",
    "tag_only_for": "It was only tagged, because this mailbox is in policy.tag_only_for.",
    "quarantine_full": "It was only tagged, because the quarantine was full.",
    "single_copy": "It was not tagged, because all recipients shared one copy and it was not spam for another.",
}


def describe_decision(action: str, decision: DecisionRecord, evidence: Mapping[str, str]) -> str:
    cause = _describe_cause(action, decision, evidence)
    if decision.cap:
        return f"It counts as spam because {cause}. {_CAPS[decision.cap]}"
    return f"{_ACTION_WORDS[action]} because {cause}."


def _describe_cause(action: str, decision: DecisionRecord, evidence: Mapping[str, str]) -> str:
    name = decision.detail
    if decision.decided_by in _CAUSES:
        return _CAUSES[decision.decided_by].format(name)
    if decision.decided_by == "override":
        description = _lower_first(describe_test(name)) + (f" ({evidence[name]})" if evidence.get(name) else "")
        return f"the policy acts on {name} at any score: {description}"
    if decision.decided_by == "report":
        sentences = (ADJUSTMENT_SENTENCES[test] for test in decision.tests if test in ADJUSTMENT_SENTENCES)
        return _lower_first(next(sentences, "of a report"))
    score = f"its score of {decision.score:.1f}"
    if action == "deliver" and not decision.cap:
        return f"{score} is below the tag threshold of {decision.required:.1f}"
    if action == "reject":
        return f"{score} reached the reject threshold"
    if action == "quarantine":
        threshold = "" if decision.quarantine_at is None else f" of {decision.quarantine_at:.1f}"
        return f"{score} reached the quarantine threshold{threshold}"
    return f"{score} reached the tag threshold of {decision.required:.1f}"


def _lower_first(sentence: str) -> str:
    return sentence if sentence[1:2].isupper() else sentence[:1].lower() + sentence[1:]
