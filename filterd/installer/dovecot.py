"""What Dovecot's configuration says about the mail store, and the lines that file spam and report moves."""

import os
import re
import subprocess
from collections.abc import Iterator
from pathlib import Path

from filterd.common.errors import FilterdError
from filterd.common.files import path_exists
from filterd.config.settings import Settings
from filterd.installer.steps import Step, format_command, format_write_command, get_shipped_path, read_shipped_file

_HEADER = re.compile(r"# (2\.\d+)\S* \(\w+\): (.+)")
_HOME_VARIABLE = re.compile(r"^(?:~|%h|%\{home\})(?=/|$)")
_DOVEADM_DRIVERS = ("mdbox", "imapc", "obox")
_PROGRAM_CHECK = """\
command -v sievec > /dev/null && command -v curl > /dev/null ||
    { echo 'Install dovecot-sieve (or dovecot-pigeonhole) and curl first.' >&2; exit 1; }"""
_SHIPPED_DIRECTORY = "/etc/dovecot"


class DovecotConfig:
    def __init__(self, doveconf: str, config_path: Path | None) -> None:
        command = [doveconf, *(["-c", str(config_path)] if config_path else []), "-n"]
        process = subprocess.run(command, capture_output=True, text=True, errors="replace", timeout=60)
        if process.returncode or not (header := _HEADER.match(process.stdout)):
            raise FilterdError(f"Dovecot's configuration cannot be read: {process.stderr.strip()}")
        self.version, self.path, self.text = header[1], Path(header[2]).absolute(), process.stdout

    def get_setting(self, name: str) -> str:
        """The first value of a setting that differs from its default, in any section."""
        match = re.search(rf"(?m)^ *{name} = (.*)", self.text)
        return match[1].strip('"') if match else ""

    def get_userdb_field(self, name: str) -> str:
        """A field that all users share. Dovecot 2.3 writes `name=value` in `args`, and 2.4 has a `fields` section."""
        match = re.search(rf"(?ms)^userdb\b(?:(?!^\}}).)*?\s{name}(?::\w+)? ?= ?(\S+)", self.text)
        return match[1] if match else ""

    def get_junk_mailbox(self) -> str:
        names = re.findall(r'mailbox "?([^"\n{]+?)"? \{[^{}]*?special_use = [^\n]*Junk', self.text)
        prefix = re.search(r"(?m)^namespace inbox \{\n(?:  .*\n)*?  prefix = (\S+)", self.text)
        return f"{prefix[1] if prefix else ''}{'Junk' if 'Junk' in names or not names else names[0]}"

    def has_system_users(self) -> bool:
        return bool(re.search(r"(?m)^userdb passwd \{|^userdb\b[^}]*driver = passwd$", self.text))


def list_mail_roots(dovecot: DovecotConfig) -> Iterator[str]:
    """Yield the directories above all users' mail, or "doveadm:" for a store that only Dovecot can read."""
    if location := dovecot.get_setting("mail_location") or dovecot.get_userdb_field("mail"):
        driver, _, paths = location.partition(":")
        templates = [paths.partition(":")[0], *re.findall(r":INBOX=([^:]+)", paths)]
    else:
        driver = dovecot.get_setting("mail_driver")
        templates = [dovecot.get_setting("mail_path") or "~", dovecot.get_setting("mail_inbox_path")]
    if driver in _DOVEADM_DRIVERS or "mail_crypt" in dovecot.text:
        yield "doveadm:"
        return
    home = dovecot.get_userdb_field("home") or dovecot.get_setting("mail_home")
    home = home or ("/home/%u" if dovecot.has_system_users() else "")
    for template in templates:
        # The part before the first variable is common to all users.
        prefix = _HOME_VARIABLE.sub(lambda _: home or "?", template).partition("%")[0]
        if prefix.startswith("/") and (root := os.path.dirname(prefix)) != "/":  # noqa: PTH120 - keeps a trailing slash
            yield root


def build_dovecot_step(dovecot: DovecotConfig, report_path: Path | None, mail_roots: list[str]) -> Step | None:
    """`report_path` is the filled-in report.conf, or None to set up no reports. Return None if all is installed."""
    if not get_shipped_path(f"deploy/dovecot/{dovecot.version}").is_dir():
        raise FilterdError(f"Dovecot {dovecot.version} is not supported: filterd has files for 2.3 and 2.4")
    directory = dovecot.path.parent
    scripts, junk_mailbox = directory / "filterd", dovecot.get_junk_mailbox()
    has_reports = "filterd/report-spam.sieve" in dovecot.text
    commands, names = [], []
    if report_path and not has_reports:
        names.append("95-filterd.conf")
        commands += _build_report_commands(dovecot, scripts, report_path, mail_roots)
    elif report_path and not _has_same_content(report_path, scripts / "report.conf"):
        commands.append(f"cat {format_command(report_path)} > {format_command(scripts / 'report.conf')}")
    if "/junk.sieve" not in dovecot.text:
        names.append("96-filterd-junk.conf")
        junk_rule = read_shipped_file("deploy/sieve/junk.sieve", {'"Junk"': f'"{junk_mailbox}"'})
        commands += [format_command("mkdir", "-p", scripts), format_write_command(scripts / "junk.sieve", junk_rule)]
    if not commands:
        return None
    commands.insert(0, _PROGRAM_CHECK)
    has_include = re.search(r"(?m)^!include(?:_try)? +\S*conf\.d/\*\.conf", dovecot.path.read_text(errors="replace"))
    for name in names:
        text = _adapt_settings(dovecot, read_shipped_file(f"deploy/dovecot/{dovecot.version}/{name}", {}))
        path = directory / "conf.d" / name if has_include else dovecot.path
        commands.append(format_write_command(path, text, append=not has_include))
    commands += [
        format_command("sievec", "-c", dovecot.path, scripts),
        f"chmod a+r {format_command(scripts)}/*.svbin",
        format_command("doveadm", "-c", dovecot.path, "reload"),
    ]
    return Step(f"Dovecot: file spam in {junk_mailbox}, and report moves into and out of it", commands)


def render_report_settings(settings: Settings) -> str | None:
    """The content of report.conf, or None if filterd is not configured to take reports over TCP."""
    if not (settings.http and settings.http.port and settings.web.report_token):
        return None
    address = re.sub(r"^(?:0\.0\.0\.0|\[::\])", "127.0.0.1", str(settings.http))
    values = {"127.0.0.1:8025": address, "token=''": f"token={format_command(settings.web.report_token)}"}
    return read_shipped_file("deploy/dovecot/filterd/report.conf", values)


def _build_report_commands(
    dovecot: DovecotConfig, scripts: Path, report_path: Path, mail_roots: list[str]
) -> list[str]:
    program = scripts / "bin/filterd-report"
    # Where each user has a group of their own, all users must be able to read the token.
    group = _find_mail_group(dovecot, mail_roots)
    permissions = ("-m", "640", "-g", group) if group else ("-m", "644")
    commands = [
        format_command("cp", "-r", get_shipped_path("deploy/dovecot/filterd"), scripts.parent),
        format_command("chmod", "-R", "a+rX", scripts),
        format_command("chmod", "755", program),
        format_command("install", *permissions, report_path, scripts / "report.conf"),
    ]
    if program_directory := dovecot.get_setting("sieve_pipe_bin_dir"):  # Dovecot has only one
        wrapper = Path(program_directory, program.name)
        commands += [
            format_command("mkdir", "-p", program_directory),
            format_write_command(wrapper, f'#!/bin/sh\nexec {format_command(program)} "$@"'),
            format_command("chmod", "755", wrapper),
        ]
    return commands


def _has_same_content(path: Path, other_path: Path) -> bool:
    return path_exists(other_path) and path.read_bytes() == other_path.read_bytes()


def _find_mail_group(dovecot: DovecotConfig, mail_roots: list[str]) -> str:
    if dovecot.has_system_users():
        return ""
    group_ids = {Path(root).stat().st_gid for root in mail_roots if root.startswith("/")} - {0}
    owner = str(group_ids.pop()) if len(group_ids) == 1 else ""
    return dovecot.get_userdb_field("gid") or dovecot.get_setting("mail_gid") or owner


def _adapt_settings(dovecot: DovecotConfig, text: str) -> str:
    """Fit a shipped file to the site's paths and Junk mailbox, and keep the site's own Sieve settings in force."""
    text = text.replace(_SHIPPED_DIRECTORY, str(dovecot.path.parent))
    if (junk_mailbox := dovecot.get_junk_mailbox()) != "Junk":
        text = re.sub(r"(?m)^([^#\n]* )Junk( \{)?$", lambda match: f'{match[1]}"{junk_mailbox}"{match[2] or ""}', text)
    if dovecot.get_setting("sieve_pipe_bin_dir"):
        text = re.sub(r" *sieve_pipe_bin_dir = .*\n", "", text)
    if dovecot.version != "2.3":  # later versions merge lists and named sections themselves
        return text
    for name in ("sieve_plugins", "sieve_global_extensions"):
        if match := re.search(rf"{name} = (.*)", text):
            values = dict.fromkeys(f"{dovecot.get_setting(name)} {match[1]}".split())
            text = text.replace(match[0], f"{name} = {' '.join(values)}")
    rule_count = len(re.findall(r"imapsieve_mailbox\d+_name =", dovecot.text))
    text = re.sub(r"(?<=imapsieve_mailbox)\d+", lambda match: str(int(match[0]) + rule_count), text)
    script_count = len(re.findall(r"sieve_before\d* =", dovecot.text))
    return re.sub(r"#.*sieve_before.*\n *sieve_before", f"sieve_before{script_count + 1 if script_count else ''}", text)
