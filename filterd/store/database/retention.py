"""The time by which rows expire. A process that starts during a clock jump has only the store to compare with."""

from filterd.store.clock import get_time
from filterd.store.database import Database
from filterd.store.schema import CONFIRMED_TIME

_UNCONFIRMED_TIME = "unconfirmed time"
_MAX_STEP_SECONDS = 26 * 3600  # a daily timer, with its random delay
_CONFIRMATION_SECONDS = 3600
_UPDATE_INTERVAL_SECONDS = 600


def get_retention_time(database: Database) -> float:
    """The current time or, for the first hour after an advance of more than a day, the time before that advance."""
    now = get_time()
    values = database.read_counters()
    confirmed, unconfirmed = values.get(CONFIRMED_TIME, 0), values.get(_UNCONFIRMED_TIME, 0)
    is_confirmed = (
        not confirmed or now <= confirmed + _MAX_STEP_SECONDS or 0 < unconfirmed <= now - _CONFIRMATION_SECONDS
    )
    if is_confirmed:
        if unconfirmed or abs(now - confirmed) > _UPDATE_INTERVAL_SECONDS:
            database.set_counters({CONFIRMED_TIME: int(now), _UNCONFIRMED_TIME: 0})
        return now
    if not 0 < unconfirmed <= now:
        database.set_counters({_UNCONFIRMED_TIME: int(now)})
    return float(confirmed)
