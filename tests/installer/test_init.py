import io
import shutil
import socket
import subprocess
import sys

import pytest
import yaml

from filterd.cli import main
from filterd.cli.commands import init
from filterd.config.site import NameServer
from filterd.doctor.postfix import PostfixConfig
from filterd.installer import dovecot, host
from testkit.ports import find_free_port
from testkit.programs import FILTERD, require_program

MASTER_CF = """\
smtp inet n - n - 1 postscreen
smtpd pass - - n - - smtpd
  -o smtpd_sasl_auth_enable=no
submission inet n - n - - smtpd
cleanup unix n - n - 0 cleanup
"""


class Site:
    """Configuration files without running servers. `train` and `doctor` are recorded instead of run."""

    def __init__(self, directory, monkeypatch, capsys):
        self.postconf = require_program("postconf")
        require_program("doveconf")
        self.directory, self.config, self.commands = directory, directory / "filterd/filterd.yaml", []
        self._capsys = capsys
        self.write_files()
        monkeypatch.setattr(init, "main", lambda arguments: self.commands.append(arguments) or 0)
        monkeypatch.setattr(host, "_USUAL_MAIL_ROOTS", ())
        monkeypatch.setattr(host, "probe_resolver", lambda _settings: False)
        monkeypatch.setenv("CONFIG_FILE", "")

    def write_files(self, main_cf="", master_cf="", dovecot_conf=""):
        (self.directory / "main.cf").write_text(f"compatibility_level = 3.6\nmyhostname = mx.example.org\n{main_cf}")
        (self.directory / "master.cf").write_text(MASTER_CF + master_cf)
        (self.directory / "dovecot.conf").write_text(f"ssl = no\n{dovecot_conf}\n")
        # Postfix waits for a file that was modified within the last second.
        subprocess.run(["touch", "-d", "-1 minute", "main.cf", "master.cf"], cwd=self.directory, check=True)

    def create_maildir(self, path):
        for name in ("cur", "new", "tmp"):
            (self.directory / path / name).mkdir(parents=True)

    def run_init(self, *flags, status=0):
        paths = [f"--config={self.config}", f"--postfix={self.directory}", f"--dovecot={self.directory}/dovecot.conf"]
        assert main(["init", *paths, *flags]) == status
        return "".join(self._capsys.readouterr())

    def read_settings(self):
        return yaml.safe_load(self.config.read_text())

    def apply_postfix_step(self):
        step = self.config.with_name("setup.sh").read_text().partition("Postfix: ")[2].partition("\n")[2]
        path = {"PATH": "/usr/sbin:/usr/bin:/bin"}
        subprocess.run(["sh", "-ec", step.replace("postfix -c", "true")], check=True, env=path)
        return PostfixConfig(self.postconf, self.directory)


@pytest.fixture
def site(tmp_path, monkeypatch, capsys):
    return Site(tmp_path, monkeypatch, capsys)


def test_domains_come_from_postfix_tables_and_the_mail_store(site):
    directory = site.directory
    (directory / "domains").write_text("# comment.example\nfile.example, Bücher.example\n")
    (directory / "virtual").write_text("table.example anything\nann@user.example bob\n")
    site.create_maildir("vmail/sql.example/ann.lee/Maildir")
    site.write_files(
        f"mydestination = $myhostname, localhost.$mydomain, localhost, example.org\n"
        f"relay_domains = {directory}/domains\n"
        f"virtual_alias_maps = texthash:{directory}/virtual\nvirtual_mailbox_domains = mysql:{directory}/absent.cf\n",
        dovecot_conf=f"mail_location = maildir:{directory}/vmail/%d/%n/Maildir",
    )
    site.run_init()
    expected = ["example.org", "file.example", "sql.example", "table.example", "xn--bcher-kva.example"]
    assert site.read_settings()["site"]["domains"] == expected
    assert [command[:2] for command in site.commands] == [
        ["train", f"--mail-root={directory}/vmail"],
        ["doctor", "--config"],
    ]
    assert site.config.stat().st_mode & 0o077 == 0


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("mail_location = maildir:/var/vmail/%d/%n/Maildir:INDEX=/var/index/%u", ["/var/vmail"]),
        ("mail_home = /srv/mail/%Ld/%Ln\nmail_location = sdbox:~/sdbox", ["/srv/mail"]),
        ("mail_location = maildir:~\nuserdb {\n  args = uid=vmail home=/srv/vmail/%u\n}", ["/srv/vmail"]),
        ("mail_location = mbox:~/mail:INBOX=/var/mail/%u\nuserdb {\n  driver = passwd\n}", ["/home", "/var/mail"]),
        ("mail_location = maildir:~/Maildir\nuserdb {\n  driver = sql\n}", []),
        ("mail_location = mdbox:~/mdbox", ["doveadm:"]),
        ("mail_location = maildir:/srv/%u\nmail_plugins = mail_crypt", ["doveadm:"]),
        ("mail_driver = maildir\nmail_home = /srv/%{user | domain}/%{user}\nmail_path = %{home}/mail", ["/srv"]),
        ("mail_driver = mdbox", ["doveadm:"]),
    ],
)
def test_the_mail_root_follows_from_dovecots_settings(text, expected):
    config = object.__new__(dovecot.DovecotConfig)
    config.text = text + "\n"
    assert list(dovecot.list_mail_roots(config)) == expected


def test_behind_postscreen_the_existing_entries_keep_their_options(site):
    site.write_files("header_checks = regexp:/etc/postfix/own")
    site.run_init()
    settings, postfix = site.read_settings(), site.apply_postfix_step()
    for service, name in (("smtpd/pass", "smtp"), ("submission/inet", "smtp_outbound")):
        assert postfix.get_parameter(service, "content_filter") == f"filterd:[127.0.0.1]:{settings[name].split(':')[1]}"
    assert postfix.get_parameter("smtpd/pass", "smtpd_sasl_auth_enable") == "no"
    assert postfix.main["header_checks"].endswith("} regexp:/etc/postfix/own")
    assert postfix.main["nested_header_checks"] == "regexp:/etc/postfix/own"
    assert "Postfix: send" not in site.run_init()


def test_beside_another_content_filter_it_uses_the_milter_on_free_ports(site):
    site.write_files(
        "content_filter = amavis:[127.0.0.1]:10026\nsmtpd_milters = inet:localhost:8891\n"
        "non_smtpd_milters = $smtpd_milters\n",
        "127.0.0.1:10027 inet n - n - - smtpd\n  -o content_filter=\n",
    )
    site.run_init()
    settings, postfix = site.read_settings(), site.apply_postfix_step()
    assert "smtp" not in settings
    assert {settings["relay"], settings["milter"]}.isdisjoint({"127.0.0.1:10026", "127.0.0.1:10027"})
    assert settings["authserv_id"] == "mx.example.org"
    assert postfix.main["smtpd_milters"] == f"inet:localhost:8891 inet:{settings['milter']}"
    assert postfix.main["non_smtpd_milters"] == "inet:localhost:8891"
    assert postfix.get_parameter(f"{settings['relay']}/inet", "content_filter") == "amavis:[127.0.0.1]:10026"


def test_a_port_in_use_is_skipped():
    with socket.create_server(("127.0.0.1", 0)) as server:
        port = server.getsockname()[1]
        assert host.Host(None, None).select_free_addresses({"http": port}, set())["http"] != f"127.0.0.1:{port}"


@pytest.mark.parametrize(
    ("working", "expected"), [((), []), ((NameServer("127.0.0.1"),), ["127.0.0.1:53"]), (None, [])]
)
def test_the_first_working_resolver_is_used(site, monkeypatch, working, expected):
    monkeypatch.setattr(host, "probe_resolver", lambda settings: settings.nameservers == working)
    site.run_init()
    assert site.read_settings()["dns"] == {"enabled": working is not None, "nameservers": expected}


def test_prompts_offer_what_was_found_and_take_other_answers(site, monkeypatch):
    site.create_maildir("other store/ann/Maildir")
    answers = io.StringIO(f"it's\n'{site.directory}/other store'\nA.example, b.example\n\n")
    answers.isatty = lambda: True
    monkeypatch.setattr(sys, "stdin", answers)
    assert "Domains [mx.example.org]: " in site.run_init()
    assert site.read_settings()["site"]["domains"] == ["a.example", "b.example"]
    assert site.commands[0][1] == f"--mail-root={site.directory}/other store"


def test_an_existing_configuration_is_never_overwritten(site):
    site.run_init()
    content = site.config.read_bytes()
    assert "Kept the existing" in site.run_init()
    assert "--domain would have no effect" in site.run_init("--domain=example.net", status=1)
    assert site.config.read_bytes() == content


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        (["--mail-root=/absent"], "/absent does not exist"),
        (["--domain=*.example"], "is not a domain"),
        (["--nameserver=ns.example"], "is not an IP address"),
        (["--smtp=10025", "--relay=10025"], "mail would loop"),
        (["--postfix=/absent"], "/absent/main.cf"),
    ],
)
def test_bad_input_writes_nothing(site, flags, expected):
    assert expected in site.run_init(*flags, status=1)
    assert not site.config.exists()


def test_without_a_mail_server_it_writes_a_configuration_and_says_what_is_missing(site, monkeypatch, capsys):
    monkeypatch.setattr(host, "find_program", lambda _name: None)
    assert main(["init", f"--config={site.config}"]) == 0
    output = "".join(capsys.readouterr())
    assert all(text in output for text in ("Postfix was not found", "Dovecot was not found", "To train later"))
    assert site.read_settings()["policy"] == {"tag_only": True}


def test_with_the_default_paths_its_first_step_installs_working_systemd_units(site):
    """It runs in a mount namespace, with copy-on-write /etc and /var/lib, and records the calls of systemctl."""
    unshare = require_program("unshare", root=True)
    site.write_files(dovecot_conf="mail_location = mdbox:~/mdbox")
    ports = " ".join(f"--{name}={find_free_port()}" for name in ("smtp", "smtp-outbound", "relay", "http"))
    script = f"""
        for path in /etc /var/lib; do
            mkdir -p upper$path work$path
            mount -t overlay -o lowerdir=$path,upperdir=$PWD/upper$path,workdir=$PWD/work$path overlay $path
        done
        mount -t tmpfs run /run && mkdir -p /run/systemd/system && rm -rf /etc/filterd /var/lib/filterd
        {FILTERD} init --no-dns --postfix . --dovecot dovecot.conf {ports}
        systemctl() {{ echo "$@" >> systemctl.log; }}
        sed '/^# 2\\./,$d' /etc/filterd/setup.sh > first-step.sh && . ./first-step.sh
        rmdir /run/systemd/system
        systemd-analyze verify --recursive-errors=no /etc/systemd/system/filterd*.service
        runuser -u filterd -- grep -q /var/lib/filterd /etc/filterd/filterd.yaml
    """
    result = subprocess.run(
        [unshare, "--mount", "sh", "-ec", script], cwd=site.directory, capture_output=True, text=True
    )
    assert result.returncode == 0, result.stdout + result.stderr
    assert (
        "enable --now filterd.service filterd-expire.timer filterd-retrain.timer"
        in (site.directory / "systemctl.log").read_text()
    )
    assert (site.directory / "upper/etc/systemd/system/filterd-retrain.service.d/doveadm.conf").exists()
    shutil.rmtree(site.directory / "work")


@pytest.mark.parametrize("listener_flag", ["--smtp", "--milter"])
def test_postfix_has_no_warning_about_the_result(site, listener_flag):
    site.run_init(listener_flag, f"127.0.0.1:{find_free_port()}")
    site.apply_postfix_step()
    assert subprocess.run([site.postconf, "-c", site.directory, "-n"], capture_output=True, check=True).stderr == b""
