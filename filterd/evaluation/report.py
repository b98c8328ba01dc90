"""Everything that one run of `evaluate` found. As JSON, these are its fields."""

from collections import Counter
from collections.abc import Sequence

import msgspec

from filterd.evaluation.cross_validation import CrossValidation
from filterd.evaluation.preview import Preview
from filterd.evaluation.replay import Replay
from filterd.evaluation.runner import load_message
from filterd.evaluation.timeline import Timeline
from filterd.features.indicators import extract_indicators
from filterd.features.rules import RuleSet
from filterd.training.examples import Example, TrainingDataset, get_labels


class Conflict(msgspec.Struct, frozen=True):
    spam: str
    ham: str


class DatasetSummary(msgspec.Struct, frozen=True):
    """What was trained and tested on. Copies, empty files and conflicts are left out of it."""

    ham: int
    spam: int
    duplicates: int
    empty: int
    conflicts: list[Conflict]

    @classmethod
    def from_dataset(cls, dataset: TrainingDataset) -> DatasetSummary:
        spam = int(get_labels(dataset.examples).sum())
        conflicts = [Conflict(*names) for names in dataset.conflicts]
        return cls(len(dataset.examples) - spam, spam, dataset.duplicates, dataset.empty, conflicts)


class RuleHits(msgspec.Struct, frozen=True):
    ham: int
    spam: int
    description: str


class EvaluationReport(msgspec.Struct, kw_only=True, omit_defaults=True):
    fp_budget: float | None = None
    mail: DatasetSummary | None = None
    cross_validation: CrossValidation | None = None
    time_indexed: Timeline | None = None
    rules: dict[str, RuleHits] | None = None
    preview: Preview | None = None
    replay: Replay | None = None


def count_hits(rules: RuleSet, examples: Sequence[Example]) -> dict[str, RuleHits]:
    hits: dict[bool, Counter[str]] = {False: Counter(), True: Counter()}
    for example in examples:
        message = load_message(example)
        hits[example.is_spam].update(rules.find_hits(message, extract_indicators(message)))
    return {
        name: RuleHits(hits[False][name], hits[True][name], rule.description)
        for name, rule in rules.definitions.items()
    }
