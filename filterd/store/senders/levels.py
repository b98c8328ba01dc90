"""Reputation arithmetic, and the queries that read a key's level. This module does not import SQLAlchemy."""

from collections.abc import Sequence
from enum import IntEnum

from filterd.store.clock import get_time
from filterd.store.read_only import RunQuery

HALF_LIFE_SECONDS = 30 * 86400
_EPOCH = 1_767_225_600  # 2026-01-01

# The decayed number of messages that a level needs, and the largest share of them that may disagree.
MIN_GOOD_WEIGHT, _MAX_SPAM_SHARE = 8, 0.05
MIN_BAD_WEIGHT, _MAX_HAM_SHARE = 3.5, 0.1


class Level(IntEnum):
    UNKNOWN = 0
    KNOWN = 1  # a correspondent or a thread
    GOOD = 2
    BAD = 3
    MIXED = 4


def compute_unit_weight(timestamp: float) -> float:
    """The stored weight of one message at `timestamp`.

    New messages weigh more, in place of old ones losing weight, so hosts can add to a row without reading it.
    """
    return float(2 ** ((timestamp - _EPOCH) / HALF_LIFE_SECONDS))


def compute_level(ham_weight: float, spam_weight: float, unit_weight: float) -> Level:
    ham, spam = ham_weight / unit_weight, spam_weight / unit_weight
    if spam >= MIN_BAD_WEIGHT and ham <= _MAX_HAM_SHARE * (ham + spam):
        return Level.BAD
    if ham >= MIN_GOOD_WEIGHT and spam <= _MAX_SPAM_SHARE * (ham + spam):
        return Level.GOOD
    return Level.MIXED if ham + spam >= MIN_GOOD_WEIGHT else Level.UNKNOWN


def query_levels(run_query: RunQuery, keys: Sequence[int]) -> list[int]:
    """Read the level of each key from the store itself. The daemon reads a replica instead."""
    marks = ",".join("?" * len(keys))
    statement = (
        f"SELECT key, {Level.KNOWN} FROM correspondents WHERE key IN ({marks}) AND expires_at > ? "
        f"UNION ALL SELECT key, level FROM reputations WHERE key IN ({marks})"
    )
    levels = dict(run_query(statement, [*keys, get_time(), *keys]))
    return [levels.get(key, Level.UNKNOWN) for key in keys]
