"""The online learner's records."""

from typing import NamedTuple

import numpy as np

from filterd.features.buckets import Buckets
from filterd.model.references import MessageFeatures

# Counters
REPORT_REVISION = "report revision"
REPORT_REWRITES = "report rewrites"  # changes other than a new report, after which readers start over
TRAFFIC_SERIAL = "traffic serial"
TRAFFIC_POSITION = "traffic position"  # the last serial that the learner may use
SNAPSHOT_REVISION = "snapshot revision"
SNAPSHOT_PROGRESS = "snapshot progress"  # its report revision plus its traffic position

SNAPSHOT = "online snapshot"  # a named value


class LearningPosition(NamedTuple):
    """How far the store's examples have advanced. Values can be compared only within one generation."""

    generation: int = 0
    report_revision: int = 0
    report_rewrites: int = 0
    traffic: int = 0
    snapshot_revision: int = 0

    def extends(self, earlier: LearningPosition) -> bool:
        """Whether reports were only added since `earlier`."""
        is_same_list = (self.generation, self.report_rewrites) == (earlier.generation, earlier.report_rewrites)
        return is_same_list and self.report_revision >= earlier.report_revision


class TrafficExample(NamedTuple):
    """A sampled message with filterd's own verdict. It has hashes, and no text or address."""

    identity: str
    is_spam: bool
    margin: float  # over the tag threshold, with the learnt weights of that time but without the threshold offset
    sender: int
    domain: int
    network: int  # 0 when the client is unknown
    template: int
    features: MessageFeatures


def serialize_buckets(buckets: Buckets) -> bytes:
    return buckets.astype("<u4", copy=False).tobytes()


def deserialize_features(model_margin: float, buckets: bytes) -> MessageFeatures:
    return MessageFeatures(np.frombuffer(buckets, "<u4"), model_margin)
