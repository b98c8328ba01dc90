"""Debian's Postfix as a private instance on loopback, set up from the files in deploy/postfix."""

import contextlib
import json
import re
import shutil
import smtplib
import subprocess
import tempfile
from pathlib import Path
from typing import NamedTuple

from testkit.daemon import send_over_smtp
from testkit.ports import find_free_port
from testkit.programs import ROOT, require_program
from testkit.waiting import is_listening, wait_until

DEPLOY_DIRECTORY = ROOT / "deploy/postfix"
HOSTNAME = "mx.example.org"

_MAIN_CF = """\
compatibility_level = 3.6
myhostname = {hostname}
queue_directory = {directory}/queue
data_directory = {directory}/data
maillog_file = {directory}/log
maillog_file_prefixes = {directory}
inet_interfaces = 127.0.0.1
inet_protocols = ipv4
mynetworks = 127.0.0.1/32
mydestination =
alias_maps =
alias_database =
smtp_dns_support_level = disabled
smtpd_peername_lookup = no
smtpd_authorized_xclient_hosts = 127.0.0.2
smtpd_client_connection_count_limit = 0
default_transport = error
relay_transport = error
in_flow_delay = 0
virtual_mailbox_domains = example.org example.com example.net
virtual_mailbox_base = {directory}/mail
virtual_mailbox_maps = static:box/
virtual_mailbox_limit = 0
virtual_uid_maps = static:65534
virtual_gid_maps = static:65534
"""
_MASTER_CF = """\
pickup unix n - n 60 1 pickup
cleanup unix n - n - 0 cleanup
qmgr unix n - n 300 1 qmgr
rewrite unix - - n - - trivial-rewrite
bounce unix - - n - 0 bounce
defer unix - - n - 0 bounce
trace unix - - n - 0 bounce
flush unix n - n 1000? 0 flush
proxymap unix - - n - - proxymap
showq unix n - n - - showq
error unix - - n - - error
retry unix - - n - - error
virtual unix - n n - - virtual
anvil unix - - n - 1 anvil
scache unix - - n - 1 scache
postlog unix-dgram n - n - 1 postlogd
"""
_RECEIVED = rb"Received: .*\n(?:\t.*\n)*"
_RESULT = rb"X-Spam-Score: .*\n(?:X-Spam-Flag: YES\n)?X-Spam-Status: .*\n"
# The headers that precede the sender's bytes in a delivered file.
_DELIVERY_HEADERS = re.compile(
    rb"Return-Path: <(.*)>\nX-Original-To: (.*)\nDelivered-To: .*\n(?:(?:%b)?(%b))?(?:%b)?"
    % (_RECEIVED, _RESULT, _RECEIVED)
)


class Delivery(NamedTuple):
    raw: bytes  # the Maildir file
    sender: str
    recipient: str
    result: str  # filterd's headers
    content: bytes  # the rest, without what Postfix put on top. It has LF line ends

    @classmethod
    def read(cls, path):
        raw = path.read_bytes()
        added = _DELIVERY_HEADERS.match(raw)
        return cls(raw, *(text.decode(errors="replace") for text in added.groups(b"")), raw[added.end() :])


class Postfix:
    """`via` is "smtp" or "milter". Give filterd `relay=postfix.relay_port`, and have it listen on `filter_port`.

    Mail comes in at `port`, and all of it is delivered to one Maildir. `main` and `master` are further lines.
    """

    def __init__(self, via="smtp", filter_port=None, main="", master=""):
        self._postfix = require_program("postfix", root=True)
        self.via = via
        self.port, self.relay_port, self.filter_port = (
            find_free_port(),
            find_free_port(),
            filter_port or find_free_port(),
        )
        self._extra = main, master

    def __enter__(self):
        # Not under pytest's directory, which Postfix's user may not enter.
        self.directory = Path(tempfile.mkdtemp(prefix="filterd-postfix-"))
        self.directory.chmod(0o755)
        for name, owner in (("queue", "root"), ("etc", "root"), ("data", "postfix"), ("mail", 65534)):
            (self.directory / name).mkdir()
            shutil.chown(self.directory / name, owner)
        self.config = self.directory / "etc"
        self._write_configuration()
        try:
            self.run_command("postfix", "start")
            wait_until(lambda: is_listening(self.port), what=self.read_log)
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        self.run_command("postfix", "abort", check=False)
        wait_until(lambda: not is_listening(self.port))
        shutil.rmtree(self.directory, ignore_errors=True)

    def _write_configuration(self):
        main = _MAIN_CF.format(hostname=HOSTNAME, directory=self.directory) + (DEPLOY_DIRECTORY / "main.cf").read_text()
        master = (DEPLOY_DIRECTORY / "master.cf").read_text()
        if self.via == "milter":
            main += (DEPLOY_DIRECTORY / "milter.cf").read_text()
            master = "smtp inet n - n - - smtpd\n" + master[master.index("# The way back") :]
        master = re.sub(r"(?m)^smtp(?= +inet)", f"127.0.0.1:{self.port}", master)
        ports = {"10025": self.filter_port, "10026": self.relay_port, "10027": self.filter_port}
        for name, text, extra in zip(("main.cf", "master.cf"), (main, _MASTER_CF + master), self._extra, strict=True):
            text = re.sub(r"\b1002[567]\b", lambda port: str(ports[port[0]]), text)
            (self.config / name).write_text(f"{text}\n{extra}\n")
            # Postfix waits for a file that was modified within the last second.
            subprocess.run(["touch", "-d", "-1 minute", self.config / name], check=True)

    def get_daemon_options(self):
        """The keyword arguments that make a `Daemon` this Postfix's filter."""
        return {"listeners": {self.via: self.filter_port, "http": None}, "relay": self.relay_port}

    def run_command(self, name, *arguments, check=True, **options):
        command = [Path(self._postfix).with_name(name), "-C" if name == "sendmail" else "-c", self.config, *arguments]
        process = subprocess.run(command, capture_output=True, **options)
        assert not check or process.returncode == 0, process.stderr.decode() + self.read_log()
        return process.stdout.decode()

    def read_log(self):
        with contextlib.suppress(FileNotFoundError):
            return (self.directory / "log").read_text(errors="replace")
        return ""

    def connect_smtp(self, xclient=None, port=None):
        """A client from outside `mynetworks`. `xclient` overrides its attributes, such as "ADDR=192.0.2.1"."""
        client = smtplib.SMTP("127.0.0.1", port or self.port, "client.example", 120, source_address=("127.0.0.2", 0))
        client.ehlo()
        if xclient:
            assert client.docmd("XCLIENT", xclient)[0] == 220
            client.ehlo()
        return client

    def send(self, raw, sender="sender@example.com", recipients=("user@example.org",), **connection):
        with contextlib.closing(self.connect_smtp(**connection)) as client:
            return send_over_smtp(client, raw, sender, recipients)

    def list_delivered_files(self):
        return sorted((self.directory / "mail/box/new").glob("*"))

    def take_deliveries(self, count=1):
        """Wait for this many deliveries, and return all that there are, leaving the Maildir empty."""
        wait_until(lambda: len(self.list_delivered_files()) >= count, what=self.read_log)
        files = self.list_delivered_files()
        deliveries = [Delivery.read(path) for path in files]
        for path in files:
            path.unlink()
        return deliveries

    def list_queue(self):
        return [json.loads(line) for line in self.run_command("postqueue", "-j").splitlines()]

    def flush_queue(self):
        self.run_command("postqueue", "-f")

    def list_bounces(self):
        return [line for line in self.read_log().splitlines() if "status=bounced" in line or "non-delivery" in line]
