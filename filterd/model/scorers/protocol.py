"""The interface of every scorer."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

from numpy.typing import NDArray

from filterd.features.indicators import Indicators
from filterd.mail.message import Message

Reasons = tuple[tuple[str, float], ...]

BASELINE = "baseline"
MAX_REASONS = 8


@dataclass(frozen=True)
class Parameters:
    """The serializable result of training."""

    scorer: str  # a name that `create_scorer` knows
    settings: dict[str, Any]  # JSON
    arrays: Mapping[str, NDArray[Any]]


class Contribution(NamedTuple):
    kind: str  # BASELINE, "indicator", "rule", or the view that contains the word
    name: str
    value: float


class ScoreResult(NamedTuple):
    confidence: float  # log-odds of spam
    reasons: Reasons  # the largest contributions; history stores them, so they never quote the message
    rule_hits: tuple[str, ...] = ()  # names of the model's rules that matched, sorted, without helper rules


class Scorer(Protocol):
    """Made from Parameters; raises ValueError or KeyError for inconsistent ones. Threads may share it."""

    def score_message(self, message: Message, indicators: Indicators) -> ScoreResult:
        """Does not modify `indicators`."""

    def compute_contributions(self, message: Message, indicators: Indicators) -> list[Contribution]:
        """Everything that moved the confidence. The values add up to it."""
