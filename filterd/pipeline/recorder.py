"""The record stage: metrics, the log and the history."""

from collections.abc import Callable

from filterd.common.envelope import Envelope
from filterd.delivery.relay import RelayError
from filterd.model.scan import SPAM_SCORE
from filterd.monitoring import shared_metrics
from filterd.monitoring.log import describe_error, format_envelope, log_failure, write_log
from filterd.pipeline.executor import RepeatedCrashError
from filterd.pipeline.history_record import build_verdict_record
from filterd.policy.verdict import Verdict
from filterd.signals.memory.recorder import SenderRecorder
from filterd.store import StoreError, records


class Recorder:
    def __init__(
        self,
        metrics: shared_metrics.SharedMetrics,
        add_to_history: Callable[[records.VerdictRecord], None],
        senders: SenderRecorder | None = None,
        sample_verdict: Callable[[Envelope, Verdict], None] | None = None,
    ) -> None:
        self._senders = senders
        self._sample_verdict = sample_verdict
        self._metrics = metrics
        self._add_to_history = add_to_history

    def record_scan(self, verdict: Verdict) -> None:
        self._metrics.observe_value(shared_metrics.SCAN_SECONDS, verdict.scan_seconds)

    def record_scan_failure(self, error: Exception) -> None:
        is_crash = isinstance(error, RepeatedCrashError)
        self._metrics.increment_counter(shared_metrics.UNSCANNED, "crash" if is_crash else "error")
        if not is_crash:
            log_failure("cannot score a message", error)

    def record_relay(self, seconds: float) -> None:
        self._metrics.observe_value(shared_metrics.RELAY_SECONDS, seconds)

    def record_verdict(self, listener_name: str, envelope: Envelope, size: int, verdict: Verdict) -> None:
        self._metrics.increment_counter(shared_metrics.MESSAGES, verdict.action)
        if verdict.scan:
            self._metrics.observe_value(shared_metrics.SCORE, verdict.score)
            self._add_to_history(build_verdict_record(verdict, envelope))
            if self._senders:
                self._senders.record_inbound(verdict.scan)
            if self._sample_verdict:
                self._sample_verdict(envelope, verdict)
        write_log(
            f"id={verdict.id} action={verdict.action} score={verdict.score:.1f} via={listener_name} "
            f"{format_envelope(envelope)} size={size} tests={','.join(verdict.tests) or 'none'}"
        )

    def record_outbound(self, listener_name: str, envelope: Envelope, verdict: Verdict) -> None:
        """Mail that scores as spam may be from a compromised account, so it creates no correspondent."""
        summary = f"via={listener_name} {format_envelope(envelope)}"
        if verdict.scan and verdict.scan.score >= SPAM_SCORE:
            self._metrics.increment_counter(shared_metrics.OUTBOUND_SPAM)
            write_log(f"outbound spam: score={verdict.scan.score:.1f} {summary}")
        elif verdict.scan and self._senders:
            self._senders.record_outbound(verdict.scan, envelope)
        write_log(f"action=skip {summary} reason=submitted")

    def record_deferral(self, listener_name: str, envelope: Envelope, error: Exception) -> bytes:
        """Return the SMTP reply that defers the message."""
        if isinstance(error, RelayError):
            reason, reply = "relay", b"451 4.4.1 The next hop is not taking mail; try again later"
        elif isinstance(error, StoreError | OSError):
            reason, reply = "store", b"451 4.3.0 The message cannot be stored; try again later"
        else:
            reason, reply = "internal", b"451 4.3.0 Internal error; try again later"
        self._metrics.increment_counter(shared_metrics.DEFERRALS, reason)
        write_log(
            f"action=defer via={listener_name} {format_envelope(envelope)} reason={reason}: {describe_error(error)}"
        )
        return reply

    def record_refusal(self, listener_name: str, reason: str, detail: str) -> None:
        """A client exceeded a limit or broke the protocol."""
        self._metrics.increment_counter(shared_metrics.REFUSALS, reason)
        write_log(f"action=refuse via={listener_name} reason={reason}: {detail}")
