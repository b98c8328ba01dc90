"""From a filled mail store to spam in Junk, by `filterd init` and the commands that it prints."""

import re
import shlex
import shutil
import subprocess

import pytest
import yaml

from testkit import postfix as postfix_rig
from testkit.daemon import Daemon
from testkit.dns_server import DnsServer
from testkit.dovecot import MAIL_USER, Dovecot
from testkit.ports import find_free_port
from testkit.programs import FILTERD
from testkit.samples import build_ham, build_spam
from testkit.waiting import is_listening, wait_until

ANN = "ann@example.org"
# What a site may have set up for another filter, all of which must keep working.
SITE_SIEVE_SETTINGS = """
mail_plugins = quota
protocol imap {
  mail_plugins = $mail_plugins imap_quota
}
plugin {
  sieve_before = /etc/dovecot/site.sieve
  sieve_pipe_bin_dir = /etc/dovecot/site-bin
  sieve_global_extensions = +vnd.dovecot.environment
  imapsieve_mailbox1_name = Archive
  imapsieve_mailbox1_before = file:/etc/dovecot/site.sieve
}
"""


@pytest.fixture(scope="module")
def nameserver(tmp_path_factory):
    with DnsServer(tmp_path_factory.mktemp("dns")) as server:
        yield server.nameserver


class PlainPostfix(postfix_rig.Postfix):
    """A Postfix that knows nothing of filterd."""

    def _write_configuration(self):
        main = postfix_rig._MAIN_CF.format(hostname=postfix_rig.HOSTNAME, directory=self.directory)
        master = postfix_rig._MASTER_CF + f"127.0.0.1:{self.port} inet n - n - - smtpd\nlmtp unix - - n - - lmtp\n"
        for name, text in (("main.cf", main + self._extra[0]), ("master.cf", master)):
            (self.config / name).write_text(text)
            subprocess.run(["touch", "-d", "-1 minute", self.config / name], check=True)


class PlainDovecot(Dovecot):
    def _run_documented_steps(self):
        pass


def fill_mail_store(home, junk_name):
    for first, user in ((0, ANN), (40, "bob@example.org")):
        for folder, build_mail in (("", build_ham), (f".{junk_name}", build_spam)):
            for name in ("cur", "new", "tmp"):
                (home / user / "Maildir" / folder / name).mkdir(parents=True)
            for number in range(first, first + 40):
                path = home / user / "Maildir" / folder / f"cur/{1700000000 + number}.test:2,S"
                path.write_bytes(build_mail(number).replace(b"\r\n", b"\n"))
    for path in home.rglob("*"):
        shutil.chown(path, MAIL_USER, MAIL_USER)


def read_files(*directories):
    return {path: path.read_bytes() for directory in directories for path in directory.rglob("*") if path.is_file()}


def find_message(imap, mailbox, message_id):
    imap.select(mailbox)
    return imap.uid("SEARCH", "HEADER", "Message-ID", message_id)[1][0]


@pytest.mark.parametrize(("version", "interface", "junk_name"), [("2.3", "smtp", "Junk"), ("2.4", "milter", "Spam")])
def test_init_leads_from_a_mail_store_to_spam_in_junk_and_a_move_that_teaches(
    tmp_path, nameserver, version, interface, junk_name
):
    (tmp_path / "header_checks").write_text("/^X-Internal:/ IGNORE\n")
    with PlainDovecot("", "", version) as dovecot:
        fill_mail_store(dovecot.directory / "home", junk_name)
        site_settings = f"namespace inbox {{\n inbox = yes\n mailbox {junk_name} {{\n  special_use = \\Junk\n }}\n}}\n"
        (dovecot.directory / "etc/conf.d/10-site.conf").write_text(
            site_settings + SITE_SIEVE_SETTINGS * (version == "2.3")
        )
        (dovecot.directory / "etc/site.sieve").write_text("")
        main = f"virtual_transport = lmtp:inet:127.0.0.1:{dovecot.lmtp_port}\n"
        main += f"header_checks = regexp:{tmp_path}/header_checks"
        with PlainPostfix(main=main) as postfix:
            daemon = Daemon(tmp_path, {interface: None, "http": None})
            daemon.config.unlink()
            flags = [f"--{name}={port}" for name, port in {**daemon.ports, "relay": postfix.relay_port}.items()]
            flags += [f"--smtp-outbound={find_free_port()}"] * (interface == "smtp")
            flags += [f"--config={daemon.config}", f"--state={daemon.state}", f"--postfix={postfix.config}"]
            init = f"LOKY_MAX_CPU_COUNT=1 {shlex.join([FILTERD, 'init', *flags, f'--nameserver={nameserver}'])} 2>&1"

            files_before = read_files(postfix.config, dovecot.directory / "etc")
            output = dovecot.run_script(init)
            assert read_files(postfix.config, dovecot.directory / "etc") == files_before
            settings = yaml.safe_load(daemon.config.read_text())
            assert settings["site"]["domains"] == ["example.com", "example.net", "example.org"]
            assert (settings["policy"], settings["dns"]["enabled"]) == ({"tag_only": True}, True)
            assert "80 spam and 80 ham" in output
            assert settings["web"]["report_token"] not in output
            script = (tmp_path / "setup.sh").read_text()
            assert script[script.index("# 1.") :] in output

            with daemon:
                dovecot.run_script(
                    f"sh {tmp_path}/setup.sh > {tmp_path}/setup.log 2>&1 || cat {tmp_path}/setup.log >&2"
                )
                wait_until(lambda: is_listening(postfix.relay_port), what=postfix.read_log)
                doctor = daemon.run("doctor", "--postfix", postfix.config, "--to", ANN, check=False)
                assert doctor.returncode == 0, doctor.stdout

                def receive_message(build_mail, message_id, mailbox):
                    raw = build_mail(100, message_id=f"<{message_id}@mail.example>")
                    assert postfix.send(b"X-Internal: 1\r\n" + raw, "news@mail.example", [ANN])[0] == 250
                    return wait_until(
                        lambda: find_message(imap, mailbox, message_id),
                        what=lambda: postfix.read_log() + daemon.read_log() + dovecot.read_log(),
                    )

                with dovecot.connect_imap(ANN) as imap:
                    uid = receive_message(build_ham, "ham", "INBOX")
                    header = imap.uid("FETCH", uid, "(BODY[HEADER])")[1][0][1]
                    assert (b"X-Spam-Status: No" in header, b"X-Internal" in header) == (True, False)
                    uid = receive_message(build_spam, "first", junk_name)
                    assert imap.uid("MOVE", uid, "INBOX")[0] == "OK"
                    wait_until(
                        lambda: daemon.scrape_metrics()["filterd_false_positives_total"] == 1, what=dovecot.read_log
                    )
                    # The worker loads new reports periodically, so the first copies may still be tagged.
                    copy = build_spam(100, message_id="<copy@mail.example>")
                    wait_until(
                        lambda: postfix.send(copy, "news@mail.example", [ANN]) and find_message(imap, "INBOX", "copy"),
                        what=daemon.read_log,
                    )

            dovecot_settings = dovecot.run_script("doveconf -n")
            if version == "2.3":
                for kept in (
                    "imap_quota",
                    "site.sieve",
                    "+vnd.dovecot.environment",
                    "imapsieve_mailbox1_name = Archive",
                ):
                    assert kept in dovecot_settings
                assert "sieve_before = /etc/dovecot/site.sieve" in dovecot_settings

            if interface == "smtp":
                return
            # Without its configuration file, it takes the addresses from Postfix and only replaces the token.
            daemon.config.unlink()
            output = dovecot.run_script(re.sub(r"--(smtp|milter|relay)=\d+ ", "", init))
            assert "master.cf" not in output.partition("Training:")[0]
            assert "> /etc/dovecot/filterd/report.conf" in output
            new_settings = yaml.safe_load(daemon.config.read_text())
            assert (new_settings[interface], new_settings["relay"]) == (settings[interface], settings["relay"])
