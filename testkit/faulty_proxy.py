"""A TCP relay in front of the next hop that can stall or close the connection at any SMTP step."""

import contextlib
import re
import select
import socket
import socketserver
import threading

# At END the next hop has not seen the end of the data. At REPLY it has, and its reply is lost.
STEPS = ("CONNECT", "EHLO", "MAIL", "RCPT", "DATA", "END", "REPLY")
_STEP_MARKERS = {"EHLO": b"EHLO ", "MAIL": b"MAIL FROM:", "RCPT": b"RCPT TO:", "DATA": b"DATA\r\n", "END": b"\r\n.\r\n"}


class FaultyProxy(socketserver.ThreadingTCPServer):
    daemon_threads = True
    request_queue_size = 128

    def __init__(self, next_hop_port):
        super().__init__(("127.0.0.1", 0), _ProxyHandler)
        self.port, self.next_hop_port = self.server_address[1], next_hop_port
        self.step = None
        self.is_triggered = threading.Event()
        self.unanswered = []  # the Message-IDs whose reply was dropped
        self._stall_ended = threading.Event()

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    @contextlib.contextmanager
    def fail_at(self, step, stall):
        """Connections are cut at `step`: at once, or with `stall` when the block ends."""
        self.is_triggered.clear()
        self._stall_ended = stall_ended = threading.Event()
        if not stall:
            stall_ended.set()
        self.step = step
        try:
            yield
        finally:
            self.step = None
            stall_ended.set()

    def trigger_fault(self):
        self.is_triggered.set()
        self._stall_ended.wait()


class _ProxyHandler(socketserver.BaseRequestHandler):
    def handle(self):
        proxy, self._data_since_reply = self.server, b""
        if proxy.step == "CONNECT":
            return proxy.trigger_fault()
        with contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", proxy.next_hop_port)) as upstream:
            for connection in (self.request, upstream):
                connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            return self._forward_data(proxy, upstream)

    def finish(self):
        if self._data_since_reply.endswith(_STEP_MARKERS["END"]):
            self.server.unanswered += re.findall(rb"(?im)^Message-Id: (\S+)", self._data_since_reply)

    def _forward_data(self, proxy, upstream):
        while True:
            source = select.select([self.request, upstream], [], [])[0][0]
            if not (chunk := source.recv(1 << 20)):
                return None
            step = proxy.step
            if source is upstream:
                if step == "REPLY" and self._data_since_reply.endswith(_STEP_MARKERS["END"]):
                    return proxy.trigger_fault()
                self._data_since_reply = b""
                self.request.sendall(chunk)
            elif step in ("CONNECT", "EHLO") and chunk.startswith((b"XFORWARD", b"RSET")):
                return None  # so that a connection that is being reused has to be opened again
            elif step in _STEP_MARKERS and _STEP_MARKERS[step] in chunk:
                upstream.sendall(chunk.partition(_STEP_MARKERS[step])[0])
                return proxy.trigger_fault()
            else:
                self._data_since_reply += chunk
                upstream.sendall(chunk)
