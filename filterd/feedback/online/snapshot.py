"""The online learner's result, as every worker and command applies it."""

from compression import zstd
from typing import Self

import msgspec
import numpy as np

from filterd.features import FEATURE_VERSION
from filterd.features.buckets import HASH_BITS
from filterd.features.views import VIEWS
from filterd.feedback.online.learner import OnlineLearner
from filterd.feedback.online.origins import Origins
from filterd.feedback.online.solver import NORM_FLOOR
from filterd.feedback.online.weights import OnlineWeights
from filterd.model.scorers.view_table import ViewTable, quantize_weights

# Increase it when the same examples give other weights, so that stored snapshots are computed again.
LEARNER_VERSION = 1


class SnapshotInputs(msgspec.Struct, frozen=True):
    """Everything that the weights depend on. A snapshot is current while these are."""

    model_id: str
    report_revision: int
    traffic_position: int
    user_lifetime: float
    versions: tuple[int, int] = (LEARNER_VERSION, FEATURE_VERSION)


class Snapshot(msgspec.Struct, frozen=True):
    inputs: SnapshotInputs
    created: float
    report_count: int
    threshold_offset: float
    quarantine_margin: float | None  # over the tag threshold; None while there is too little evidence
    origins: Origins
    steps: list[float]
    compressed_table: bytes  # empty when nothing was learnt

    @classmethod
    def from_learner(cls, learner: OnlineLearner, inputs: SnapshotInputs, created: float) -> Self:
        arrays = None
        if (svm := learner.svm) and learner.report_count:
            arrays = quantize_weights(svm.get_view_weights(), svm.squared_idf.reshape(len(VIEWS), -1))
        return cls(
            inputs,
            created,
            learner.report_count,
            learner.threshold_offset,
            learner.get_quarantine_margin(),
            learner.origins,
            arrays["steps"].tolist() if arrays else [],
            zstd.compress(arrays["table"].data, 1) if arrays else b"",
        )

    def serialize(self) -> bytes:
        return msgspec.msgpack.encode(self)

    def load_weights(self) -> OnlineWeights | None:
        if not self.compressed_table or self.inputs.versions[1] != FEATURE_VERSION:
            return None
        table = np.frombuffer(zstd.decompress(self.compressed_table), np.uint8).reshape(len(VIEWS), 1 << HASH_BITS, 2)
        views = ViewTable({"table": table, "steps": np.array(self.steps)}, 0, NORM_FLOOR)
        return OnlineWeights(
            lambda buckets: sum(views.compute_margins(views.sum_views(buckets))),
            self.threshold_offset,
            self.quarantine_margin,
            self.origins,
        )


def deserialize_snapshot(content: bytes | None) -> Snapshot | None:
    """None unless `content` is a snapshot in this release's format. It can always be computed again."""
    try:
        return msgspec.msgpack.decode(content, type=Snapshot) if content else None
    except msgspec.DecodeError:
        return None
