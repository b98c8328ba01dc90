"""Samples the daemon's own verdicts for the online learner."""

import time
from collections import deque
from collections.abc import Callable

from filterd.common.ip_addresses import get_client_network
from filterd.feedback.fingerprint import Sample, get_template_key, hash_sender
from filterd.feedback.online.updater import extract_features
from filterd.feedback.online.weights import OnlineWeights
from filterd.model.scan import Scan
from filterd.policy.verdict import Verdict
from filterd.store.learning.records import TrafficExample

# A token bucket. A quiet site samples every message, and a busy one spends a fixed share of its CPU time.
_BURST = 300
_SECONDS_PER_EXAMPLE = 10
_MESSAGES_PER_EXAMPLE = 100


def is_learnable(verdict: Verdict) -> bool:
    """A verdict that anything but the score decided says nothing about the score."""
    return verdict.by_model and "GTUBE" not in verdict.tests


def build_traffic_example(scan: Scan, client_address: str, weights: OnlineWeights | None) -> TrafficExample:
    """`client_address` is empty where the mail server did not pass it on. `weights` are those that scored `scan`."""
    message, margin = scan.message, scan.confidence - scan.tag_threshold
    network = get_client_network(client_address) or get_client_network(message.client.address if message.client else "")
    return TrafficExample(
        message.identity,
        margin >= 0,
        margin + (weights.threshold_offset if weights else 0.0),
        hash_sender(message.sender),
        hash_sender(message.sender_domain),
        hash_sender(network),
        get_template_key(sorted(Sample(message).anchors)),
        extract_features(scan),
    )


class TrafficSampler:
    """The event loop calls `should_sample` and `add_example`, and another thread `take_examples`."""

    def __init__(self, get_time: Callable[[], float] = time.monotonic) -> None:
        self._get_time = get_time
        self._tokens, self._last_time = float(_BURST), get_time()
        self._pending: deque[TrafficExample] = deque(maxlen=_BURST)
        self.add_example = self._pending.append

    def should_sample(self) -> bool:
        now = self._get_time()
        earned = (now - self._last_time) / _SECONDS_PER_EXAMPLE + 1 / _MESSAGES_PER_EXAMPLE
        self._tokens, self._last_time = min(self._tokens + earned, _BURST), now
        if self._tokens < 1:
            return False
        self._tokens -= 1
        return True

    def take_examples(self) -> list[TrafficExample]:
        return [self._pending.popleft() for _ in range(len(self._pending))]
