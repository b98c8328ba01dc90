"""Fitting a site model's fallback to the starter model."""

from dataclasses import dataclass, replace
from functools import cache

import msgspec
import numpy as np
from numpy.typing import NDArray

from filterd.model.active import read_starter_file
from filterd.model.file_format import STARTER_ID, read_parameters
from filterd.model.scorers.fallback import STARTER_PREFIX, Fallback, Novelty
from filterd.model.scorers.protocol import Parameters
from filterd.model.scorers.starter import StarterScorer
from filterd.training.learner import FitResult
from filterd.training.stack.blend import Floats

_FAMILIAR_QUANTILE = 0.88
_UNFAMILIAR_QUANTILE = 0.97
_MIN_NOVELTY_RANGE = 0.05
_NOVELTY_TOLERANCE = 0.01  # for a view that is the same in all training mail
_HAM_MARGIN_ALLOWANCE = 1.0  # the next message from the same sender may score a little higher


@cache
def load_starter() -> tuple[Parameters, StarterScorer]:
    parameters = read_parameters(read_starter_file(), STARTER_ID)
    return parameters, StarterScorer(parameters)


@dataclass(frozen=True)
class FallbackFit(FitResult):
    fallback: Fallback
    starter_margins: Floats
    novelties: list[Novelty]

    def apply_threshold(self, tag_threshold: float) -> FitResult:
        starter, _ = load_starter()
        settings = {"starter": starter.settings, "fallback": msgspec.to_builtins(self.fallback)}
        starter_arrays = {STARTER_PREFIX + name: starter.arrays[name] for name in sorted(starter.arrays)}
        parameters = replace(
            self.parameters,
            scorer="stack+starter",
            settings=self.parameters.settings | settings | {"tag_threshold": tag_threshold},
            arrays={**self.parameters.arrays, **starter_arrays},
        )
        margins = map(
            self.fallback.combine_margins,
            (self.held_out - tag_threshold).tolist(),
            self.starter_margins.tolist(),
            self.novelties,
            strict=True,
        )
        return FitResult(parameters, tag_threshold + np.fromiter(margins, np.float64))


def fit_fallback(
    novelties: list[Novelty], max_squared_idf: float, starter_margins: Floats, is_credible_ham: NDArray[np.bool_]
) -> Fallback:
    familiar, unfamiliar = np.quantile(novelties, (_FAMILIAR_QUANTILE, _UNFAMILIAR_QUANTILE), axis=0)
    max_ham_margin = float(starter_margins[is_credible_ham].max(initial=-1))
    return Fallback(
        max_squared_idf=max_squared_idf,
        familiar=Novelty(*(familiar + _NOVELTY_TOLERANCE).tolist()),
        unfamiliar=Novelty(*np.maximum(unfamiliar, familiar + _MIN_NOVELTY_RANGE).tolist()),
        max_ham_starter_margin=max_ham_margin + _HAM_MARGIN_ALLOWANCE if max_ham_margin >= 0 else 0.0,
    )
