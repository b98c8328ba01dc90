import json
import os
import re
import subprocess
from pathlib import Path

import pytest
import yaml

from testkit.daemon import Daemon
from testkit.postfix import Postfix
from testkit.programs import FILTERD, ROOT, require_program, run_filterd
from testkit.samples import build_ham
from testkit.sink import Sink
from testkit.waiting import wait_until

DEPLOY = ROOT / "deploy"
DOCKERFILE = (ROOT / "Dockerfile").read_text().replace("\\\n", "")
SITE = {"MAIL_HOSTNAME": "mx.example.org", "MAIL_DOMAINS": "example.org", "MAILBOX_SERVER": "[imap.example.org]:25"}


@pytest.mark.parametrize("path", ["Dockerfile", "deploy/compose/postfix.Dockerfile"])
def test_hadolint_finds_nothing(path):
    subprocess.run([Path(FILTERD).with_name("hadolint"), ROOT / path], check=True)


def test_all_that_the_image_copies_is_in_its_context():
    copied = {source for line in re.findall(r"(?m)^COPY (?!--from)(.*)", DOCKERFILE) for source in line.split()[:-1]}
    assert copied == set(re.findall(r"(?m)^!(.*)", (ROOT / ".dockerignore").read_text()))
    assert all((ROOT / source).exists() for source in copied)


def test_the_health_check_passes_only_while_the_daemon_serves(tmp_path):
    check = re.search(r"(?m)^HEALTHCHECK .* CMD (.*)", DOCKERFILE)[1]
    with Daemon(tmp_path) as daemon:
        program, *arguments = json.loads(check.replace("8025", str(daemon.ports["http"])))
        command = [Path(FILTERD).with_name(program), *arguments]
        assert subprocess.run(command).returncode == 0
    assert subprocess.run(command, capture_output=True).returncode == 1


def test_the_compose_file_is_valid_and_publishes_only_port_25():
    command = [require_program("docker-compose"), "--file", DEPLOY / "compose.yaml", "config"]
    subprocess.run([*command, "--quiet"], env=os.environ | SITE, check=True)
    services = yaml.safe_load((DEPLOY / "compose.yaml").read_text())["services"].values()
    ports = [port for service in services for port in service.get("ports", ())]
    assert [port for port in ports if not port.startswith("127.0.0.1:")] == ["25:25"]
    mounted = [volume.split(":")[0] for service in services for volume in service.get("volumes", ())]
    assert all((DEPLOY / path).exists() for path in mounted if path.startswith("."))
    settings = yaml.safe_load(run_filterd("config", "show", "--config", DEPLOY / "compose/filterd.yaml").stdout)
    assert (settings["smtp"], settings["relay"]) == ("127.0.0.1:10025", "127.0.0.1:10026")


def test_the_gateway_filters_for_its_own_users_and_relays_for_nobody(tmp_path):
    def reject_unknown_user(step, line):
        return "550 5.1.1 unknown" if step == "RCPT" and b"<nobody@" in line else None

    with Sink(answer=reject_unknown_user) as mailboxes:
        main = (DEPLOY / "compose/main.cf").read_text() + "virtual_mailbox_domains =\n"
        main += f"relay_domains = example.org\nrelay_transport = relay:[127.0.0.1]:{mailboxes.port}\n"
        master = "relay unix - - n - - smtp\nverify unix - - n - 1 verify\ntlsmgr unix - - n 1000? 1 tlsmgr"
        with Postfix(main=main, master=master) as postfix, Daemon(tmp_path, **postfix.get_daemon_options()):

            def get_reply_code(recipient, **client):
                # Postfix says 450 until the mailbox server has told it about the address.
                return wait_until(
                    lambda: (code := postfix.send(build_ham(), recipients=[recipient], **client)[0]) != 450 and code
                )

            assert get_reply_code("user@example.org") == 250
            assert get_reply_code("nobody@example.org") == 550
            for recipient in ("user@example.net", "user@sub.example.org", "user%example.net@example.org"):
                assert get_reply_code(recipient, xclient="ADDR=172.18.0.1") == 554
            wait_until(lambda: mailboxes.messages, what=postfix.read_log)
            assert [received.recipients for received in mailboxes.messages] == [["user@example.org"]]
            assert b"X-Spam-Status: No" in mailboxes.messages[0].raw
