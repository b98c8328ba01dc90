"""Keyset pagination in both directions, over any source that yields items in id order."""

from collections.abc import Callable, Iterator
from itertools import islice

from filterd.store.records import IdRange


def read_page[Item](
    iterate_items: Callable[[IdRange, bool], Iterator[Item]],
    get_id: Callable[[Item], str],
    limit: int,
    before: str | None,
    after: str | None,
) -> tuple[list[Item], str | None, str | None]:
    """Return the items, newest first, and the cursors for the newer and the older page.

    The second argument of `iterate_items` is true for descending order.
    """
    if after:
        items = list(islice(iterate_items(IdRange(low=after), False), limit + 1))
        if len(items) > limit:
            return items[limit - 1 :: -1], get_id(items[limit - 1]), get_id(items[0])
        before = None  # the newest page is always a full one
    items = list(islice(iterate_items(IdRange(high=before) if before else IdRange(), True), limit + 1))
    newer = before and (get_id(items[0]) if items else before)
    return items[:limit], newer, get_id(items[limit - 1]) if len(items) > limit else None
