"""The time for ids and expiry. It ignores a brief jump of the system clock, which would otherwise expire everything."""

import time

_MAX_DRIFT_SECONDS = 60
_CONFIRMATION_SECONDS = 300


class SteadyClock:
    """The system time, except that a large step takes effect only after it has lasted for _CONFIRMATION_SECONDS."""

    def __init__(self) -> None:
        self._offset = time.time() - time.monotonic()
        self._step: tuple[float, float] | None = None  # the unconfirmed offset, and when it was first seen

    def get_time(self) -> float:
        system_time, elapsed = time.time(), time.monotonic()
        offset = system_time - elapsed
        if abs(offset - self._offset) > _MAX_DRIFT_SECONDS:
            step = self._step
            if not step or abs(offset - step[0]) > _MAX_DRIFT_SECONDS:
                step = self._step = (offset, elapsed)
            if elapsed - step[1] < _CONFIRMATION_SECONDS:
                return elapsed + self._offset
        self._offset, self._step = offset, None
        return system_time


get_time = SteadyClock().get_time
