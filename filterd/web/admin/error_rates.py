"""Reported error rates for each day, from the reports and the hourly verdict counts."""

import time
from collections import Counter
from collections.abc import Mapping
from typing import NamedTuple

from filterd.store.records import SECONDS_PER_DAY, SECONDS_PER_HOUR, ErrorCounts
from filterd.store.store import Store


class Rate(NamedTuple):
    error_count: int
    message_count: int

    @property
    def value(self) -> float:
        return self.error_count / self.message_count if self.error_count else 0.0


type DailyRates = Mapping[int, Rate]  # by the number of the UTC day


def load_error_rates(store: Store, day_count: int) -> tuple[DailyRates, DailyRates]:
    """False positives among good mail, and misses among spam. A verdict that nobody reported counts as correct."""
    first_day = int(time.time()) // SECONDS_PER_DAY - day_count + 1
    delivered, flagged = Counter[int](), Counter[int]()
    for (hour, action), count in store.history.get_hourly_counts(first_day * SECONDS_PER_DAY).items():
        (delivered if action == "deliver" else flagged)[hour * SECONDS_PER_HOUR // SECONDS_PER_DAY] += count
    daily_errors = store.reports.get_daily_errors(first_day * SECONDS_PER_DAY)
    false_positives, misses = {}, {}
    for day in range(first_day, first_day + day_count):
        errors = daily_errors.get(day, ErrorCounts(0, 0))
        ham_count = max(0, delivered[day] - errors.false_negatives) + errors.false_positives
        spam_count = max(0, flagged[day] - errors.false_positives) + errors.false_negatives
        false_positives[day] = Rate(errors.false_positives, ham_count)
        misses[day] = Rate(errors.false_negatives, spam_count)
    return false_positives, misses


def sum_rates(rates: DailyRates) -> Rate:
    return Rate(*map(sum, zip(*rates.values(), strict=True)))
