"""Label noise: the probability that a training label is correct, given its out-of-fold confidence."""

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit

# Hard ham reaches the weakest spam. Only misfiled spam reaches the rest, so the count there tells how much there is.
_WEAK_QUANTILE = 0.25
_MIN_TYPICAL_CONFIDENCE = 3.0
_PRIOR_ERROR_COUNT = 0.3  # finding no misfiled message does not prove that there is none


def estimate_label_probabilities(confidences: NDArray[np.float64], labels: NDArray[np.bool_]) -> NDArray[np.float64]:
    """The probability that each label is right."""
    result = np.ones(len(labels))
    for members, sign in ((~labels, 1), (labels, -1)):
        opposing_confidences, others = sign * confidences[members], sign * confidences[~members]
        if len(others):
            typical = max(float(np.quantile(others, _WEAK_QUANTILE)), _MIN_TYPICAL_CONFIDENCE)
            among_typical = max(int((others >= typical).sum()), len(others) / 2)
            mislabelled = (
                (opposing_confidences >= typical).sum() + _PRIOR_ERROR_COUNT
            ) / among_typical  # for each one of the others
            error_probabilities = expit(opposing_confidences + np.log(mislabelled))
            # Cap weak label errors at twice the expected count, or an overconfident model attributes its own to noise.
            weak, max_weak_errors = (
                opposing_confidences < typical,
                2 * mislabelled * (len(others) - among_typical) + _PRIOR_ERROR_COUNT,
            )
            error_probabilities[weak] *= max_weak_errors / max(error_probabilities[weak].sum(), max_weak_errors)
            result[members] = 1 - error_probabilities
    return result
