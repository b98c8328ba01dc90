"""The size and composition of the traffic sample."""

from collections import Counter
from collections.abc import Sequence

MAX_TRAFFIC_EXAMPLES = 2000
# One source's share of the sample, by column. Its newest examples are kept.
TRAFFIC_LIMITS = {"sender": 10, "template": 10, "domain": 100, "network": 100}
_BLOCK_SIZE_RANGE = (50, 250)


def is_block_complete(position: int, last_serial: int) -> bool:
    min_size, max_size = _BLOCK_SIZE_RANGE
    return last_serial - position >= min(max(position // 2, min_size), max_size)


def select_traffic(examples: Sequence[object]) -> list[int]:
    """The indexes of the newest `examples` within TRAFFIC_LIMITS, in order."""
    counts: Counter[tuple[str, int]] = Counter()
    indexes: list[int] = []
    for index in reversed(range(len(examples))):
        keys = [(name, value) for name in TRAFFIC_LIMITS if (value := getattr(examples[index], name))]
        if len(indexes) < MAX_TRAFFIC_EXAMPLES and all(counts[key] < TRAFFIC_LIMITS[key[0]] for key in keys):
            counts.update(keys)
            indexes.append(index)
    return indexes[::-1]
