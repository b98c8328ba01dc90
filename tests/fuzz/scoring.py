"""The scoring kernels, each against NumPy. An input is the views' texts, with NUL between them."""

import zlib

import numpy as np

from filterd.features.ngrams import BucketTable, find_buckets
from filterd.features.phishing.lexicon import find_phrases
from filterd.features.phishing.lures import LURES, find_lures
from filterd.feedback.online import kernels
from filterd.model.scorers.kernels import SecondLayer
from filterd.model.scorers.trees import TreeEnsemble

SEEDS = [
    b"verify your account within 24 hours or it will be suspended click here\0from: a@example.org\0\0<p>",
    b"you have won a prize claim your reward\0" + b"next of kin million dollars inheritance " * 60,
    b"",
]
WORDS = [b"\0", b" your account ", b" bitcoin ", b" your parcel ", b" " * 100]
_BITS = 6
_SIZES = (5, 4, 8, 0)
_INDICES = {"A": 4, "B": 5}
_INPUT_COUNT = len(_SIZES) + len(_INDICES)


def check_bucket_sums(buckets, generator):
    table = generator.integers(0, 256, (len(_SIZES), 1 << _BITS, 2), np.uint8)
    rows = [table[view][buckets[buckets >> _BITS == view] % (1 << _BITS)] for view in range(len(_SIZES))]
    expected = [(row[:, 0].view(np.int8).sum(), row[:, 1].sum(), len(row)) for row in rows]
    assert BucketTable(table, _BITS, 0).sum_buckets(buckets.data) == expected
    assert BucketTable(table[1:3], _BITS, 1).sum_buckets(buckets.data) == expected[1:3]
    # Buckets that `find_buckets` never returns must not be read from outside the table.
    BucketTable(table[1:3], _BITS, 1).sum_buckets((buckets << generator.integers(0, 32, len(buckets), np.uint32)).data)
    return expected


def check_solver_loops(buckets, generator):
    squared_idf = generator.integers(0, 256, len(_SIZES) << _BITS, np.uint8)
    weights, scales = np.zeros(len(squared_idf), np.float32), generator.random(len(_SIZES))
    kernels.add_to_weights(buckets.data, weights.data, squared_idf.data, scales.data, 0.5, _BITS)
    expected = 0.5 * (scales[buckets >> _BITS] ** 2 * squared_idf[buckets]).sum()
    assert np.isclose(kernels.sum_weights(buckets.data, weights.data, scales.data, _BITS), expected)


def check_second_layer(generator):
    feature, threshold, value = generator.integers(_INPUT_COUNT), generator.normal(), generator.normal(size=3)
    stump = {"roots": [0], "left": [1, 1, 2], "feature": [feature, 0, 0], "threshold": [threshold, np.inf, np.inf]}
    trees = TreeEnsemble({"value": value} | {name: np.array(items) for name, items in stump.items()}, _INPUT_COUNT)
    intercepts, margins = generator.normal(size=(2, len(_SIZES)))
    center, blend = generator.normal(size=(2, _INPUT_COUNT))
    row = np.array([*intercepts + margins, 0, np.log1p(3)])
    expected = (row - center) * blend
    expected[feature] += value[1 + (row[feature] > threshold)] - value[0]
    layer = SecondLayer(intercepts.data, center.data, blend.data, _INDICES, trees.nodes)
    total, largest = layer.score_inputs(margins.tolist(), {"A": 0, "B": 3, "UNKNOWN": 1}, 3)
    assert np.isclose(total, expected.sum())
    assert [index for index, _ in largest] == np.argsort(-abs(expected))[:3].tolist()


def check_input(data):
    generator = np.random.default_rng(zlib.crc32(data))
    buckets = find_buckets((data + b"\0" * len(_SIZES)).split(b"\0")[: len(_SIZES)], _SIZES, _BITS)
    sums = check_bucket_sums(buckets, generator)
    check_solver_loops(buckets, generator)
    check_second_layer(generator)
    lures = find_lures(find_phrases(data))
    for name, lure in lures.items():
        assert 0 < lure.strength <= 1
        assert not lure.phrases.keys().isdisjoint(LURES[name].required_concepts)
    return sums, {name: tuple(lure) for name, lure in lures.items()}
