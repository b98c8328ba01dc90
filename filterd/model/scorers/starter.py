"""The starter model's scorer: points for indicators, plus a small text model."""

from collections import defaultdict

from filterd.features.buckets import Buckets, get_view_buckets
from filterd.features.indicators import Indicators
from filterd.features.views import OPENING_VIEW, TEXT, build_view_sources
from filterd.mail.message import Message
from filterd.model.scorers.protocol import BASELINE, MAX_REASONS, Contribution, Parameters, ScoreResult
from filterd.model.scorers.view_table import ViewTable

TEXT_NORM_FLOOR = 30.0
_TEXT_REASON = "words"
_INEXCUSABLE_POINTS = 4.0


class StarterScorer:
    """Indicators in one group are correlated, so each further one counts `decay` times as much as the one before."""

    def __init__(self, parameters: Parameters) -> None:
        settings = parameters.settings
        groups = list(enumerate(settings["groups"]))
        self.weights = {str(name): float(weight) for _, group in groups for name, weight in group.items()}
        self._group_indices = {name: index for index, group in groups for name in group}
        self._decay, self._bias = float(settings["decay"]), float(settings["bias"])
        self._min_text_points, self._max_text_points = map(float, settings["text_range"])
        self.max_text_gain = self._max_text_points - self._min_text_points
        self.tag_threshold = self._bias + float(settings["required_points"])
        self.table = ViewTable(parameters.arrays, OPENING_VIEW, TEXT_NORM_FLOOR)

    def score_message(self, message: Message, indicators: Indicators) -> ScoreResult:
        return self.score_features(get_view_buckets(message), indicators)

    def score_features(self, buckets: Buckets, indicators: Indicators) -> ScoreResult:
        points = self._weigh_indicators(indicators)
        margin = sum(self.table.compute_margins(self.table.sum_views(buckets)))
        if text_points := self._weigh_text(margin, points):
            points.append((_TEXT_REASON, text_points))
        points.sort(key=_get_negative_magnitude)
        return ScoreResult(self._bias + sum([value for _, value in points]), tuple(points[:MAX_REASONS]))

    def is_familiar(self, buckets: Buckets) -> bool:
        return False

    def could_tag(self, indicators: Indicators) -> bool:
        """Whether some text would be tagged with these indicators. This is cheaper than scoring."""
        weights = self.weights
        max_points = sum([max(weights[name], 0) for name in indicators.keys() & weights.keys() if indicators[name]])
        return self._bias + max_points + self._max_text_points >= self.tag_threshold

    def compute_contributions(self, message: Message, indicators: Indicators) -> list[Contribution]:
        contributions = [Contribution(BASELINE, BASELINE, self._bias)]
        points = self._weigh_indicators(indicators)
        contributions += (Contribution("indicator", *item) for item in points)
        sums, text = self.table.sum_views(get_view_buckets(message)), build_view_sources(message)[TEXT]
        margin = sum(self.table.compute_margins(sums))
        text_points = self._weigh_text(margin, points)
        word_points: defaultdict[str, float] = defaultdict(float)
        for view_index, (_, idf_sum, _) in enumerate(sums):
            for word, weight in self.table.split_margin(view_index, text, idf_sum).items():
                word_points[word] += weight * text_points / margin if margin else 0.0
        word_points[""] = text_points - sum(word_points.values())
        return contributions + [Contribution(_TEXT_REASON, *item) for item in word_points.items() if item[1]]

    def _weigh_text(self, margin: float, points: list[tuple[str, float]]) -> float:
        if margin >= 0:
            return min(margin, self._max_text_points)
        # Any sender can write ordinary words, so they excuse weak indicators and not a strong one.
        strongest = max([value for _, value in points], default=0.0)
        return max(margin, self._min_text_points) * min(max(_INEXCUSABLE_POINTS - strongest, 0) / 2, 1)

    def _weigh_indicators(self, indicators: Indicators) -> list[tuple[str, float]]:
        weights = self.weights
        present = [
            (name, weights[name] * min(value, 1)) for name, value in indicators.items() if value and name in weights
        ]
        present.sort(key=_get_negative_magnitude)
        factors: dict[int, float] = {}
        points = []
        for name, value in present:
            group_index = self._group_indices[name]
            factor = factors.get(group_index, 1.0)
            factors[group_index] = factor * self._decay
            points.append((name, value * factor))
        return points


def _get_negative_magnitude(item: tuple[str, float]) -> float:
    return -abs(item[1])
