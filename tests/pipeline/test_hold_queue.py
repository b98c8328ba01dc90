import asyncio
import threading
from types import SimpleNamespace

import pytest

from filterd.pipeline.hold_queue import HoldQueue
from filterd.store import StoreError


def run_holds(hold_messages, scenario):
    holds = HoldQueue(lambda: SimpleNamespace(quarantine=SimpleNamespace(hold_messages=hold_messages)))

    def start_hold(number):
        holds.dispatch_count += 1
        return asyncio.ensure_future(holds.hold_message(number, None, b"", ""))

    return asyncio.run(scenario(start_hold))


def test_messages_that_arrive_during_a_commit_share_the_next_and_wait_for_it():
    batches, may_commit = [], threading.Semaphore(0)

    def hold_messages(messages):
        may_commit.acquire()
        batches.append([message[0] for message in messages])
        return [message[0] != 2 for message in messages]

    async def scenario(start_hold):
        first, *others = map(start_hold, range(4))
        may_commit.release()
        assert await first
        await asyncio.sleep(0.02)
        assert not any(other.done() for other in others)
        may_commit.release()
        return await asyncio.gather(*others)

    assert run_holds(hold_messages, scenario) == [True, False, True]
    assert batches == [[0], [1, 2, 3]]


def test_a_failed_commit_fails_its_messages_only():
    def hold_messages(messages):
        if messages[0][0] == 0:
            raise StoreError("the disk failed")
        return [True] * len(messages)

    async def scenario(start_hold):
        with pytest.raises(StoreError):
            await start_hold(0)
        return await start_hold(1)

    assert run_holds(hold_messages, scenario)
