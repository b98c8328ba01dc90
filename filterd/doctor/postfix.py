"""Reading Postfix's settings, through postconf, for loops, backscatter and missing options."""

import ipaddress
import re
import shutil
import socket
import subprocess
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from filterd.common.errors import FilterdError
from filterd.config.settings import Settings
from filterd.config.socket_address import SocketAddress
from filterd.doctor import Finding, report_note, report_ok, report_problem

_TRANSPORT_OPTIONS = (
    ("soft_bounce", "yes", "an error would bounce mail to a forged sender"),
    ("disable_mime_output_conversion", "yes", "re-encoding would break DKIM signatures"),
    ("smtp_line_length_limit", "0", "folding long lines would break DKIM signatures"),
    ("smtp_send_xforward_command", "yes", "the logs lose the real client"),
)
SUBMISSION_SERVICES = ("submission", "submissions", "smtps", "587", "465")
_SMTP_STAGES = ("client", "helo", "sender", "relay", "recipient", "data")
_FORGED_RESULTS = ("{0}; dmarc=pass", "(a comment) {0}; dmarc=pass", "{0}/4Abc12; dmarc=pass")


def find_program(name: str) -> str | None:
    return shutil.which(name) or shutil.which(name, path="/usr/sbin:/usr/local/sbin")


class PostfixConfig:
    def __init__(self, postconf: str, config_directory: Path | None) -> None:
        self._program_directory = Path(postconf).parent
        self._config_flags = ["-c", str(config_directory)] if config_directory else []
        self.main = self._read_parameters("-x")
        self._options = self._read_parameters("-Px")
        entries = [line.split() for line in self.run_program("postconf", "-M").splitlines()]
        self.commands = {f"{entry[0]}/{entry[1]}": entry[7] for entry in entries}

    def run_program(self, program: str, *arguments: str) -> str:
        command = [str(self._program_directory / program), *self._config_flags, *arguments]
        process = subprocess.run(command, capture_output=True, text=True, errors="replace", timeout=60)
        if "fatal" in process.stderr:
            raise FilterdError(process.stderr.strip())
        return process.stdout

    def _read_parameters(self, flags: str) -> dict[str, str]:
        pairs = [line.partition("=") for line in self.run_program("postconf", flags).splitlines()]
        return {name.strip(): value.strip() for name, _, value in pairs}

    def get_parameter(self, service: str, name: str) -> str:
        return self._options.get(f"{service}/{name}", self.main.get(name, ""))

    def get_overrides(self, service: str) -> str:
        return self.get_parameter(service, "receive_override_options")

    def get_cleanup_service(self, service: str) -> str:
        return f"{self.get_parameter(service, 'cleanup_service_name')}/unix"

    def list_receiving_services(self) -> list[str]:
        return [service for service, command in self.commands.items() if command in ("smtpd", "pickup")]


def check_postfix(settings: Settings, config_directory: Path | None) -> Iterator[Finding]:
    if not (settings.smtp or settings.milter):
        return
    if not (postconf := find_program("postconf")):
        yield report_note("Postfix is not installed here, so the mail server's settings were not read")
        return
    try:
        findings = list(_check_routing(PostfixConfig(postconf, config_directory), settings))
    except FilterdError as error:
        findings = [
            report_problem(f"Postfix's settings cannot be read: {error}", "name their directory with --postfix")
        ]
    yield from findings or [report_ok("Postfix sends mail through filterd, with no loop and no missing option")]


def _check_routing(postfix: PostfixConfig, settings: Settings) -> Iterator[Finding]:
    services = postfix.list_receiving_services()
    proxied = [name for name in services if _has_address(postfix.get_parameter(name, "content_filter"), settings.smtp)]
    miltered = [
        name
        for name in services
        if postfix.commands[name] == "smtpd"
        and _has_address(postfix.get_parameter(name, "smtpd_milters"), settings.milter)
        and "no_milters" not in postfix.get_overrides(name)
    ]
    reinjector = next((name for name in services if _has_address(name.rpartition("/")[0], settings.next_hop)), None)
    if reinjector in proxied:
        fix = _format_fix(reinjector, "content_filter=")
        yield report_problem(f"{reinjector} sends filtered mail to filterd again, which loops", fix, is_loop=True)
    if reinjector in miltered:
        fix = _format_fix(
            reinjector, "receive_override_options=no_unknown_recipient_checks,no_header_body_checks,no_milters"
        )
        yield report_problem(f"{reinjector} filters released mail again", fix)
    proxied, miltered = ([name for name in names if name != reinjector] for names in (proxied, miltered))
    if not proxied and not miltered:
        file = "master.cf" if settings.smtp else "milter.cf"
        yield report_problem("Postfix sends no mail to filterd", f"add deploy/postfix/{file}, with filterd's address")
    for name in proxied:
        yield from _check_receiving_service(postfix, name, name in miltered)
    for transport in sorted(
        {postfix.get_parameter(name, "content_filter").partition(":")[0] + "/unix" for name in proxied}
    ):
        yield from _check_transport(postfix, transport, settings)
    if reinjector:
        yield from _check_reinjection_service(postfix, reinjector, proxied)
        yield from _check_alias_expansion(postfix, reinjector, proxied, miltered)
    size_limits = [int(postfix.get_parameter(name, "message_size_limit")) or float("inf") for name in proxied]
    if max(size_limits, default=0) > settings.limits.message_size:
        yield report_problem(
            "Postfix accepts larger messages than filterd does",
            "raise `limits.message_megabytes` above Postfix's message_size_limit",
        )
    if miltered:
        yield from _check_milter_options(postfix, miltered, settings)
    if settings.authserv_id:
        yield from _check_header_removal(postfix, [*proxied, *miltered], settings.authserv_id)
    if settings.policy.allows and not settings.dns.enabled:
        yield from _check_verifier(postfix, proxied, miltered)
    if settings.smtp_outbound:
        yield from _check_outbound(postfix, settings.smtp_outbound, reinjector)


def _check_verifier(postfix: PostfixConfig, proxied: list[str], miltered: list[str]) -> Iterator[Finding]:
    """Without DNS checks, only another milter or a policy service can write Authentication-Results."""
    for name in (*proxied, *miltered):
        milter_count = len(re.findall(r"\b(?:inet|unix|local):", postfix.get_parameter(name, "smtpd_milters")))
        restrictions = " ".join(postfix.get_parameter(name, f"smtpd_{stage}_restrictions") for stage in _SMTP_STAGES)
        has_policy_service = name in proxied and "check_policy_service" in restrictions
        if milter_count <= (name in miltered) and not has_policy_service and postfix.commands[name] == "smtpd":
            yield report_problem(
                f"the allow list can never match: nothing verifies the senders of mail to {name}",
                "set `dns.enabled: true`, or run OpenDKIM or OpenDMARC as a milter before filterd",
            )


def _check_outbound(postfix: PostfixConfig, address: SocketAddress, reinjector: str | None) -> Iterator[Finding]:
    services = postfix.list_receiving_services()
    outbound = [name for name in services if _has_address(postfix.get_parameter(name, "content_filter"), address)]
    if not outbound:
        yield report_note("Postfix sends no mail to smtp_outbound", "add deploy/postfix/outbound.cf to master.cf")
    for name in outbound:
        fix = _format_fix(name, "content_filter=")
        if name == reinjector:
            yield report_problem(f"{name} sends filtered mail to smtp_outbound, which loops", fix, is_loop=True)
        elif name.rpartition("/")[0].rpartition(":")[2] in ("smtp", "25"):
            yield report_problem(
                f"{name} sends mail from outside to smtp_outbound, where it is trusted and not filtered",
                "use smtp_outbound only on the submission ports",
            )


def _check_receiving_service(postfix: PostfixConfig, name: str, has_milter: bool) -> Iterator[Finding]:
    if has_milter:
        yield report_problem(f"{name} filters mail twice", "remove either its content_filter or filterd's milter")
    if postfix.commands[name] == "pickup" or name.rpartition("/")[0].rpartition(":")[2] in SUBMISSION_SERVICES:
        yield report_problem(
            f"{name} scans your users' outgoing mail",
            "move content_filter to the `smtp inet` entry, as in deploy/postfix/master.cf",
        )


def _check_alias_expansion(
    postfix: PostfixConfig, reinjector: str, proxied: list[str], miltered: list[str]
) -> Iterator[Finding]:
    expands_after = "no_address_mappings" not in postfix.get_overrides(reinjector)
    if miltered and not expands_after:
        yield report_problem("aliases never expand for released mail", "add `filterd_milter = yes` to main.cf")
    for name in proxied:
        expands_before = "no_address_mappings" not in postfix.get_overrides(name)
        if expands_before and expands_after:
            fix = f"add no_address_mappings to receive_override_options of {reinjector}"
            yield report_problem(f"aliases and BCCs expand twice for mail to {name}", fix)
        elif not (expands_before or expands_after):
            yield report_problem(f"aliases never expand for mail to {name}", "remove its no_address_mappings option")
        elif expands_after:
            yield report_note(
                f"filterd sees mail to {name} before aliases expand, so an alias does not get its mailbox's policy",
                "update master.cf from deploy/postfix/master.cf, or list the aliases in `policy.aliases`",
            )


def _check_transport(postfix: PostfixConfig, transport: str, settings: Settings) -> Iterator[Finding]:
    if transport not in postfix.commands:
        yield report_problem(
            f"master.cf has no service {transport}", "add the filterd transport from deploy/postfix/master.cf"
        )
        return
    for option, value, consequence in _TRANSPORT_OPTIONS:
        if postfix.get_parameter(transport, option).lower() != value:
            yield report_problem(
                f"{transport} lacks {option}, so {consequence}", _format_fix(transport, f"{option}={value}")
            )
    source = _find_source_address(postfix, transport)
    if source and not any(source in ipaddress.ip_network(network) for network in settings.clients):
        yield report_problem(
            f"{transport} connects from {source}, because of smtp_bind_address or inet_interfaces. "
            "filterd's `clients` setting refuses that address, so all mail is deferred",
            _format_fix(transport, "smtp_bind_address=0.0.0.0"),
        )


def _find_source_address(postfix: PostfixConfig, transport: str) -> ipaddress.IPv4Address | None:
    """The IPv4 address to which the transport binds. None if the kernel chooses it."""
    bind_address = postfix.get_parameter(transport, "smtp_bind_address")
    hosts = re.findall(r"[^\s,\[\]]+", bind_address or postfix.get_parameter(transport, "inet_interfaces"))
    addresses: set[ipaddress.IPv4Address] = set()
    for host in set(hosts) - {"all", "loopback-only"}:
        with suppress(OSError):  # an IPv6 address
            addresses.update(ipaddress.IPv4Address(info[4][0]) for info in socket.getaddrinfo(host, 0, socket.AF_INET))
    # Postfix binds to inet_interfaces only if that is one address, and not a loopback address.
    if len(addresses) != 1 or (address := addresses.pop()).is_unspecified:
        return None
    return address if bind_address or not address.is_loopback else None


def _check_milter_options(postfix: PostfixConfig, miltered: list[str], settings: Settings) -> Iterator[Finding]:
    actions = {postfix.get_parameter(name, "milter_default_action").lower() for name in miltered}
    has_shutdown = postfix.run_program("postconf", "-dh", "milter_default_action").strip() == "shutdown"
    fix = "run `postconf -X milter_default_action` and `postfix reload`"
    if "reject" in actions:
        yield report_problem("mail is rejected while filterd is down", fix)
    elif "shutdown" in actions and not has_shutdown:
        yield report_problem("milter_default_action = shutdown needs Postfix 3.11 or later", fix)
    elif "tempfail" in actions and has_shutdown:
        yield report_note("after a milter failure, `tempfail` defers all later mail on the same SMTP connection", fix)
    elif actions & {"accept", "quarantine"}:
        yield report_note("mail is accepted unscanned while filterd is down", fix)
    if _has_address(postfix.main.get("non_smtpd_milters", ""), settings.milter):
        yield report_note(
            "non_smtpd_milters includes filterd, which does not scan local mail but delays it while filterd is down",
            "list only your other milters, such as the DKIM signer, in non_smtpd_milters",
        )


def _check_reinjection_service(postfix: PostfixConfig, name: str, proxied: list[str]) -> Iterator[Finding]:
    if postfix.get_parameter(name, "local_header_rewrite_clients"):
        yield report_problem(
            f"{name} rewrites headers, which breaks DKIM", _format_fix(name, "local_header_rewrite_clients=")
        )
    size_limit = max((int(postfix.get_parameter(service, "message_size_limit")) for service in proxied), default=0)
    for service in (name, postfix.get_cleanup_service(name)):
        if 0 < int(postfix.get_parameter(service, "message_size_limit")) < size_limit + 4096:
            yield report_problem(
                f"{service} would refuse a message that the result headers push over the size limit",
                "give the re-injection port its own cleanup and message_size_limit=0, as in deploy/postfix/master.cf",
            )


def _check_header_removal(postfix: PostfixConfig, services: list[str], authserv_id: str) -> Iterator[Finding]:
    for name in services:
        checks = postfix.get_parameter(postfix.get_cleanup_service(name), "header_checks")
        tables = re.findall(r"[^\s,{]+\{.*\}|[^\s,]+", checks)
        is_enabled = tables and "no_header_body_checks" not in postfix.get_overrides(name)
        headers = [f"Authentication-Results: {forgery.format(authserv_id)}" for forgery in _FORGED_RESULTS]
        actions = (postfix.run_program("postmap", "-q", header, *tables).upper() for header in headers)
        if not is_enabled or not all(action.startswith(("IGNORE", "STRIP", "REPLACE", "REJECT")) for action in actions):
            yield report_problem(
                f"a sender can forge Authentication-Results for {authserv_id} through {name}",
                f"add deploy/postfix/main.cf, with {authserv_id} in place of $myhostname if they differ",
            )


def _has_address(value: str, address: SocketAddress | None) -> bool:
    if not address:
        return False
    # In a chroot, Postfix refers to a socket by another path.
    suffix = re.escape(Path(address.path).name) if address.path else str(address.port)
    return bool(re.search(rf"(?:^|[:/]){suffix}(?:$|[\s,}}])", value))


def _format_fix(service: str, option: str) -> str:
    return f"run `postconf -P '{service}/{option}'` and `postfix reload`"
