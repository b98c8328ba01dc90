"""What a finished model would do with some mail. Nothing is trained, stored or sent."""

import heapq
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator

import msgspec
import numpy as np

from filterd.common.action import Action
from filterd.config.settings import Settings
from filterd.evaluation.metrics import Ranking, Rates, compute_ranking, compute_rates
from filterd.features.indicators import extract_indicators
from filterd.mail.message import parse_message
from filterd.model.file_format import Model
from filterd.model.scan import score_message
from filterd.policy.actions import decide_actions
from filterd.signals.attachments.reader import read_attachments
from filterd.training.examples import LabelledMessage

UNLABELLED = "unlabelled"


class NotableMessage(msgspec.Struct, frozen=True, order=True):
    score: float
    confidence: float
    path: str
    label: str
    action: str
    sender: str
    subject: str


class Preview(msgspec.Struct, frozen=True):
    model: str
    algorithm: str
    actions: dict[str, dict[str, int]]  # by label, then by action
    at_threshold: Rates | None
    ranking: Ranking | None
    notable: list[NotableMessage]  # flagged ham, missed spam, and flagged mail with no label


class Previewer:
    def __init__(self, model: Model, settings: Settings, max_notable: int) -> None:
        self._model, self._settings, self._max_notable = model, settings, max_notable
        self._actions: defaultdict[str, Counter[str]] = defaultdict(Counter)
        self._labelled: list[tuple[float, bool, bool]] = []
        self._notable: defaultdict[str, list[NotableMessage]] = defaultdict(list)

    def classify_labelled(self, mail: Iterable[LabelledMessage]) -> Iterator[LabelledMessage]:
        """Yield each message after classifying it, since standard input cannot be read twice."""
        for labelled in mail:
            self.classify_message(labelled.name, labelled.raw, "spam" if labelled.is_spam else "ham")
            yield labelled

    def classify_message(self, name: str, raw: bytes, label: str) -> None:
        if not raw or raw.isspace():
            return
        message = read_attachments(parse_message(raw, self._settings.trust))
        result = score_message(message, extract_indicators(message), self._model)
        verdict = decide_actions(result, None, self._settings.policy)
        flagged = verdict.action is not Action.DELIVER
        self._actions[label][verdict.action.value] += 1
        if label != UNLABELLED:
            self._labelled.append((result.confidence, flagged, label == "spam"))
        if flagged != (label == "spam"):
            self._notable[label].append(
                NotableMessage(
                    verdict.score, result.confidence, name, label, verdict.action.value, message.sender, message.subject
                )
            )

    def get_result(self) -> Preview:
        confidences, flagged, labels = np.array(self._labelled).reshape(-1, 3).T
        is_spam = labels > 0
        # The largest errors come first; of unlabelled mail, the lowest flagged scores, where ham is most likely.
        notable = heapq.nlargest(self._max_notable, self._notable["ham"])
        for label in ("spam", UNLABELLED):
            notable += heapq.nsmallest(self._max_notable, self._notable[label])
        return Preview(
            model=self._model.id,
            algorithm=self._model.algorithm,
            actions={
                label: {action.value: counts[action.value] for action in Action}
                for label, counts in self._actions.items()
            },
            at_threshold=compute_rates(flagged > 0, is_spam) if self._labelled else None,
            ranking=compute_ranking(confidences, is_spam) if 0 < is_spam.sum() < len(is_spam) else None,
            notable=notable,
        )
