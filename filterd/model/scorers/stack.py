"""The default model: a linear SVM for each view, then a blend of their margins and the indicators, then small trees."""

import numpy as np

from filterd.features.buckets import HASH_BITS, get_view_buckets
from filterd.features.indicators import Indicators
from filterd.features.views import TEXT, VIEWS, build_view_sources
from filterd.mail.message import Message
from filterd.model.scorers.kernels import SecondLayer
from filterd.model.scorers.protocol import BASELINE, MAX_REASONS, Contribution, Parameters, ScoreResult
from filterd.model.scorers.trees import TreeEnsemble
from filterd.model.scorers.view_table import ViewSums, ViewTable, quantize_weights

NORM_FLOOR = 100.0
_MARGIN_RANGE = 3.0  # from clear ham to clear spam in one view, with an allowance for the trees


class StackScorer:
    def __init__(self, parameters: Parameters) -> None:
        settings, arrays = parameters.settings, parameters.arrays
        if settings["views"] != {view.name: view.length for view in VIEWS} or settings["bits"] != HASH_BITS:
            raise ValueError("its views are not those of this release")
        if "table" not in arrays:  # feature version 1 has 16-bit weights
            weights = arrays["weights"] * arrays["steps"].reshape(len(VIEWS), 1)
            arrays = {**arrays, **quantize_weights(weights, arrays["squared_rarities"])}
        self.table = ViewTable(arrays, 0, NORM_FLOOR)
        self._indicator_names = [str(name) for name in settings["indicators"]]
        self._indices = {name: index for index, name in enumerate(self._indicator_names, len(VIEWS))}
        self._input_names = [*settings["views"], *self._indicator_names]
        intercepts = arrays["intercepts"].astype(np.float64).reshape(len(VIEWS))
        center, blend = (
            arrays[name].astype(np.float64).reshape(len(self._input_names)) for name in ("centre", "blend")
        )
        trees = TreeEnsemble(arrays, len(self._input_names))
        self._second_layer = SecondLayer(intercepts.data, center.data, blend.data, self._indices, trees.nodes)
        self._blend = blend
        self._baseline = float(settings["bias"]) + trees.baseline
        text_weights = self._blend[: len(VIEWS)][[view.source == TEXT for view in VIEWS]]
        self.max_text_gain = _MARGIN_RANGE * float(text_weights.sum())

    def score_message(self, message: Message, indicators: Indicators) -> ScoreResult:
        return self.score_sums(self.table.sum_views(get_view_buckets(message)), indicators)

    def score_sums(self, sums: ViewSums, indicators: Indicators) -> ScoreResult:
        """`sums` is from `table.sum_views`."""
        total, largest = self._second_layer.score_inputs(self.table.compute_margins(sums), indicators, MAX_REASONS)
        reasons = tuple([(self._name_input(index, indicators), value) for index, value in largest])
        return ScoreResult(self._baseline + total, reasons)

    def compute_contributions(self, message: Message, indicators: Indicators) -> list[Contribution]:
        sums = self.table.sum_views(get_view_buckets(message))
        values = self._second_layer.compute_contributions(self.table.compute_margins(sums), indicators)
        contributions = [Contribution(BASELINE, BASELINE, self._baseline)]
        for index in self._indices.values():
            contributions.append(Contribution("indicator", self._name_input(index, indicators), values[index]))
        sources = build_view_sources(message)
        for index, view in enumerate(VIEWS):
            blend_weight = float(self._blend[index])
            words = self.table.split_margin(index, sources[view.source], sums[index][1])
            contributions += (Contribution(view.name, word, blend_weight * margin) for word, margin in words.items())
            # The remainder is the SVM's intercept, and the trees' response to the margin.
            contributions.append(Contribution(view.name, "", values[index] - blend_weight * sum(words.values())))
        return [contribution for contribution in contributions if contribution.value]

    def _name_input(self, index: int, indicators: Indicators) -> str:
        name = self._input_names[index]
        return name if index < len(VIEWS) or indicators.get(name) else f"{name} (absent)"
