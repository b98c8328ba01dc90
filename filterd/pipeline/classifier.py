"""The stages without side effects: parse, read attachments, collect signals, score, decide."""

import asyncio
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from filterd.common.envelope import Envelope
from filterd.common.reloadable import Reloadable
from filterd.common.signals import Signals
from filterd.common.stages import Stages, run_in_lockstep
from filterd.config.policy import Policy
from filterd.config.settings import Settings
from filterd.features.buckets import get_view_buckets
from filterd.features.indicators import extract_in_stages
from filterd.feedback.corrections import Corrections
from filterd.mail.message import Message, parse_in_stages
from filterd.model.file_format import Model
from filterd.model.scan import Scan, score_message
from filterd.monitoring.log import log_failure
from filterd.monitoring.worker_status import WorkerStatusTable
from filterd.pipeline.attachments import ExtractionPlan, plan_extraction, run_extraction
from filterd.pipeline.executor import BatchExecutor, Job
from filterd.policy.actions import decide_actions
from filterd.policy.recipient_lists import OwnLists, RecipientLists
from filterd.policy.verdict import Verdict
from filterd.signals.provider import SignalProvider
from filterd.signals.sender import SenderChecks

_SIGNAL_TIMEOUT_SECONDS = 2.0
_SIGNAL_GRACE_SECONDS = 0.5  # lets a provider return the results that it has at its deadline


@dataclass(slots=True, kw_only=True)
class _Request(Job):
    envelope: Envelope | None
    policy: Policy
    is_outbound: bool  # the site's own mail, to which no sender check applies
    message: Message = field(init=False)
    pending_providers: list[SignalProvider] | None = None  # None until the message is parsed
    extraction_plan: ExtractionPlan | None = None
    signals: Signals = field(default_factory=Signals)
    verdict: Verdict = field(init=False)


class MessageClassifier:
    """Use it from one event loop. `status` and `worker_index` are for a daemon, which must survive crashes."""

    def __init__(
        self,
        settings: Reloadable[Settings],
        get_model: Callable[[], Model],
        corrections: Corrections,
        providers: Sequence[SignalProvider] = (),
        status: WorkerStatusTable | None = None,
        worker_index: int = 0,
        recipient_lists: RecipientLists | None = None,
        sender_checks: SenderChecks | None = None,
    ) -> None:
        self._sender_checks = sender_checks
        self._settings = settings
        self._get_model = get_model
        self._corrections = corrections
        self._providers = providers
        self._recipient_lists = recipient_lists or RecipientLists()
        self.executor = BatchExecutor(self._process_batch, status or WorkerStatusTable(1), worker_index)

    async def classify_message(
        self, raw: bytes, envelope: Envelope | None, policy: Policy | None = None, *, is_outbound: bool = False
    ) -> Verdict:
        """Without `envelope`, the verdict is site-wide. `policy` replaces the configured one."""
        request = _Request(
            raw, envelope=envelope, policy=policy or self._settings.value.policy, is_outbound=is_outbound
        )
        await self.executor.run_job(request)
        if request.extraction_plan:
            await run_extraction(request.message, request.extraction_plan)
            request.extraction_plan = None
            request.pending_providers = self._select_providers(request)  # the attachments may have added links
            if not request.pending_providers:
                await self.executor.run_job(request)
        if request.pending_providers:
            dns = self._settings.value.dns
            timeout = max(_SIGNAL_TIMEOUT_SECONDS, dns.timeout_seconds if dns.enabled else 0)
            await asyncio.gather(*[_collect_signals(each, request, timeout) for each in request.pending_providers])
            request.pending_providers = []
            await self.executor.run_job(request)
        request.verdict.scan_seconds = request.seconds
        return request.verdict

    def _select_providers(self, request: _Request) -> list[SignalProvider]:
        providers = () if request.is_outbound else self._providers
        return [provider for provider in providers if provider.applies_to(request.message, request.envelope)]

    def _process_batch(self, requests: Sequence[_Request]) -> None:
        model = self._get_model()
        run_in_lockstep([self._process_request(request, model) for request in requests])

    def _process_request(self, request: _Request, model: Model) -> Stages[None]:
        """Return early, without a verdict, if the request must first wait for attachments or signals."""
        if request.pending_providers is None:
            request.message = yield from parse_in_stages(request.raw, self._settings.value.trust)
            yield
            request.extraction_plan = plan_extraction(request.message, model, self._corrections, request.policy)
            request.pending_providers = [] if request.extraction_plan else self._select_providers(request)
        if request.pending_providers or request.extraction_plan:
            return
        message, signals = request.message, request.signals
        signals.evidence |= message.attachment_evidence
        if self._sender_checks and not request.is_outbound:
            self._sender_checks.add_signals(message, request.envelope, signals)
        yield
        indicators = yield from extract_in_stages(message)
        yield
        get_view_buckets(message)
        yield
        scan = score_message(message, indicators | signals.indicators, model)
        scan.signals = signals
        yield
        lists = self._recipient_lists.by_mailbox
        request.verdict = compute_verdict(scan, request.envelope, request.policy, self._corrections, lists)


def compute_verdict(
    scan: Scan,
    envelope: Envelope | None,
    policy: Policy,
    corrections: Corrections,
    lists: Mapping[str, OwnLists] | None = None,
) -> Verdict:
    corrections.apply_weights(scan)
    if not (matches := corrections.find_matches(scan.message)):
        return decide_actions(scan, envelope, policy, (), lists)
    addresses = (
        [policy.get_mailbox(recipient.address).encode() for recipient in envelope.recipients] if envelope else []
    )
    reports = [matches.get_correction(address) for address in addresses] or [matches.get_correction(None)]
    return decide_actions(scan, envelope, policy, reports, lists)


async def _collect_signals(provider: SignalProvider, request: _Request, timeout_seconds: float) -> None:
    try:
        async with asyncio.timeout(timeout_seconds + _SIGNAL_GRACE_SECONDS):
            signals = await provider.collect_signals(request.message, request.envelope, timeout_seconds)
        request.signals.merge_signals(signals)
    except TimeoutError:
        pass
    except Exception as error:
        log_failure(f"{type(provider).__name__} failed", error)
