"""Construction of a scorer from stored parameters."""

from filterd.model.scorers.protocol import Parameters, Scorer
from filterd.model.scorers.signals import SIGNAL_WEIGHTS, SignalScorer
lazy from filterd.features.rules import RuleSet
lazy from filterd.model.scorers.fallback import FallbackScorer
lazy from filterd.model.scorers.rules import RuleScorer
lazy from filterd.model.scorers.stack import StackScorer
lazy from filterd.model.scorers.starter import StarterScorer
lazy from filterd.model.scorers.vector import VectorScorer
lazy from filterd.model.scorers.windows import WindowScorer


def create_scorer(parameters: Parameters) -> Scorer:
    scorer: Scorer
    match parameters.scorer:
        case "starter":
            scorer = WindowScorer(StarterScorer(parameters))
        case "stack+starter":
            scorer = WindowScorer(FallbackScorer(parameters))
        case "stack":
            scorer = _add_signal_weights(StackScorer(parameters), parameters)
        case "vector":
            scorer = _add_signal_weights(VectorScorer(parameters), parameters)
        case unknown:
            raise ValueError(f"this release has no scorer {unknown!r}")
    if "rules" in parameters.settings:
        return RuleScorer(scorer, RuleSet.from_json(parameters.settings["rules"]))
    return scorer


def _add_signal_weights(scorer: Scorer, parameters: Parameters) -> Scorer:
    trained_names = parameters.settings["indicators"]
    return SignalScorer(scorer, {name: weight for name, weight in SIGNAL_WEIGHTS.items() if name not in trained_names})
