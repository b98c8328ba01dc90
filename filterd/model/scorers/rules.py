"""Any scorer, with the hits of the model's own rules added to the indicators that it sees."""

from filterd.features.indicators import Indicators
from filterd.features.rules import RULE_PREFIX, RuleSet
from filterd.mail.message import Message
from filterd.model.scorers.protocol import Contribution, Scorer, ScoreResult


class RuleScorer:
    def __init__(self, scorer: Scorer, rules: RuleSet) -> None:
        self._scorer = scorer
        self.rules = rules

    def score_message(self, message: Message, indicators: Indicators) -> ScoreResult:
        indicators = self.rules.add_rule_indicators(indicators, message)
        rule_hits = tuple(name.removeprefix(RULE_PREFIX) for name in indicators if name.startswith(RULE_PREFIX))
        return self._scorer.score_message(message, indicators)._replace(rule_hits=rule_hits)

    def compute_contributions(self, message: Message, indicators: Indicators) -> list[Contribution]:
        indicators = self.rules.add_rule_indicators(indicators, message)
        return [
            Contribution("rule", item.name.removeprefix(RULE_PREFIX), item.value)
            if item.kind == "indicator" and item.name.startswith(RULE_PREFIX)
            else item
            for item in self._scorer.compute_contributions(message, indicators)
        ]
