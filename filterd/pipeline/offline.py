"""The classifier for commands that read stored mail."""

import asyncio
from collections.abc import Iterable, Iterator
from functools import partial

import uvloop

from filterd.common.batches import iterate_batches
from filterd.common.reloadable import Reloadable
from filterd.config.settings import Settings
from filterd.feedback.corrections import Corrections
from filterd.model.file_format import Model
from filterd.pipeline.classifier import MessageClassifier
from filterd.policy.verdict import Verdict
from filterd.signals.dns.provider import DnsProvider
from filterd.signals.sender import SenderChecks
from filterd.store.read_only import open_query_runner
from filterd.store.senders.levels import query_levels

_BATCH_MESSAGES = 48
_BATCH_BYTES = 1_000_000


def classify_stored_messages[Key](
    messages: Iterable[tuple[Key, bytes]], settings: Settings, model: Model, corrections: Corrections
) -> Iterator[tuple[Key, bytes, Verdict]]:
    """Yield each message with its site-wide verdict, in order."""

    async def classify_batch(batch: list[tuple[Key, bytes]]) -> list[Verdict]:
        return await asyncio.gather(*[classifier.classify_message(raw, None) for _, raw in batch])

    with asyncio.Runner(loop_factory=uvloop.new_event_loop) as runner, open_query_runner(settings) as run_query:
        reloadable = Reloadable(settings)
        checks = SenderChecks(reloadable, partial(query_levels, run_query))
        providers = [DnsProvider(reloadable)]
        classifier = MessageClassifier(reloadable, lambda: model, corrections, providers, sender_checks=checks)
        for batch in iterate_batches(messages, lambda item: len(item[1]), _BATCH_MESSAGES, _BATCH_BYTES):
            for (key, raw), verdict in zip(batch, runner.run(classify_batch(batch)), strict=True):
                yield key, raw, verdict
