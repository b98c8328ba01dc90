"""The rules in deploy/sieve, run by Dovecot's Sieve on filtered messages."""

import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

from testkit.programs import ROOT, require_program
from testkit.samples import GTUBE, build_ham, build_message


@pytest.mark.parametrize("script", ["junk.sieve", "by-score.sieve"])
@pytest.mark.parametrize(
    ("raw", "mailbox"), [(build_message(GTUBE), "Junk"), (build_ham(x_spam_flag="YES"), "INBOX")], ids=["spam", "ham"]
)
def test_spam_is_filed_as_junk(daemon, sink, script, raw, mailbox):
    sieve_test = require_program("sieve-test", root=True)
    daemon.send(raw, recipients=["lenient@example.org"])
    with tempfile.TemporaryDirectory() as name:
        home = Path(name)
        home.chmod(0o777)
        shutil.copy(ROOT / "deploy/sieve" / script, home)
        (home / "message").write_bytes(sink.messages[0].raw)
        (home / "dovecot.conf").write_text(
            f"mail_uid=65534\nmail_gid=65534\nmail_location=maildir:{home}/mail\nssl=no\n"
        )
        command = [sieve_test, "-c", home / "dovecot.conf", home / script, home / "message"]
        process = subprocess.run(command, capture_output=True, text=True, env={"HOME": name, "USER": "nobody"})
    assert f"store message in folder: {mailbox}" in process.stdout, process.stderr
