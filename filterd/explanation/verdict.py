"""The explanation of one verdict: its score against the thresholds, reasons that add up to it, and each decision."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from filterd.explanation.decisions import describe_decision
from filterd.explanation.reasons import (
    ADJUSTMENT_SENTENCES,
    Reason,
    convert_recorded_reasons,
    describe_test,
    group_contributions,
)
from filterd.features.descriptions import INDICATOR_DESCRIPTIONS
from filterd.features.indicators import extract_indicators, get_indicator_evidence
from filterd.mail.message import Message, parse_message
from filterd.model.file_format import Model
from filterd.model.scan import LEARNED_REASON, SPAM_SCORE
from filterd.model.scorers.protocol import BASELINE, Contribution
from filterd.store.records import DecisionRecord, VerdictRecord

_MIN_REASON_COUNT = 5
_MAX_REASON_COUNT = 10
_MAX_REMAINDER_SHARE = 0.1  # of the total size of all reasons; more are listed until the remainder is below it
_MIN_POINTS = 0.05


@dataclass(frozen=True)
class Explanation:
    score: float
    thresholds: dict[str, float]  # by action, for the first recipient
    reasons: list[Reason]  # rounded to one decimal; their points add up to `score`
    other_tests: list[Reason]  # tests that hit, but are not among `reasons`
    decisions: list[str]  # one for each recipient, or one if there is none
    contributions: list[Contribution]  # the unrounded terms of the confidence

    @property
    def score_action(self) -> str:
        """The action that the score alone leads to."""
        return next((action for action, at in reversed(self.thresholds.items()) if self.score >= at), "deliver")

    @property
    def summary(self) -> str:
        thresholds = f"Mail is tagged from {self.thresholds['tag']:.1f}"
        if "quarantine" in self.thresholds:
            thresholds += f" and held from {self.thresholds['quarantine']:.1f}"
        return f"Score {self.score:.1f}. {thresholds}."


def explain_verdict(
    verdict: VerdictRecord, model: Model, message: Message | None, list_all: bool = False
) -> Explanation:
    """With `message`, the reasons are recomputed in full. Otherwise they are the recorded ones."""
    evidence = dict(verdict.evidence)
    is_recomputed = message is not None and "GTUBE" not in verdict.tests
    if is_recomputed and message:
        evidence = get_indicator_evidence(message) | evidence
        contributions = model.scorer.compute_contributions(message, extract_indicators(message) | verdict.signals)
        contributions += convert_recorded_reasons(tuple(each for each in verdict.reasons if each[0] == LEARNED_REASON))
    else:
        contributions = convert_recorded_reasons(tuple(r for r in verdict.reasons if r[0] not in ADJUSTMENT_SENTENCES))
        contributions += _get_baseline(model) if model.id == verdict.model else []
    decisions = _get_decisions(verdict)
    reasons = _build_reasons(verdict, model, contributions, evidence, is_recomputed, list_all)
    listed_tests = {reason.test for reason in reasons}
    quarantine_at = decisions[0][1].quarantine_at
    return Explanation(
        verdict.score,
        {"tag": decisions[0][1].required} | ({} if quarantine_at is None else {"quarantine": quarantine_at}),
        reasons,
        [
            Reason(0, describe_test(test), evidence.get(test, ""), test)
            for test in verdict.tests
            if test in INDICATOR_DESCRIPTIONS and test not in listed_tests
        ],
        [describe_decision(action, decision, evidence) for action, decision in decisions],
        contributions,
    )


def _get_baseline(model: Model) -> list[Contribution]:
    """The history does not record it, because it is the same for every message."""
    return [item for item in model.scorer.compute_contributions(parse_message(b""), {}) if item.kind == BASELINE]


def _get_decisions(verdict: VerdictRecord) -> list[tuple[str, DecisionRecord]]:
    actions = [action for _, action in verdict.actions] or [verdict.action]
    # Verdicts of the first release have no decisions.
    decided_by = "model" if verdict.by_model else "unknown"
    default = DecisionRecord(verdict.score, SPAM_SCORE, verdict.tests, None, decided_by, "", "")
    return list(zip(actions, verdict.decisions or [default] * len(actions), strict=False))


def _build_reasons(
    verdict: VerdictRecord,
    model: Model,
    contributions: Sequence[Contribution],
    evidence: Mapping[str, str],
    is_recomputed: bool,
    list_all: bool,
) -> list[Reason]:
    tag_threshold = verdict.tag_threshold
    if tag_threshold is None:
        implied_threshold = verdict.confidence + SPAM_SCORE - verdict.score
        tag_threshold = model.metadata.tag_threshold if model.id == verdict.model else implied_threshold
    baseline = sum(item.value for item in contributions if item.kind == BASELINE)
    grouped = group_contributions([item for item in contributions if item.kind != BASELINE], evidence)
    count = len(grouped) if list_all else _count_major_reasons(grouped)
    listed = [reason for reason in grouped[:count] if abs(reason.points) >= _MIN_POINTS]
    start = Reason(SPAM_SCORE - tag_threshold + baseline, "The starting score")

    adjustments = [
        Reason(points - baseline * (test == "GTUBE"), ADJUSTMENT_SENTENCES[test], "", test)
        for test, points in verdict.reasons
        if test in ADJUSTMENT_SENTENCES
    ]
    gap = verdict.confidence - sum(item.value for item in contributions) - sum(each.points for each in adjustments)
    if is_recomputed and abs(gap) >= _MIN_POINTS:
        adjustments.append(Reason(gap, f"At delivery, model {verdict.model} gave another score than these reasons"))
    model_score = verdict.confidence - tag_threshold + SPAM_SCORE
    # The smaller reasons or, for a verdict from the history, those that it did not record.
    remainder = model_score - sum(reason.points for reason in (start, *listed, *adjustments))
    if model_score < 0:
        adjustments.append(Reason(-model_score, "A score is never below 0"))
    if abs(verdict.score - max(0, model_score)) > 0.1 + 1e-6:  # scores are rounded down to one decimal
        adjustments.append(Reason(verdict.score - max(0, model_score), "The score is set to match the decision"))

    return _round_points(
        [start, *listed, Reason(remainder, "All weaker evidence together"), *adjustments], verdict.score
    )


def _count_major_reasons(reasons: Sequence[Reason]) -> int:
    total_size = sum(abs(reason.points) for reason in reasons)
    for count in range(_MIN_REASON_COUNT, _MAX_REASON_COUNT):
        if abs(sum(reason.points for reason in reasons[count:])) <= _MAX_REMAINDER_SHARE * total_size:
            return count
    return _MAX_REASON_COUNT


def _round_points(reasons: Sequence[Reason], total: float) -> list[Reason]:
    """Round to tenths that add up to `total`, by the largest remainder method. Reasons without points are dropped."""
    tenths = [round(reason.points * 10) for reason in reasons]
    while difference := round(total * 10) - sum(tenths):
        step = 1 if difference > 0 else -1
        candidates = [index for index, value in enumerate(tenths) if value] or [0]
        tenths[max(candidates, key=lambda index: step * (reasons[index].points * 10 - tenths[index]))] += step
    return [reason._replace(points=value / 10) for reason, value in zip(reasons, tenths, strict=True) if value]
