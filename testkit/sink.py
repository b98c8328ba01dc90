"""A next hop that records what it is sent, and misbehaves on request. It shares no code with filterd."""

import contextlib
import socket
import socketserver
import threading
from dataclasses import dataclass

EXTENSIONS = ("PIPELINING", "SIZE", "8BITMIME", "SMTPUTF8", "DSN", "XFORWARD NAME ADDR PORT PROTO HELO IDENT SOURCE")
HANG_UP = object()


@dataclass
class Received:
    commands: list  # of this transaction, as they came, without line ends
    sender: str
    recipients: list
    raw: bytes


class Sink:
    """`answer(step, line)` may block, and returns a reply, HANG_UP, or None for the usual reply.

    The steps are "CONNECT", each command's name, and "." for the end of the data.
    """

    def __init__(self, port=0, extensions=EXTENSIONS, answer=lambda step, line: None):
        self.port = port
        self.extensions = extensions
        self.answer = answer
        self.messages = []
        self.connections = []

    def reset_state(self):
        """Forget the messages, and stop injecting faults."""
        self.messages.clear()
        self.answer = lambda step, line: None
        return self

    def __enter__(self):
        self._server = _Server(("127.0.0.1", self.port), _Session)
        self._server.sink = self
        self.port = self._server.server_address[1]
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()
        self.drop_connections()

    def drop_connections(self):
        for connection in self.connections:
            with contextlib.suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)


class _Server(socketserver.ThreadingTCPServer):
    allow_reuse_address = daemon_threads = True
    request_queue_size = 128


class _Session(socketserver.StreamRequestHandler):
    disable_nagle_algorithm = True

    def handle(self):
        self.sink = self.server.sink
        self.sink.connections.append(self.connection)
        with contextlib.suppress(OSError):
            self._run_session()

    def _run_session(self):
        self._send_reply("CONNECT", b"", "220 sink")
        message = Received([], "", [], b"")
        for line in self.rfile:
            line = line.rstrip(b"\r\n")
            step = line.split(b" ")[0].upper().decode()
            address = line.partition(b"<")[2].rpartition(b">")[0].decode(errors="surrogateescape")
            message.commands.append(line)
            if step == "EHLO":
                self._send_reply(
                    step, line, "".join(f"250-{x}\r\n" for x in ("sink", *self.sink.extensions)) + "250 HELP"
                )
            elif step == "DATA":
                if self._send_reply(step, line, "354 go on" if message.recipients else "554 no recipients"):
                    message.raw = self._read_data()
                    self._send_reply(
                        ".", message.raw, "250 2.0.0 queued", lambda m=message: self.sink.messages.append(m)
                    )
            elif step == "QUIT":
                self._send_reply(step, line, "221 bye")
                return
            elif self._send_reply(step, line, "250 ok"):
                if step == "MAIL":
                    message.sender = address
                elif step == "RCPT":
                    message.recipients.append(address)
            if step in ("EHLO", "DATA", "RSET"):
                message = Received([], "", [], b"")

    def _read_data(self):
        # Deliberately lenient: a lone dot ends the data after any kind of line end.
        lines = []
        for line in self.rfile:
            if line in (b".\r\n", b".\n"):
                return b"".join(lines)
            lines.append(line.removeprefix(b"."))
        raise ConnectionError

    def _send_reply(self, step, line, default_reply, on_success=lambda: None):
        reply = self.sink.answer(step, line) or default_reply
        if reply is HANG_UP:
            raise ConnectionError
        if success := reply[0] in "23":
            on_success()
        self.wfile.write(reply.encode() + b"\r\n")
        return success
