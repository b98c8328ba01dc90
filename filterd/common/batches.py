"""Batches that are bounded in count and in bytes."""

from collections.abc import Callable, Iterable, Iterator


def iterate_batches[Item](
    items: Iterable[Item], get_size: Callable[[Item], int], max_count: int, max_bytes: int
) -> Iterator[list[Item]]:
    batch, size = [], 0
    for item in items:
        batch.append(item)
        size += get_size(item)
        if len(batch) == max_count or size > max_bytes:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch
