"""A real `filterd serve` on loopback."""

import contextlib
import http.client
import json
import os
import re
import signal
import smtplib
import socket
import subprocess
from pathlib import Path

import yaml

from testkit.ports import find_free_port
from testkit.programs import FILTERD
from testkit.waiting import is_listening, wait_until


class Daemon:
    """Keyword arguments become keys of the configuration file. `relay` is a port on loopback.

    `listeners` has names, or maps them to their ports.
    """

    def __init__(
        self, directory, listeners=("smtp", "http"), relay=None, state=None, command=(FILTERD,), env=(), **settings
    ):
        self.directory = Path(directory)
        self.directory.mkdir(parents=True, exist_ok=True)
        self.state = Path(state or self.directory / "state")
        self.config = self.directory / "filterd.yaml"
        self.ports = {name: (isinstance(listeners, dict) and listeners[name]) or find_free_port() for name in listeners}
        self.command = list(command)
        self.env = dict(env)
        self.settings = {"state": str(self.state), "relay": f"127.0.0.1:{relay or find_free_port()}"}
        self.settings |= {name: f"127.0.0.1:{port}" for name, port in self.ports.items()}
        self.configure(**settings)
        self._log = self.directory / "filterd.log"
        self._log.touch()
        self._clients = contextlib.ExitStack()

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        with self._clients:
            self.stop()

    def configure(self, **settings):
        self.settings |= settings
        self.config.write_text(yaml.safe_dump(self.settings))

    def start(self):
        started = self.read_log().count("filterd: ready")
        with self._log.open("ab") as log:
            command = [*self.command, "serve", "--config", self.config]
            self.process = subprocess.Popen(command, stderr=log, env=os.environ | self.env, start_new_session=True)
        try:
            wait_until(
                lambda: self.read_log().count("filterd: ready") > started or self.process.poll() is not None,
                60,
                self.read_log,
            )
            assert self.process.poll() is None, self.read_log()
        except BaseException:
            self.kill()
            raise
        return self

    def stop(self):
        self.process.terminate()
        try:
            return self.process.wait(60)
        finally:
            self.kill()

    def kill(self):
        """SIGKILL the supervisor and its workers."""
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()
        wait_until(lambda: not any(map(is_listening, self.ports.values())))

    def reload(self, **settings):
        """Change the configuration, and wait until every worker has it."""
        reloads = self.read_log().count("reloaded the configuration")
        self.configure(**settings)
        self.process.send_signal(signal.SIGHUP)
        wait_until(lambda: self.read_log().count("reloaded the configuration") > reloads, what=self.read_log)

    def get_worker_pids(self):
        pid = self.process.pid
        return [int(child) for child in Path(f"/proc/{pid}/task/{pid}/children").read_text().split()]

    def read_log(self):
        return self._log.read_text(errors="replace")

    def run(self, *arguments, check=True, **options):
        """Another filterd command, with this daemon's configuration."""
        command = [FILTERD, *map(str, arguments), "--config", self.config]
        result = subprocess.run(command, capture_output=True, text=True, **options)
        assert not check or result.returncode == 0, result.stdout + result.stderr
        return result

    def list_held_messages(self):
        return [json.loads(line) for line in self.run("quarantine", "list", "--json").stdout.splitlines()]

    def connect_smtp(self):
        client = smtplib.SMTP("127.0.0.1", self.ports["smtp"], local_hostname="client.example", timeout=60)
        self._clients.callback(client.close)
        client.ehlo()
        return client

    def send(self, raw, sender="sender@example.com", recipients=("user@example.org",)):
        """The code and text of the first refusal, or else of the final reply."""
        with contextlib.closing(self.connect_smtp()) as client:
            return send_over_smtp(client, raw, sender, recipients)

    def get(self, path):
        """The status and the body."""
        with contextlib.closing(http.client.HTTPConnection("127.0.0.1", self.ports["http"], timeout=60)) as client:
            client.request("GET", path)
            response = client.getresponse()
            return response.status, response.read().decode()

    def scrape_metrics(self):
        lines = [line.rpartition(" ") for line in self.get("/metrics")[1].splitlines() if not line.startswith("#")]
        return {name: float(value) for name, _, value in lines}


def convert_line_ends(raw):
    return re.sub(rb"\r?\n", b"\r\n", raw)


def send_over_smtp(client, raw, sender="sender@example.com", recipients=("user@example.org",)):
    for command in (f"MAIL FROM:<{sender}>", *(f"RCPT TO:<{recipient}>" for recipient in recipients)):
        client.send(command.encode() + b"\r\n")
        code, text = client.getreply()
        if code != 250:
            return code, text.decode()
    code, text = client.data(convert_line_ends(raw))
    return code, text.decode()


def exchange_bytes(port, request):
    """Send all of `request`, shut our side, and return all that comes back."""
    with socket.create_connection(("127.0.0.1", port), 60) as client:
        client.sendall(request)
        client.shutdown(socket.SHUT_WR)
        return b"".join(iter(lambda: client.recv(1 << 16), b""))


def build_spamd_request(verb, raw, *headers, version="1.5"):
    return "\r\n".join([f"{verb} SPAMC/{version}", *headers, f"Content-length: {len(raw)}", "", ""]).encode() + raw


def strip_result_headers(raw):
    """A filtered message as it came. It fails if the result headers are not on top."""
    return raw[re.match(rb"X-Spam-Score: .*\n(?:X-Spam-Flag: YES\r?\n)?X-Spam-Status: .*\n", raw).end() :]
