"""Balances persistent connections. The kernel could give all of a mail server's few connections to one worker."""

import asyncio
import socket
from collections.abc import Callable

from filterd.common.reloadable import Reloadable
from filterd.config.settings import Settings
from filterd.listeners.listener import Connection, Listener
from filterd.monitoring.log import log_failure
from filterd.monitoring.worker_status import WorkerStatusTable
from filterd.pipeline.recorder import Recorder

_PAUSE_SECONDS = 0.002
_MAX_YIELD_SECONDS = 0.05  # the worker with fewer connections may be stalled
_ACCEPT_RETRY_SECONDS = 1


class FairListener(Listener):
    """Every worker polls the socket. One with more connections than another delays its accept."""

    def __init__(
        self,
        server_socket: socket.socket,
        create_connection: Callable[[Listener], Connection],
        settings: Reloadable[Settings],
        recorder: Recorder,
        name: str,
        status: WorkerStatusTable,
        worker_index: int,
    ) -> None:
        super().__init__(server_socket, create_connection, settings, recorder)
        self._name, self._status, self._worker_index = name, status, worker_index

    async def start(self) -> None:
        self._attach_tasks: set[asyncio.Task[None]] = set()
        self._first_yield = self._last_yield = 0.0
        self._resume_accepting()

    def stop_accepting(self) -> None:
        self.is_draining = True
        self.loop.remove_reader(self._socket)
        self._socket.close()

    def remove_connection(self, connection: Connection) -> None:
        super().remove_connection(connection)
        self._publish_load()

    def _resume_accepting(self) -> None:
        if not self.is_draining:
            self.loop.add_reader(self._socket, self._accept_connection)

    def _pause_accepting(self, seconds: float) -> None:
        self.loop.remove_reader(self._socket)
        self.loop.call_later(seconds, self._resume_accepting)

    def _accept_connection(self) -> None:
        if self._publish_load() > self._status.get_minimum_load(self._name):
            now = self.loop.time()
            if now - self._last_yield > _MAX_YIELD_SECONDS / 2:
                self._first_yield = now
            self._last_yield = now
            if now - self._first_yield < _MAX_YIELD_SECONDS:
                self._pause_accepting(_PAUSE_SECONDS)
                return
        try:
            client, _ = self._socket.accept()
        except BlockingIOError, ConnectionAbortedError:
            return
        except OSError as error:
            log_failure(f"cannot accept a connection for {self._name}", error)
            self._pause_accepting(_ACCEPT_RETRY_SECONDS)
            return
        self._attach_tasks.add(self.loop.create_task(self._attach_socket(client)))
        self._publish_load()

    async def _attach_socket(self, client: socket.socket) -> None:
        try:
            await self.loop.connect_accepted_socket(self._create_connection, client)
        except OSError:
            client.close()
        finally:
            self._attach_tasks.discard(asyncio.current_task())
            self._publish_load()

    def _publish_load(self) -> int:
        load = len(self.connections) + len(self._attach_tasks)
        self._status.set_load(self._worker_index, self._name, load)
        return load
