"""A cache for functions of one string from untrusted input."""

from collections.abc import Callable


class BoundedCache[Key: (str, bytes), Result](dict[Key, Result]):
    """`cache[key]` is `compute(key)`. Unlike `lru_cache` it skips long keys, so its memory is bounded."""

    __slots__ = ("_compute", "_max_key_length", "_max_size")

    def __init__(self, compute: Callable[[Key], Result], max_size: int, max_key_length: int) -> None:
        self._compute: Callable[[Key], Result] = compute
        self._max_size = max_size
        self._max_key_length = max_key_length

    def __missing__(self, key: Key) -> Result:
        result = self._compute(key)
        if len(key) <= self._max_key_length:
            store_bounded(self, key, result, self._max_size)
        return result


def store_bounded[Key, Result](cache: dict[Key, Result], key: Key, result: Result, max_size: int) -> None:
    """Compiled code uses this with a plain `dict`, which it reads faster than a subclass."""
    if len(cache) >= max_size:
        cache.clear()
    cache[key] = result
