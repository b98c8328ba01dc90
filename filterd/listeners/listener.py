"""One listening socket in one worker: access control, the connection limit and idle timeouts."""

import asyncio
import functools
import ipaddress
import math
import socket
import time
from collections.abc import Callable
from typing import ClassVar

from filterd.common.reloadable import Reloadable
from filterd.config.settings import Settings
from filterd.listeners.sockets import BACKLOG
from filterd.pipeline.pipeline import Pipeline
from filterd.pipeline.recorder import Recorder


class Connection(asyncio.Protocol):
    """The base class of each protocol's connection."""

    NAME: ClassVar[str]

    def __init__(self, listener: Listener, pipeline: Pipeline) -> None:
        self.listener = listener
        self.pipeline = pipeline
        self.recorder = listener.recorder
        self.client_transport: asyncio.Transport | None = None
        self.deadline = math.inf

    @property
    def settings(self) -> Settings:
        return self.listener.settings.value

    @staticmethod
    def format_disconnect_reply(detail: str) -> bytes:
        """The last reply to a client that is refused or disconnected."""
        return b""

    def is_busy(self) -> bool:
        """Whether a message is in progress. A graceful shutdown waits for it."""
        raise NotImplementedError

    def reset_idle_deadline(self) -> None:
        self.deadline = time.monotonic() + self.settings.limits.idle_seconds

    def disconnect_client(self, detail: str) -> None:
        if self.client_transport and self.client_transport.is_closing():
            self.client_transport.abort()  # the client has not read the final reply
        elif self.client_transport:
            self.client_transport.write(self.format_disconnect_reply(detail))
            self.client_transport.close()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.client_transport = transport  # type: ignore[assignment]
        self.reset_idle_deadline()
        super().connection_made(transport)
        self.listener.admit_connection(self, transport.get_extra_info("peername"))

    def connection_lost(self, error: Exception | None) -> None:
        self.client_transport = None
        self.listener.remove_connection(self)
        super().connection_lost(error)


class Listener:
    def __init__(
        self,
        server_socket: socket.socket,
        create_connection: Callable[[Listener], Connection],
        settings: Reloadable[Settings],
        recorder: Recorder,
    ) -> None:
        self.settings = settings
        self.recorder = recorder
        self.connections: set[Connection] = set()
        self.is_draining = False
        self.is_tcp = server_socket.family != socket.AF_UNIX
        self._socket = server_socket
        self._create_connection = functools.partial(create_connection, self)
        self.loop = asyncio.get_running_loop()

    async def start(self) -> None:
        # Not create_unix_server, which would remove the path when this one worker stops.
        self._server = await self.loop.create_server(self._create_connection, sock=self._socket, backlog=BACKLOG)

    def stop_accepting(self) -> None:
        self.is_draining = True
        self._server.close()

    def admit_connection(self, connection: Connection, peer: tuple[str, int] | None) -> None:
        settings = self.settings.value
        if self.is_tcp and not (peer and _is_in_networks(peer[0], settings.clients)):
            reason, detail = "client", f"{peer[0] if peer else 'The client'} is not among filterd's `clients`"
        elif len(self.connections) >= settings.limits.connections:
            reason, detail = "connections", f"Too many connections (limit {settings.limits.connections})"
        else:
            self.connections.add(connection)
            return
        if peer or not self.is_tcp:  # otherwise the client has already disconnected
            self.recorder.record_refusal(connection.NAME, reason, detail)
        connection.disconnect_client(detail)

    def remove_connection(self, connection: Connection) -> None:
        self.connections.discard(connection)

    def disconnect_expired_clients(self) -> None:
        """One periodic pass over all deadlines is far cheaper than a timer for each connection."""
        now = time.monotonic()
        for connection in [connection for connection in self.connections if connection.deadline < now]:
            if connection.is_busy() and connection.client_transport and not connection.client_transport.is_closing():
                self.recorder.record_refusal(
                    connection.NAME, "timeout", "the client stalled in the middle of a message"
                )
            connection.disconnect_client("Timed out")

    def disconnect_idle_clients(self) -> None:
        for connection in list(self.connections):
            if not connection.is_busy():
                connection.disconnect_client("Shutting down")


@functools.lru_cache(maxsize=1024)
def _is_in_networks(host: str, networks: tuple[str, ...]) -> bool:
    address = ipaddress.ip_address(host)
    address = getattr(address, "ipv4_mapped", None) or address
    return any(address in ipaddress.ip_network(network) for network in networks)
