"""Work on a message, written as a generator that yields between its stages.

The code and tables of a whole scan do not fit in a processor's cache, but those of one stage do. So a batch of messages
costs less when each stage runs on all of them before the next one starts.
"""

from collections.abc import Generator, Iterable
from itertools import zip_longest

type Stages[Result] = Generator[None, None, Result]


def run_stages[Result](stages: Stages[Result]) -> Result:
    try:
        while True:
            next(stages)
    except StopIteration as end:
        result: Result = end.value
        return result


def run_in_lockstep(batch: Iterable[Stages[None]]) -> None:
    """Run the first stage of each item, then the second of each, and so on."""
    for _ in zip_longest(*batch):
        pass
