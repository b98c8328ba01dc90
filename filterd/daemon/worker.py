"""A worker process: one event loop that serves every mail listener."""

import asyncio
import contextlib
import functools
import gc
import pickle
import select
import signal
import socket
import sys
import threading
import time
from collections.abc import Callable, Mapping
from typing import Any

import uvloop

from filterd.common.envelope import Envelope
from filterd.common.reloadable import Reloadable
from filterd.config.settings import Settings
from filterd.daemon import heap
from filterd.daemon.learning import LearningService
from filterd.daemon.reload import LazyStore, Reloader
from filterd.daemon.senders import SenderServices
from filterd.delivery.relay import Relay
from filterd.feedback.corrections import Corrections
from filterd.feedback.service import ReportService
from filterd.listeners.copies import PartialDeliveries
from filterd.listeners.fair_listener import FairListener
from filterd.listeners.listener import Connection, Listener
from filterd.listeners.milter.connection import MilterConnection
from filterd.listeners.smtp.connection import SmtpConnection
from filterd.listeners.smtp.outbound import OutboundSmtpConnection
from filterd.listeners.spamd.connection import SpamdConnection
from filterd.model.active import ActiveModel
from filterd.model.file_format import Model
from filterd.monitoring.counter_window import CounterWindow
from filterd.monitoring.log import log_failure, write_log
from filterd.monitoring.shared_metrics import DNS_QUERIES, SharedMetrics
from filterd.monitoring.worker_status import ACKNOWLEDGEMENT, WorkerStatusTable
from filterd.pipeline.classifier import MessageClassifier
from filterd.pipeline.dispatcher import Dispatcher
from filterd.pipeline.hold_queue import HoldQueue
from filterd.pipeline.pipeline import Pipeline
from filterd.pipeline.recorder import Recorder
from filterd.policy.recipient_lists import RecipientLists
from filterd.policy.verdict import Verdict
from filterd.signals.memory.recorder import SenderRecorder
from filterd.store import open_model_repository
from filterd.store.writer import HistoryWriter
lazy from filterd.daemon.collector import MetricsCollector
lazy from filterd.daemon.http import serve_http
lazy from filterd.web.dependencies import WebDependencies

_TICK_SECONDS = 0.25
_DRAIN_TICK_SECONDS = 0.01
_GC_THRESHOLD = 10_000  # a batch of HTML mail makes thousands, and frees them by itself
_SWITCH_SECONDS = 0.0005  # how long a thread with a large message or a web page may block the loop


def run_worker(
    index: int,
    settings: Settings,
    sockets: Mapping[str, socket.socket],
    supervisor: socket.socket,
    metrics: SharedMetrics,
    status: WorkerStatusTable,
) -> None:
    """Serve until SIGTERM, or until the supervisor is gone, and then drain."""
    sys.setswitchinterval(_SWITCH_SECONDS)
    heap.configure_allocator()
    metrics.select_row(index)
    worker = _Worker(index, settings, supervisor, metrics, status)
    gc.freeze()
    gc.set_threshold(_GC_THRESHOLD)
    gc.enable()
    # Not uvloop.run, which would wait at the end for any thread that is stuck on the store.
    uvloop.new_event_loop().run_until_complete(worker.serve(sockets))
    worker.history.close()
    worker.senders.replica.close()


class _Worker:
    """Constructs each component with its dependencies. Create it after the fork: it starts threads."""

    def __init__(
        self,
        index: int,
        settings: Settings,
        supervisor: socket.socket,
        metrics: SharedMetrics,
        status: WorkerStatusTable,
    ) -> None:
        self._index, self._metrics, self._status = index, metrics, status
        self._settings = Reloadable(settings)
        self._dns_queries = CounterWindow(metrics, DNS_QUERIES)
        self._store = LazyStore(self._settings, metrics)
        get_store = self._store.get_store
        self._relay = Relay(settings.next_hop, settings.hostname, settings.limits.relay_seconds)
        self._active_model = ActiveModel(get_store().models if settings.store else open_model_repository(settings))
        corrections, lists = Corrections(), RecipientLists()
        Reloader(self._settings, get_store, self._active_model, corrections, lists, metrics, index == 0).start_threads()
        self.history = HistoryWriter(get_store, lambda error: log_failure("cannot write history", error))
        self.senders = senders = SenderServices(self._settings, get_store, metrics, index == 0)
        learning = LearningService(self._settings, get_store, self._get_model, corrections)
        learning.start_threads(index == 0)
        sender_recorder = SenderRecorder(self._settings, senders.replica)
        self._recorder = Recorder(metrics, self.history.add, sender_recorder, learning.sample_verdict)
        classifier = MessageClassifier(
            self._settings, self._get_model, corrections, senders.providers, status, index, lists, senders.checks
        )
        self._pipeline = Pipeline(self._settings, classifier, Dispatcher(HoldQueue(get_store)), self._recorder)
        self._supervisor = supervisor
        self._stopping = asyncio.Event()
        self._listeners: list[Listener] = []

    async def serve(self, sockets: Mapping[str, socket.socket]) -> None:
        loop = asyncio.get_running_loop()
        loop.set_exception_handler(_log_loop_exception)
        loop.add_signal_handler(signal.SIGTERM, self._stopping.set)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGTERM])
        threading.Thread(target=self._receive_settings, args=(loop,), daemon=True).start()
        for name, server_socket in sockets.items():
            if name != "http":
                self._listeners.append(self._create_listener(name, server_socket))
                await self._listeners[-1].start()
            elif self._index == 0:  # one copy of the web stack in memory is enough
                threading.Thread(target=self._serve_http, args=(server_socket, loop), daemon=True).start()
            else:
                server_socket.close()
        self._status.set_serving(self._index, True)
        self._send_acknowledgement()

        blocklist_monitor = asyncio.create_task(self.senders.dns.monitor_blocklists())
        while not self._stopping.is_set():
            self._run_periodic_checks()
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self._stopping.wait(), _TICK_SECONDS)
        blocklist_monitor.cancel()
        await self._drain_connections()

    def _get_model(self) -> Model:
        return self._active_model.model

    def _create_report_service(self) -> ReportService:
        return ReportService(self._store.get_store(), self._settings.value)

    def _create_listener(self, name: str, server_socket: socket.socket) -> Listener:
        smtp_arguments: dict[str, Any] = {
            "pipeline": self._pipeline,
            "relay": self._relay,
            "partial_deliveries": PartialDeliveries(),
        }
        factories: dict[str, Callable[[Listener], Connection]] = {
            "smtp": functools.partial(SmtpConnection, **smtp_arguments),
            "smtp_outbound": functools.partial(OutboundSmtpConnection, **smtp_arguments),
            "milter": functools.partial(MilterConnection, pipeline=self._pipeline, relay=self._relay),
            "spamd": functools.partial(
                SpamdConnection, pipeline=self._pipeline, get_reports=self._create_report_service
            ),
        }
        arguments = (server_socket, factories[name], self._settings, self._recorder)
        # A spamd connection carries one message, so it does not matter which worker accepts it.
        if name == "spamd" or self._settings.value.workers == 1:
            return Listener(*arguments)
        return FairListener(*arguments, name, self._status, self._index)

    def _run_periodic_checks(self) -> None:
        self._status.record_heartbeat(self._index)
        self._dns_queries.record_sample()
        self._relay.close_idle_connections()
        for listener in self._listeners:
            listener.disconnect_expired_clients()

    async def _drain_connections(self) -> None:
        self._status.set_serving(self._index, False)
        for listener in self._listeners:
            listener.stop_accepting()
        deadline = time.monotonic() + self._settings.value.limits.drain_seconds
        while connection_count := sum(len(listener.connections) for listener in self._listeners):
            if time.monotonic() > deadline:
                write_log(f"out of time to drain: {connection_count} unanswered client(s) will have to try again")
                break
            await asyncio.sleep(_DRAIN_TICK_SECONDS)
            self._run_periodic_checks()
            for listener in self._listeners:
                listener.disconnect_idle_clients()
        self._relay.close_idle_connections(0)
        await asyncio.sleep(0)

    def _receive_settings(self, loop: asyncio.AbstractEventLoop) -> None:
        with contextlib.suppress(EOFError, OSError, pickle.UnpicklingError), self._supervisor.makefile("rb") as stream:
            while True:
                loop.call_soon_threadsafe(self._apply_settings, pickle.load(stream))
        loop.call_soon_threadsafe(self._stopping.set)

    def _apply_settings(self, settings: Settings) -> None:
        self._settings.value = settings
        self._relay.set_destination(settings.next_hop, settings.limits.relay_seconds)
        self._store.apply_settings()
        self._send_acknowledgement()

    def _send_acknowledgement(self) -> None:
        with contextlib.suppress(OSError):  # `_receive_settings` handles the supervisor's exit
            self._supervisor.send(ACKNOWLEDGEMENT)

    def _serve_http(self, server_socket: socket.socket, mail_loop: asyncio.AbstractEventLoop) -> None:
        async def classify_message(raw: bytes, envelope: Envelope) -> Verdict:
            classification = self._pipeline.classify_message(raw, envelope)
            return await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(classification, mail_loop))

        # The web stack is loaded for the first request, so that it does not delay the first message.
        select.select([server_socket], [], [])
        try:
            get_store, node_name = self._store.get_store, self._settings.value.node_name
            dependencies = WebDependencies(
                self._settings, self._get_model, get_store, classify_message, self.senders.dns, self._dns_queries
            )
            metrics = MetricsCollector(
                self._metrics, self._status, self._get_model, get_store, node_name, self.senders.dns
            )
            serve_http(server_socket, dependencies, metrics, self._status)
        finally:
            signal.raise_signal(signal.SIGTERM)  # the worker's replacement will serve it again


def _log_loop_exception(loop: asyncio.AbstractEventLoop, context: dict[str, object]) -> None:
    error = context.get("exception")
    if isinstance(error, BaseException) and not isinstance(error, ConnectionError):
        log_failure(str(context["message"]), error)
