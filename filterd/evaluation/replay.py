"""Replays labelled mail in arrival order from the starter model, as a new site would receive and report it."""

import asyncio
import tempfile
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import Literal, NamedTuple

import msgspec
import numpy as np
from tqdm import tqdm

from filterd.common.action import Action
from filterd.common.errors import FilterdError
from filterd.common.printable import make_printable
from filterd.common.reloadable import Reloadable
from filterd.config.settings import Settings
from filterd.evaluation.baseline import OnlineLogisticRegression
from filterd.evaluation.metrics import Ranking, Rates, compute_ranking, compute_rates
from filterd.evaluation.replay_learner import ReplayLearner
from filterd.mail.message import parse_message
from filterd.model.active import load_starter_model
from filterd.model.references import load_public_references
from filterd.pipeline.classifier import MessageClassifier
from filterd.training.examples import LabelledMessage

type Feedback = Literal["errors", "all"]

FALSE_POSITIVE_COST = 5
_PERIOD_COUNT = 20


class ReplayedMessage(NamedTuple):
    path: str
    is_spam: bool
    confidence: float
    action: Action
    baseline_confidence: float

    @property
    def is_error(self) -> bool:
        return (self.action is Action.DELIVER) == self.is_spam


class Period(msgspec.Struct, frozen=True):
    messages: int  # replayed by its end
    false_positives: int
    false_negatives: int


class Replay(msgspec.Struct, frozen=True):
    feedback: Feedback
    ham: int
    spam: int
    cost: int
    ham_held: int
    spam_held: int
    at_threshold: Rates
    ranking: Ranking
    baseline_ranking: Ranking | None  # only when every label is given
    periods: list[Period]


def replay_mail(mail: Iterable[LabelledMessage], feedback: Feedback, settings: Settings) -> list[ReplayedMessage]:
    """The state directory is neither read nor written, and no DNS query is sent."""
    model, baseline = load_starter_model(), OnlineLogisticRegression()
    learner = ReplayLearner(model.metadata, load_public_references())
    classifier = MessageClassifier(Reloadable(settings), lambda: model, learner.corrections)

    async def replay_message(labelled: LabelledMessage) -> ReplayedMessage:
        verdict = await classifier.classify_message(labelled.raw, None)
        assert verdict.scan
        baseline_confidence = baseline.score_and_learn(labelled.raw, labelled.is_spam)
        result = ReplayedMessage(
            labelled.name, labelled.is_spam, verdict.scan.confidence, verdict.action, baseline_confidence
        )
        if feedback == "errors" and settings.reports.learn_from_traffic:
            learner.sample_verdict(verdict)
        if feedback == "all" or result.is_error:
            learner.add_report(verdict.scan, labelled.is_spam)
        learner.update_weights()
        return result

    async def replay_messages() -> list[ReplayedMessage]:
        return [await replay_message(labelled) for labelled in _sort_by_arrival(mail)]

    return asyncio.run(replay_messages())


def _sort_by_arrival(mail: Iterable[LabelledMessage]) -> Iterator[LabelledMessage]:
    """An undated message follows the one before it in its class. At equal times, the classes are interleaved."""
    with tempfile.TemporaryFile() as spool:
        entries: list[tuple[int, int, int, int, LabelledMessage]] = []
        class_sizes, last_arrival = Counter[bool](), {True: 0, False: 0}
        for labelled in mail:
            if labelled.raw.strip():
                arrival = last_arrival[labelled.is_spam] = (
                    parse_message(labelled.raw).arrival or last_arrival[labelled.is_spam]
                )
                class_sizes[labelled.is_spam] += 1
                offset, size = spool.tell(), spool.write(labelled.raw)
                entries.append(
                    (
                        arrival,
                        class_sizes[labelled.is_spam],
                        offset,
                        size,
                        LabelledMessage(labelled.name, b"", labelled.is_spam),
                    )
                )
        if len(class_sizes) < 2:
            raise FilterdError(f"found no {'ham' if class_sizes[True] else 'spam'} to replay")
        entries.sort(key=lambda entry: (entry[0], entry[1] / class_sizes[entry[-1].is_spam]))
        for _, _, offset, size, labelled in tqdm(
            entries, desc="Replaying", unit=" messages", disable=None, leave=False
        ):
            spool.seek(offset)
            yield LabelledMessage(labelled.name, spool.read(size), labelled.is_spam)


def summarize_replay(results: Sequence[ReplayedMessage], feedback: Feedback) -> Replay:
    _, labels, confidences, actions, baseline_confidences = map(np.array, zip(*results, strict=True))
    flagged, held = actions != Action.DELIVER, actions == Action.QUARANTINE
    rates = compute_rates(flagged, labels)
    periods = [
        Period(int(indexes[-1]) + 1, int((flagged & ~labels)[indexes].sum()), int((~flagged & labels)[indexes].sum()))
        for indexes in np.array_split(np.arange(len(results)), min(_PERIOD_COUNT, len(results)))
    ]
    return Replay(
        feedback=feedback,
        ham=int((~labels).sum()),
        spam=int(labels.sum()),
        cost=FALSE_POSITIVE_COST * rates.false_positives + rates.false_negatives,
        ham_held=int((held & ~labels).sum()),
        spam_held=int((held & labels).sum()),
        at_threshold=rates,
        ranking=compute_ranking(confidences, labels),
        baseline_ranking=compute_ranking(baseline_confidences, labels) if feedback == "all" else None,
        periods=periods,
    )


def format_scores(results: Iterable[ReplayedMessage]) -> str:
    """One tab-separated line for each message: path, label, confidence, action."""
    return "".join(
        f"{make_printable(path)}\t{'spam' if is_spam else 'ham'}\t{confidence:.4f}\t{action}\n"
        for path, is_spam, confidence, action, _ in results
    )
