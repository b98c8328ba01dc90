"""`filterd init`: inspect the host, write a configuration, print the mail server's lines, train, and run `doctor`."""

import argparse
import os
import shlex
import sys
from pathlib import Path

from filterd.cli import main
from filterd.cli.arguments import SITE_CONFIG_PATH, get_config_path, load_daemon_settings
from filterd.cli.terminal import print_warning
from filterd.common.errors import FilterdError
from filterd.common.files import path_exists, write_atomically
from filterd.config.settings import Settings
from filterd.config.site import DnsSettings, Domain, NameServer
from filterd.config.socket_address import SocketAddress
lazy from filterd.config.yaml_file import read_yaml
lazy from filterd.installer import dovecot, postfix, systemd
lazy from filterd.installer.config_file import render_config
lazy from filterd.installer.host import Host, find_resolver
lazy from filterd.installer.steps import Step, format_command, format_script
lazy from filterd.sources.files import check_paths, is_path

_PROXY_PORTS = {"smtp": 10025, "relay": 10026, "smtp_outbound": 10028, "http": 8025}
_MILTER_PORTS = {"milter": 10027, "relay": 10026, "http": 8025}
_ADDRESS_NAMES = ("smtp", "milter", "smtp_outbound", "relay", "http")
_SCRIPT_NAME = "setup.sh"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("-y", "--yes", action="store_true", help="accept what is found without prompts; the default without a terminal")
    add("--mail-root", action="append", default=[], metavar="ROOT", help="the mail store, as for `filterd train`")
    add("--domain", action="append", default=[], metavar="DOMAIN", help="one of the site's domains; repeat for more")
    dns = parser.add_mutually_exclusive_group()
    dns.add_argument("--nameserver", action="append", default=[], metavar="IP[:PORT]", help="the DNS resolver to use")
    dns.add_argument(
        "--no-dns", action="store_true", help="send no DNS query, and leave SPF, DKIM and DMARC checks off"
    )
    add("--postfix", type=Path, metavar="DIR", help="Postfix's configuration directory, if not the default")
    add("--dovecot", type=Path, metavar="FILE", help="Dovecot's configuration file, if not the default")
    interface = parser.add_mutually_exclusive_group()
    interface.add_argument("--smtp", metavar="ADDR", help="the SMTP proxy's address (default: 127.0.0.1:10025)")
    interface.add_argument("--milter", metavar="ADDR", help="use a milter at this address instead of the proxy")
    add("--smtp-outbound", metavar="ADDR", help="the proxy's address for outgoing mail (default: 127.0.0.1:10028)")
    add("--relay", metavar="ADDR", help="Postfix's port for filtered mail (default: 127.0.0.1:10026)")
    add("--http", metavar="ADDR", help="the admin page's and the API's address (default: 127.0.0.1:8025)")
    parser.epilog = f"It writes --config (default: {SITE_CONFIG_PATH}) and changes no other program's files."


def run(arguments: argparse.Namespace) -> None:
    config_path = (get_config_path(arguments) or SITE_CONFIG_PATH).absolute()
    is_interactive = sys.stdin.isatty() and not arguments.yes
    host = Host.inspect_programs(arguments.postfix, arguments.dovecot, print_warning)
    if arguments.dovecot:
        os.environ["CONFIG_FILE"] = str(arguments.dovecot.absolute())  # for doveadm
    _print_row("Postfix", "{mail_version}, {config_directory}".format(**host.postfix.main) if host.postfix else "")
    _print_row("Dovecot", f"{host.dovecot.version}, {host.dovecot.path}" if host.dovecot else "")
    mail_roots = _confirm_values("Mail store", arguments.mail_root or host.find_mail_roots(), is_interactive)
    check_paths(mail_roots)
    mail_roots = [str(Path(root).absolute()) if is_path(root) else root for root in mail_roots]
    if path_exists(config_path):
        _reject_setting_flags(arguments, config_path)
        print(f"\nKept the existing {config_path}.")
    else:
        _write_config(arguments, config_path, host, mail_roots, is_interactive)
        print(f"\nWrote {config_path}, in trial mode: spam is tagged, and nothing is held.")
    settings = load_daemon_settings(argparse.Namespace(config=config_path))

    script_path = config_path.with_name(_SCRIPT_NAME)
    if steps := _build_steps(host, settings, config_path, mail_roots):
        script = format_script(steps)
        header = "#!/bin/sh\n# Written by `filterd init`. Review it, and run it once as root.\nset -eu\numask 022\n\n"
        write_atomically(script_path, (header + script).encode())
        print(f"These commands connect filterd to your mail server. They are saved in {script_path}.\n\n{script}")

    common_flags = ["--config", str(config_path)]
    print("Training:", flush=True)
    if not mail_roots or main(["train", *(f"--mail-root={root}" for root in mail_roots), *common_flags]):
        print("The model is unchanged. The built-in one works without training, and learns from users' reports.")
        print("To train later, run `filterd train --mail-root DIR`.")

    if not _is_systemd_managed(config_path, settings):
        print(f"\nStart the daemon with `{format_command('filterd', 'serve', *common_flags)}`.")
    run_script = f"`{format_command('sh', script_path)}`"
    if steps and is_interactive:
        _read_line(f"\nReview and run {run_script} as root in another terminal, then press Enter for the checks. ")
    print("\nChecks:", flush=True)
    doctor_flags = [*common_flags, *(["--postfix", str(arguments.postfix)] if arguments.postfix else [])]
    if main(["doctor", *doctor_flags]) and steps:
        doctor = format_command("filterd", "doctor", *doctor_flags)
        print(f"Problems are expected until the daemon runs and you have run {run_script} as root.")
        print(f"Then run `{doctor}` again.")


def _write_config(
    arguments: argparse.Namespace, path: Path, host: Host, mail_roots: list[str], is_interactive: bool
) -> None:
    try:
        names = _confirm_values("Domains", arguments.domain or host.find_domains(mail_roots), is_interactive)
        domains = [Domain(name) for name in names]
        nameservers = [NameServer(text) for text in arguments.nameserver]
        texts = postfix.get_filterd_addresses(host.postfix) if host.postfix else {}
        texts |= {name: text for name in _ADDRESS_NAMES if (text := getattr(arguments, name))}
        addresses = {name: SocketAddress(text) for name, text in texts.items()}
    except ValueError as error:
        raise FilterdError(str(error)) from None
    dns = DnsSettings() if arguments.no_dns else find_resolver(nameservers)
    resolver = " ".join(map(str, dns.nameservers)) or "the system's"
    _print_row("Resolver", resolver if dns.enabled else "none, so SPF, DKIM and DMARC are not checked")

    # Postfix has only one content filter for each service, and milters can be chained.
    has_other_filter = host.postfix and postfix.has_content_filter(host.postfix)
    ports = _MILTER_PORTS if "milter" in addresses or (has_other_filter and "smtp" not in addresses) else _PROXY_PORTS
    missing_ports = {name: port for name, port in ports.items() if name not in addresses}
    values = host.select_free_addresses(missing_ports, {address.port for address in addresses.values()})
    values |= {name: str(address) for name, address in addresses.items()}
    values = {name: values[name] for name in _ADDRESS_NAMES if name in values}
    if host.postfix:
        values["hostname"] = host.postfix.main["myhostname"]
        if host.postfix.main["smtpd_milters"]:  # such as OpenDKIM, whose results filterd can then use
            values["authserv_id"] = values["hostname"]
    default_state = systemd.STATE_DIRECTORY if path == SITE_CONFIG_PATH else Settings().state
    state = getattr(arguments, "state", default_state).absolute()

    try:
        path.parent.mkdir(mode=0o755, parents=True, exist_ok=True)
        write_atomically(path, render_config(state, values, domains, dns).encode())
    except PermissionError:
        raise FilterdError(f"cannot write {path}: run this as root, or name another file with --config") from None
    try:
        read_yaml(path, Settings)
    except FilterdError:
        path.unlink()
        raise


def _reject_setting_flags(arguments: argparse.Namespace, config_path: Path) -> None:
    for name in ("domain", "nameserver", "no_dns", "state", *_ADDRESS_NAMES):
        if getattr(arguments, name, None):
            raise FilterdError(
                f"{config_path} exists and is never overwritten, so --{name.replace('_', '-')} would have no effect; "
                "edit the file and omit the flag, or remove the file"
            )


def _build_steps(host: Host, settings: Settings, config_path: Path, mail_roots: list[str]) -> list[Step]:
    """The daemon starts first, and Postfix is switched last, so that no mail waits."""
    steps: list[Step | None] = []
    if _is_systemd_managed(config_path, settings):
        steps.append(systemd.build_systemd_step(config_path, Path(sys.argv[0]).resolve(), mail_roots))
        if directory := systemd.find_hidden_directory():
            print_warning(f"the systemd units cannot read {directory}; install filterd and Python under /opt or /usr")
    if host.dovecot:
        # The token is in a file of its own, so that it is not printed.
        report_path = config_path.with_name("report.conf")
        if report_settings := dovecot.render_report_settings(settings):
            write_atomically(report_path, report_settings.encode())
        else:
            print_warning("Dovecot cannot report moves until `http` has a port and `web.report_token` is set")
        steps.append(dovecot.build_dovecot_step(host.dovecot, report_path if report_settings else None, mail_roots))
    else:
        print_warning("Dovecot was not found: have your delivery agent file mail with `X-Spam-Flag: YES` in Junk")
    if host.postfix:
        steps.append(postfix.build_postfix_step(host.postfix, settings))
        if host.dovecot and not postfix.delivers_through_dovecot(host.postfix):
            print_warning("Postfix does not deliver through Dovecot's LMTP or LDA, so no Sieve rule files spam in Junk")
    else:
        print_warning("Postfix was not found: docs/postfix.md and docs/exim.md have the lines for your mail server")
    return [step for step in steps if step]


def _is_systemd_managed(config_path: Path, settings: Settings) -> bool:
    """The shipped units use the site's configuration file and state directory."""
    is_standard = config_path == SITE_CONFIG_PATH and settings.state == systemd.STATE_DIRECTORY
    return is_standard and systemd.is_systemd_running()


def _confirm_values(label: str, values: list[str], is_interactive: bool) -> list[str]:
    if not is_interactive:
        _print_row(label, shlex.join(values))
        return values
    while True:
        answer = _read_line(f"{label} [{shlex.join(values) or 'none'}]: ")
        try:
            return [] if answer == "none" else [word.strip(",") for word in shlex.split(answer)] or values
        except ValueError as error:
            print_warning(str(error))


def _read_line(prompt: str) -> str:
    try:
        return input(prompt).strip()
    except EOFError:
        raise KeyboardInterrupt from None


def _print_row(label: str, value: str) -> None:
    print(f"{label + ':':12}{value or 'not found'}", flush=True)
