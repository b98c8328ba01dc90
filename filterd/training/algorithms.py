"""The choice of algorithm on the command line. Learners are imported lazily, since scikit-learn loads slowly."""

import argparse
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple, Self

import msgspec

from filterd.common.errors import FilterdError
lazy from filterd.training.learner import Learner
lazy from filterd.training.rules import RuleLearner, read_rules
lazy from filterd.training.vector.boosting import Boosting
lazy from filterd.training.vector.estimators import Bayes, Forest, GaussianSvm, LinearSvm, Method
lazy from filterd.training.vector.learner import VectorLearner

ALGORITHMS = ("stack", "boosting", "svm", "svm-rbf", "forest", "bayes")
DEFAULT_BUDGET = 0.001
_MAX_BUDGET = 0.1
_VECTOR_ALGORITHMS = ALGORITHMS[1:]


def create_range_parser(minimum: float, maximum: float, number_type: type[float] = int) -> Callable[[str], float]:
    def parse_number(text: str) -> float:
        try:
            if minimum <= number_type(text) <= maximum:
                return number_type(text)
        except ValueError:
            pass
        expected = "a whole number" if number_type is int else "a number"
        raise argparse.ArgumentTypeError(f"expected {expected} from {minimum:g} to {maximum:g}, not {text!r}")

    return parse_number


def _parse_budget(text: str) -> float:
    number = text.strip().removesuffix("%")
    try:
        fraction = float(number.replace(",", ".")) / 100
    except ValueError:
        fraction = 0
    # A bare 0.1 could mean 0.1% or 10%.
    if number == text.strip() or not 0 < fraction <= _MAX_BUDGET:
        raise argparse.ArgumentTypeError(f"expected a percentage up to 10% with its sign, such as 0.1%, not {text!r}")
    return fraction


def add_budget_argument(parser: argparse.ArgumentParser) -> None:
    """`fp_budget` is a fraction, or None unless it was typed."""
    parser.add_argument(
        "--fp-budget",
        type=_parse_budget,
        metavar="PERCENT",
        help="the share of good mail that may be tagged (default: 0.1%%)",
    )


class _Flag(NamedTuple):
    algorithms: tuple[str, ...]
    help: str
    options: dict[str, Any]


_FLAGS = {
    "rules": _Flag(
        ALGORITHMS,
        "YAML rules, whose weights are learnt",
        {"metavar": "FILE", "type": lambda path: str(Path(path).absolute())},
    ),
    "words": _Flag(
        _VECTOR_ALGORITHMS,
        "words in the feature vector (default: 500)",
        {"metavar": "N", "type": create_range_parser(0, 5000)},
    ),
    "word_selection": _Flag(
        _VECTOR_ALGORITHMS,
        "take the most frequent words, or those whose frequency differs most between spam and ham (the default)",
        {"choices": ("frequency", "differential"), "type": str.lower},
    ),
    "words_only": _Flag(_VECTOR_ALGORITHMS, "leave the indicators out of the feature vector", {"action": "store_true"}),
    "rounds": _Flag(
        ("boosting",), "rounds of boosting (default: 150)", {"metavar": "N", "type": create_range_parser(1, 10_000)}
    ),
    "trees": _Flag(
        ("forest",), "trees in the forest (default: 500)", {"metavar": "N", "type": create_range_parser(1, 2000)}
    ),
    "cost": _Flag(
        ("svm", "svm-rbf"),
        "an SVM's penalty for errors (default: 1 for svm, 7 for svm-rbf)",
        {"metavar": "C", "type": create_range_parser(0.001, 1000, float)},
    ),
}


def add_learner_arguments(parser: argparse.ArgumentParser) -> None:
    """The flags that tune an algorithm. Each is None unless it was typed."""
    group = parser.add_argument_group("tuning")
    for name, flag in _FLAGS.items():
        group.add_argument("--" + name.replace("_", "-"), default=None, help=flag.help, **flag.options)


class TrainingOptions(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """Hyperparameters; None selects the default. Model files store the field names as flags."""

    rules: str | None = None
    words: int | None = None
    word_selection: str | None = None
    words_only: bool | None = None
    rounds: int | None = None
    trees: int | None = None
    cost: float | None = None

    @classmethod
    def from_flags(cls, flags: Mapping[str, object]) -> Self:
        """Keys that are not options are ignored, so `flags` may be all command-line arguments."""
        return msgspec.convert(flags, cls)

    def to_flags(self) -> dict[str, Any]:
        """The options that are set, as JSON values."""
        return dict(msgspec.to_builtins(self))


def check_flags(algorithms: Iterable[str], options: TrainingOptions) -> None:
    """Refuse a flag that would have no effect."""
    chosen = set(algorithms)
    for name in options.to_flags():
        if chosen.isdisjoint(supported := _FLAGS[name].algorithms):
            raise FilterdError(f"--{name.replace('_', '-')} needs --algorithm {' or '.join(supported)}")


def create_learner(algorithm: str, options: TrainingOptions) -> Learner:
    if options.rules is None:
        return _create_base_learner(algorithm, options)
    rules = read_rules(Path(options.rules))
    return RuleLearner(_create_base_learner(algorithm, options, measure=rules.extract_indicators), rules)


def _create_base_learner(algorithm: str, options: TrainingOptions, **keywords: Any) -> Learner:
    if algorithm == "stack":
        from filterd.training.stack.learner import StackLearner

        return StackLearner(**keywords)
    word_count, words_only = 500 if options.words is None else options.words, bool(options.words_only)
    if words_only and not word_count and options.rules is None:
        raise FilterdError("--words-only with --words 0 leaves nothing to learn from; add --rules, or drop one of them")
    differential = options.word_selection != "frequency"
    return VectorLearner(_create_estimator(algorithm, options), word_count, differential, words_only, **keywords)


def _create_estimator(algorithm: str, options: TrainingOptions) -> Method:
    methods: dict[str, Method] = {
        "boosting": Boosting(options.rounds or 150),
        "svm": LinearSvm(options.cost or 1.0),
        "svm-rbf": GaussianSvm(options.cost or 7.0),
        "forest": Forest(options.trees or 500),
        "bayes": Bayes(),
    }
    return methods[algorithm]
