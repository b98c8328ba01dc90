"""dnsmasq on loopback, serving only the records that it is given, and a proxy that delays its answers."""

import socket
import socketserver
import subprocess
import threading
import time
from pathlib import Path

from testkit.ports import find_free_port
from testkit.programs import require_program
from testkit.waiting import is_listening, wait_until

BLOCKLIST_RECORDS = {"2.0.0.127.bl.example": "127.0.0.2", "test.dbl.example": "127.0.1.2"}


class DnsServer:
    """`texts` maps names to TXT records, and `addresses` to A records. Every other name is NXDOMAIN."""

    def __init__(self, directory, texts=(), addresses=(), options=()):
        self.port = find_free_port()
        self.nameserver = f"127.0.0.1:{self.port}"
        self._log = Path(directory) / "dnsmasq.log"
        self._config = Path(directory) / "dnsmasq.conf"
        lines = [f"port={self.port}", "listen-address=127.0.0.1", "bind-interfaces", "no-resolv", "no-hosts"]
        lines += ["local=/#/", "local-ttl=300", "log-queries", "log-facility=-", "pid-file=", *options]
        for name, text in dict(texts).items():
            strings = ",".join(f'"{text[start : start + 200]}"' for start in range(0, len(text), 200))
            lines.append(f"txt-record={name},{strings}")
        lines += [f"host-record={name},{address}" for name, address in dict(addresses).items()]
        self._config.write_text("\n".join(lines) + "\n")

    def __enter__(self):
        command = [require_program("dnsmasq"), "--keep-in-foreground", f"--conf-file={self._config}"]
        with self._log.open("wb") as log:
            self._process = subprocess.Popen(command, stderr=log)
        wait_until(lambda: is_listening(self.port) or self._process.poll() is not None)
        assert self._process.poll() is None, self._log.read_text()
        return self

    def __exit__(self, *_):
        self._process.terminate()
        self._process.wait()

    def count_queries(self, name=""):
        return sum("query[" in line and name in line for line in self._log.read_text().splitlines())


class DelayingProxy(socketserver.ThreadingUDPServer):
    """Forwards queries to `server` after `delay_seconds`, and drops those that contain `dropped_label`."""

    def __init__(self, server, delay_seconds=0.0, dropped_label=b"unresponsive"):
        def forward_query(request, client_address, _server):
            query, client_socket = request
            if dropped_label not in query:
                time.sleep(delay_seconds)
                with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as upstream:
                    upstream.settimeout(5)
                    upstream.sendto(query, ("127.0.0.1", server.port))
                    client_socket.sendto(upstream.recv(65535), client_address)

        super().__init__(("127.0.0.1", 0), forward_query)
        self.nameserver = f"127.0.0.1:{self.server_address[1]}"

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()
