"""A private Dovecot on loopback, set up by the commands in docs/dovecot.md."""

import imaplib
import re
import shutil
import smtplib
import subprocess
import tempfile
from pathlib import Path

from testkit.ports import find_free_port
from testkit.programs import ROOT, require_program, skip_or_fail
from testkit.waiting import is_listening, wait_until

MAIL_USER = 65534
VERSIONS = ("2.3", "2.4")

_UNPACKED_ROOT = ROOT / ".venv/dovecot-2.4"
_VERSION_SETTINGS = {
    "2.3": """\
mail_location = maildir:~/Maildir
passdb {{
  driver = static
  args = password=secret
}}
userdb {{
  driver = static
  args = uid={user} gid={user} home={directory}/home/%u
}}
""",
    "2.4": """\
dovecot_config_version = 2.4.0
dovecot_storage_version = 2.4.0
mail_driver = maildir
mail_path = ~/Maildir
passdb static {{
  password = secret
}}
userdb static {{
  fields {{
    uid = {user}
    gid = {user}
    home = {directory}/home/%{{user}}
  }}
}}
""",
}
_COMMON_SETTINGS = """\
state_dir = {directory}/state
log_path = {directory}/log
protocols = imap lmtp
listen = 127.0.0.1
ssl = no
mail_fsync = never
postmaster_address = postmaster@example.org
service imap-login {{
  chroot =
  inet_listener imap {{
    port = {port}
  }}
  inet_listener imaps {{
    port = 0
  }}
}}
service lmtp {{
  inet_listener lmtp {{
    port = {lmtp_port}
  }}
}}
service anvil {{
  chroot =
}}
!include_try conf.d/*.conf
"""


class DovecotProcess:
    """A Dovecot whose files are in `directory`. A subclass's `__enter__` fills that and calls `start_process`."""

    def create_directory(self):
        self.directory = Path(tempfile.mkdtemp(prefix="filterd-dovecot-"))
        self.directory.chmod(0o755)
        (self.directory / "home").mkdir()
        shutil.chown(self.directory / "home", MAIL_USER)
        return self.directory

    def start_process(self, command, configure=lambda: None):
        self._process = subprocess.Popen(command)
        try:
            wait_until(lambda: is_listening(self.port), what=self.read_log)
            configure()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        self._process.terminate()
        self._process.wait()
        shutil.rmtree(self.directory, ignore_errors=True)

    def read_log(self):
        log = self.directory / "log"
        return log.read_text(errors="replace") if log.exists() else ""


class Dovecot(DovecotProcess):
    """Any user name logs in. Mail belongs to `nobody`, who cannot read filterd's state.

    It has its own /etc/dovecot and /run, in a mount namespace, so that the documented commands run unchanged.
    """

    def __init__(self, url, token, version="2.3"):
        dovecot = require_program("dovecot", root=True)
        for program in ("sievec", "curl", "unshare", "nsenter"):
            require_program(program)
        self._mounts = "mount -t tmpfs run /run && mount --bind {directory}/etc /etc/dovecot"
        if not subprocess.check_output([dovecot, "--version"], text=True).startswith(version):
            if version != "2.4" or not _UNPACKED_ROOT.exists():
                skip_or_fail(f"Dovecot {version} is not installed; testkit/unpack-dovecot provides 2.4")
            # The newer libraries lie over the host's. Dovecot's modules must replace the host's entirely.
            usr = _UNPACKED_ROOT.resolve() / "usr"
            self._mounts += f" && mount -t overlay usr -o lowerdir={usr}:/usr /usr"
            self._mounts += f" && mount --bind {usr}/lib/dovecot /usr/lib/dovecot"
        self._version = version
        self._report_settings = f"url='{url}'\ntoken='{token}'\n"
        self.port, self.lmtp_port = find_free_port(), find_free_port()

    def __enter__(self):
        (self.create_directory() / "etc/conf.d").mkdir(parents=True)
        subprocess.run(["chmod", "-R", "a+rX", self.directory], check=True)
        values = {"directory": self.directory, "port": self.port, "lmtp_port": self.lmtp_port, "user": MAIL_USER}
        settings = _VERSION_SETTINGS[self._version] + _COMMON_SETTINGS
        (self.directory / "etc/dovecot.conf").write_text(settings.format(**values))
        script = f"{self._mounts.format(**values)} && exec /usr/sbin/dovecot -F"
        return self.start_process(["unshare", "--mount", "sh", "-c", script], self._run_documented_steps)

    def _run_documented_steps(self):
        copy_files, activate = re.findall(r"(?s)```sh\n(.*?)```", (ROOT / "docs/dovecot.md").read_text())
        self.run_script(copy_files)
        (self.directory / "etc/filterd/report.conf").write_text(self._report_settings)
        self.run_script(activate.replace("vmail", str(MAIL_USER)))
        wait_until(lambda: "reloading configuration" in self.read_log())

    def run_script(self, script):
        command = ["nsenter", "--mount", f"--target={self._process.pid}", f"--wd={ROOT}", "sh", "-ec", script]
        result = subprocess.run(command, capture_output=True, text=True, env={"PATH": "/usr/sbin:/usr/bin:/bin"})
        assert (result.returncode, result.stderr) == (0, ""), result.stderr
        return result.stdout

    def deliver_by_lmtp(self, user, raw):
        with smtplib.LMTP("127.0.0.1", self.lmtp_port, "client.example", timeout=60) as client:
            client.sendmail("sender@example.com", [user], raw)

    def list_queued_reports(self):
        return list(self.directory.glob("home/*/filterd-reports/*/[0-9]*"))

    def connect_imap(self, user):
        client = imaplib.IMAP4("127.0.0.1", self.port, timeout=60)
        client.login(user, "secret")
        return client

    def deliver(self, user, mailbox, raw):
        """As a delivery agent would: with LF line ends, and without IMAP."""
        new = self.directory / "home" / user / "Maildir" / ("" if mailbox == "INBOX" else f".{mailbox}") / "new"
        (new.parent / "tmp/draft").write_bytes(raw.replace(b"\r\n", b"\n"))
        shutil.chown(new.parent / "tmp/draft", MAIL_USER)
        (new.parent / "tmp/draft").rename(new / f"1.{abs(hash(raw))}.test")
