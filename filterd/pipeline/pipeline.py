"""A worker's route for a message, the same for every listener: classify, dispatch, record."""

from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager, nullcontext

from msgspec.structs import replace

from filterd.common.envelope import Envelope
from filterd.common.reloadable import Reloadable
from filterd.common.spool import LARGE_MESSAGE_BYTES, MemoryBudget, Spool
from filterd.config.settings import Settings
from filterd.monitoring.log import log_failure
from filterd.pipeline.classifier import MessageClassifier
from filterd.pipeline.dispatcher import Dispatcher, ForwardFunction
from filterd.pipeline.recorder import Recorder
from filterd.policy.actions import decide_actions
from filterd.policy.verdict import Verdict
from filterd.store.records import generate_id


class Pipeline:
    def __init__(
        self, settings: Reloadable[Settings], classifier: MessageClassifier, dispatcher: Dispatcher, recorder: Recorder
    ) -> None:
        self._memory = MemoryBudget()
        self.run_by_size = classifier.executor.run_by_size
        self._settings = settings
        self._classifier = classifier
        self._dispatcher = dispatcher
        self._recorder = recorder

    async def classify_message(self, raw: bytes, envelope: Envelope, *, tag_only: bool = False) -> Verdict:
        """A message that cannot be scored gets an UNSCANNED verdict."""
        policy = self._settings.value.policy
        policy = replace(policy, tag_only=True) if tag_only else policy
        try:
            verdict = await self._classifier.classify_message(raw, envelope, policy)
        except Exception as error:
            self._recorder.record_scan_failure(error)
            return decide_actions(None, envelope, policy)
        self._recorder.record_scan(verdict)
        return verdict

    async def filter_message(
        self, listener_name: str, spool: Spool, envelope: Envelope, forward: ForwardFunction, *, tag_only: bool = False
    ) -> Verdict:
        """Return the verdict once it has taken effect. After an exception, the client must retry."""
        async with self.load_message(spool) as raw:
            verdict = await self.classify_message(raw, envelope, tag_only=tag_only)
            verdict.id = generate_id()
            next_hop = self._settings.value.next_hop
            verdict = await self._dispatcher.dispatch_message(raw, envelope, verdict, next_hop, forward)
        self._recorder.record_verdict(listener_name, envelope, len(raw), verdict)
        return verdict

    async def observe_outbound(self, listener_name: str, raw: bytes, envelope: Envelope) -> None:
        """Score and record the site's own mail. This never raises, as it must not affect the delivery."""
        try:
            verdict = await self._classifier.classify_message(raw, None, is_outbound=True)
            self._recorder.record_outbound(listener_name, envelope, verdict)
        except Exception as error:
            log_failure("cannot record an outbound message", error)

    def load_message(self, spool: Spool) -> AbstractAsyncContextManager[bytes]:
        """The spool's content. A large message counts against the memory budget until the block ends."""
        return nullcontext(spool.read_bytes()) if spool.size <= LARGE_MESSAGE_BYTES else self._load_large_message(spool)

    @asynccontextmanager
    async def _load_large_message(self, spool: Spool) -> AsyncIterator[bytes]:
        await self._memory.acquire_memory(spool.size)
        try:
            yield await self.run_by_size(spool.size, spool.read_bytes)
        finally:
            self._memory.release_memory(spool.size)
