"""Debian's Exim, from where testkit/unpack-exim puts it, set up from the files in deploy/exim."""

import os
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

from testkit.programs import ROOT, require_program, skip_or_fail

_EXIM_ROOT = ROOT / ".venv/exim"
_CONFIGURATION = """\
primary_hostname = mx.example.org
spool_directory = {directory}/spool
log_file_path = {directory}/spool/%slog
keep_environment = LD_LIBRARY_PATH
host_lookup =
tls_advertise_hosts =
acl_smtp_rcpt = accept
acl_smtp_data = acl_check_data
queue_only
{main}
begin acl
acl_check_data:
{acl}
  accept
"""
# Exim requires its system user, so it runs in a mount namespace where /etc/passwd and /etc/group have one.
_MOUNT_USER_SCRIPT = 'mount --bind "$0/passwd" /etc/passwd && mount --bind "$0/group" /etc/group && exec "$@"'


class Exim:
    """It only queues mail, and listens nowhere."""

    def __init__(self, spamd_port):
        self._unshare = require_program("unshare", root=True)
        if not (_EXIM_ROOT / "usr/sbin/exim4").exists():
            skip_or_fail("run testkit/unpack-exim")
        self._spamd_port = spamd_port

    def __enter__(self):
        self.directory = directory = Path(tempfile.mkdtemp(prefix="filterd-exim-"))
        directory.chmod(0o755)
        (directory / "spool").mkdir()
        os.chown(directory / "spool", 65533, 65533)
        (directory / "passwd").write_text("root:x:0:0::/:/bin/sh\nDebian-exim:x:65533:65533::/:/bin/false\n")
        (directory / "group").write_text("root:x:0:\nDebian-exim:x:65533:\n")
        main, acl = ((ROOT / "deploy/exim" / name).read_text() for name in ("main.conf", "acl_check_data.conf"))
        main = main.replace(" 10783", f" {self._spamd_port}")
        (directory / "exim.conf").write_text(_CONFIGURATION.format(directory=directory, main=main, acl=acl))
        return self

    def __exit__(self, *_):
        shutil.rmtree(self.directory)

    def _run_program(self, *arguments, stdin=b""):
        libraries = [_EXIM_ROOT / "usr/lib", *_EXIM_ROOT.glob("usr/lib/*-linux-gnu")]
        exim = [_EXIM_ROOT / "usr/sbin/exim4", "-C", self.directory / "exim.conf", *arguments]
        command = [self._unshare, "--mount", "sh", "-c", _MOUNT_USER_SCRIPT, self.directory, *exim]
        environment = os.environ | {"LD_LIBRARY_PATH": ":".join(map(str, libraries))}
        process = subprocess.run(command, input=stdin, capture_output=True, env=environment, timeout=60)
        assert process.returncode == 0, process.stderr.decode()
        return process.stdout.decode()

    def send(self, raw):
        """The reply's code, and the message as Exim has queued it."""
        commands = b"HELO client.example\r\nMAIL FROM:<sender@example.com>\r\nRCPT TO:<user@example.org>\r\nDATA\r\n"
        reply = self._run_program("-bs", stdin=commands + raw + b".\r\nQUIT\r\n").splitlines()[-2]
        queued = re.search(r"id=(\S+)", reply)
        return int(reply[:3]), self._run_program("-Mvc", queued[1]) if queued else None
