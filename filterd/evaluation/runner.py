"""Mail read once for several algorithms, and the step that every protocol repeats: train on some, score others."""

import pickle
import zlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import compress
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from tqdm import tqdm

from filterd.common.trust import TrustBoundary
from filterd.features.indicators import extract_indicators
from filterd.mail.message import Message
from filterd.model.scorers.factory import create_scorer
from filterd.training.build import build_model
from filterd.training.examples import Example, LabelledMessage, TrainingDataset, read_examples
from filterd.training.learner import Learner
from filterd.training.parallel import map_parallel

Mask = NDArray[np.bool_]


class _Row(NamedTuple):
    message: bytes  # decoded, pickled and compressed; it never leaves this run
    rows: dict[str, Any]  # by algorithm


class TrialResult(NamedTuple):
    confidences: NDArray[np.float64]  # of the tested messages, in order
    tag_threshold: float


def load_message(example: Example) -> Message:
    return _deserialize_message(example.row.message)


def _deserialize_message(packed: bytes) -> Message:
    message: Message = pickle.loads(zlib.decompress(packed))
    return message


@dataclass(frozen=True)
class EvaluationRunner:
    learners: Mapping[str, Learner]
    budget: float

    def read_dataset(self, mail: Iterable[LabelledMessage], trust: TrustBoundary) -> TrainingDataset:
        return read_examples(mail, self._extract_row, trust)

    def _extract_row(self, message: Message, is_spam: bool) -> _Row:
        rows = {name: learner.extract_row(message, is_spam) for name, learner in self.learners.items()}
        return _Row(zlib.compress(pickle.dumps(message), 1), rows)

    def run_trials(
        self, examples: Sequence[Example], splits: Sequence[tuple[Mask, Mask]]
    ) -> dict[str, list[TrialResult]]:
        """Each algorithm's outcome for each pair of training and tested messages."""

        def generate_jobs(name: str) -> Iterator[tuple[Any, ...]]:
            algorithm_examples = [replace(example, row=example.row.rows[name]) for example in examples]
            for training, test_set in splits:
                messages = [example.row.message for example in compress(examples, test_set)]
                yield self.learners[name], name, self.budget, list(compress(algorithm_examples, training)), messages

        names = tqdm(self.learners, desc="Training", unit=" algorithms", disable=None, leave=False)
        return {name: list(map_parallel(_run_trial, generate_jobs(name))) for name in names}


def _run_trial(
    learner: Learner, algorithm: str, budget: float, training: list[Example], test_set: list[bytes]
) -> TrialResult:
    """The same training as `train` and the same scorer as `serve`. The tested messages have no part in training."""
    card, fit = build_model(training, learner, algorithm, budget)
    scorer = create_scorer(fit.parameters)
    confidences = [
        scorer.score_message(message, extract_indicators(message))[0] for message in map(_deserialize_message, test_set)
    ]
    return TrialResult(np.array(confidences), card.tag_threshold)
