"""The parent process. It handles no mail: it starts workers, replaces dead and hung ones, and forwards signals."""

import contextlib
import gc
import math
import os
import pickle
import signal
import socket
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

from msgspec.structs import replace

from filterd.common.errors import FilterdError
from filterd.config.settings import RESTART_REQUIRED_KEYS, Settings
from filterd.daemon.preload import preload_shared_memory
from filterd.daemon.systemd import get_watchdog_interval, notify_systemd
from filterd.monitoring.log import describe_error, log_failure, write_log
from filterd.monitoring.shared_metrics import RELOAD_FAILURES, RESTARTS, SharedMetrics
from filterd.monitoring.worker_status import ACKNOWLEDGEMENT, WorkerStatusTable
lazy from filterd.daemon.worker import run_worker

_TICK_SECONDS = 0.25
_RESPAWN_SECONDS = 1  # between two starts of the same worker
_ACK_TIMEOUT_SECONDS = 10
_START_TIMEOUT_SECONDS = 120
_FLUSH_TIMEOUT_SECONDS = 3


@dataclass
class _Child:
    pid: int
    channel: socket.socket
    is_serving: bool = False


class Supervisor:
    """`signals` are TERM, INT, HUP and CHLD, already blocked. `read_settings` is called again at each SIGHUP."""

    def __init__(
        self,
        settings: Settings,
        sockets: Mapping[str, socket.socket],
        signals: set[signal.Signals],
        read_settings: Callable[[], Settings],
    ) -> None:
        self._settings = settings
        self._sockets = sockets
        self._signals = signals
        self._read_settings = read_settings
        self._metrics = SharedMetrics(settings.workers)
        self._status = WorkerStatusTable(settings.workers)
        self._children: dict[int, _Child] = {}
        self._start_times = [-math.inf] * settings.workers

    def run(self) -> None:
        if self._settings.workers > 1:
            preload_shared_memory(self._settings)
        gc.freeze()  # or the collector would write to every page that the workers share
        try:
            self._start_missing_workers()
            if not all(self._wait_for_ack(child, _START_TIMEOUT_SECONDS) for child in self._children.values()):
                raise FilterdError("a worker could not start; the reason is above")
            listeners = " ".join(f"{name}={address}" for name, address in self._settings.listeners.items())
            write_log(f"ready: {listeners} relay={self._settings.next_hop} workers={self._settings.workers}")
            notify_systemd("READY=1")
            self._supervise_workers()
        finally:
            self._stop_workers()

    def _supervise_workers(self) -> None:
        watchdog_interval = get_watchdog_interval()
        next_watchdog_time = 0.0
        while True:
            received = signal.sigtimedwait(self._signals, min(_TICK_SECONDS, (watchdog_interval or 1) / 2))
            if received and received.si_signo in (signal.SIGTERM, signal.SIGINT):
                return
            for index, status in self._reap_workers():
                self._metrics.increment_counter(RESTARTS)
                write_log(f"worker {index} {_format_exit_status(status)}; starting another")
            if received and received.si_signo == signal.SIGHUP:
                self._reload_settings()
            self._kill_hung_workers()
            self._start_missing_workers()
            if watchdog_interval and time.monotonic() >= next_watchdog_time:
                next_watchdog_time = time.monotonic() + watchdog_interval / 2
                notify_systemd("WATCHDOG=1")

    def _start_missing_workers(self) -> None:
        for index, start_time in enumerate(self._start_times):
            if index not in self._children and time.monotonic() - start_time >= _RESPAWN_SECONDS:
                self._start_times[index] = time.monotonic()
                try:
                    self._children[index] = self._spawn_worker(index)
                except OSError as error:
                    log_failure("cannot start a worker", error)

    def _spawn_worker(self, index: int) -> _Child:
        supervisor_channel, worker_channel = socket.socketpair()
        self._status.record_heartbeat(index)
        if pid := os.fork():
            worker_channel.close()
            return _Child(pid, supervisor_channel)
        status = 1
        try:
            for channel in (supervisor_channel, *(child.channel for child in self._children.values())):
                channel.close()  # or no worker would notice the supervisor's death
            gc.disable()  # until the worker has started
            # With one worker, this triggers the lazy import.
            run_worker(index, self._settings, self._sockets, worker_channel, self._metrics, self._status)
            status = 0
        except Exception as error:
            log_failure(f"worker {index} failed", error)
        finally:
            os._exit(status)

    def _reap_workers(self) -> list[tuple[int, int]]:
        exited = []
        for index, child in list(self._children.items()):
            pid, status = os.waitpid(child.pid, os.WNOHANG)
            if pid:
                self._children.pop(index).channel.close()
                self._status.record_worker_crash(index)
                exited.append((index, os.waitstatus_to_exitcode(status)))
        return exited

    def _kill_hung_workers(self) -> None:
        for index, child in self._children.items():
            child.is_serving = child.is_serving or self._wait_for_ack(child, 0)
            timeout = self._settings.limits.hang_seconds if child.is_serving else _START_TIMEOUT_SECONDS
            if self._status.get_stall_seconds(index) > timeout:
                write_log(f"worker {index} has been stuck for {timeout:g} s")
                os.kill(child.pid, signal.SIGKILL)

    def _wait_for_ack(self, child: _Child, timeout: float) -> bool:
        child.channel.settimeout(timeout)
        with contextlib.suppress(OSError):
            if child.channel.recv(1) == ACKNOWLEDGEMENT:
                child.is_serving = True
                return True
        return False

    def _reload_settings(self) -> None:
        notify_systemd(f"RELOADING=1\nMONOTONIC_USEC={time.monotonic_ns() // 1000}")
        try:
            loaded = self._read_settings()
            # The checks across settings run again here, on the listeners that are really open.
            self._settings = replace(loaded, **{name: getattr(self._settings, name) for name in RESTART_REQUIRED_KEYS})
        except Exception as error:
            self._metrics.increment_counter(RELOAD_FAILURES, "config")
            write_log(f"refused the new configuration; the old one stays in force: {describe_error(error)}")
        else:
            self._send_settings()
            changed = [name for name in RESTART_REQUIRED_KEYS if getattr(loaded, name) != getattr(self._settings, name)]
            write_log("reloaded the configuration" + (f"; restart to change {', '.join(changed)}" if changed else ""))
        notify_systemd("READY=1")

    def _send_settings(self) -> None:
        for child in self._children.values():
            with contextlib.suppress(OSError):
                if child.is_serving or self._wait_for_ack(child, _ACK_TIMEOUT_SECONDS):
                    child.channel.settimeout(_ACK_TIMEOUT_SECONDS)
                    child.channel.sendall(pickle.dumps(self._settings))
                    if self._wait_for_ack(child, _ACK_TIMEOUT_SECONDS):
                        continue
            os.kill(child.pid, signal.SIGKILL)  # its replacement starts with the new settings
            notify_systemd("WATCHDOG=1")

    def _stop_workers(self) -> None:
        notify_systemd("STOPPING=1")
        for name, address in self._settings.listeners.items():
            self._sockets[name].close()
            if address.path:  # now, since after the drain the path may be a new daemon's
                with contextlib.suppress(OSError):
                    Path(address.path).unlink()
        for child in self._children.values():
            os.kill(child.pid, signal.SIGTERM)
        deadline = time.monotonic() + self._settings.limits.drain_seconds + _FLUSH_TIMEOUT_SECONDS
        while self._children:
            signal.sigtimedwait([signal.SIGCHLD], _TICK_SECONDS)
            self._reap_workers()
            if time.monotonic() > deadline:
                for child in self._children.values():
                    os.kill(child.pid, signal.SIGKILL)
        write_log("stopped")


def _format_exit_status(status: int) -> str:
    return f"exited with status {status}" if status >= 0 else f"was killed by signal {-status}"
