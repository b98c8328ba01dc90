"""What Postfix's configuration says about the site, and the lines that send its mail through filterd."""

import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from filterd.common.errors import FilterdError
from filterd.config.settings import DEFAULT_RELAY, DEFAULT_SMTP, Settings
from filterd.config.socket_address import SocketAddress
from filterd.doctor.postfix import SUBMISSION_SERVICES, PostfixConfig
from filterd.installer.steps import Step, format_command, format_write_command, read_shipped_file

_DOMAIN_PARAMETERS = ("virtual_mailbox_domains", "virtual_alias_domains", "relay_domains", "mydestination")
_LISTABLE_TABLE_TYPES = ("btree", "cdb", "hash", "inline", "lmdb", "texthash")
_LIST_ITEM = re.compile(r"[^\s,{]+\{.*?\}|[^\s,]+")
_REINJECTION_CLEANUP = "filtered-cleanup/unix"
_SHIPPED_MILTER = "127.0.0.1:10027"


def list_domains(postfix: PostfixConfig) -> Iterator[str]:
    """Yield the names that Postfix accepts mail for. Those in SQL and LDAP tables cannot be listed."""
    for name in _DOMAIN_PARAMETERS:
        for item in _LIST_ITEM.findall(postfix.main[name]):
            with suppress(FilterdError, OSError):
                if item.startswith("/"):
                    yield from re.sub(r"(?m)^\s*#.*", "", Path(item).read_text()).replace(",", " ").split()
                elif item.partition(":")[0] in _LISTABLE_TABLE_TYPES:
                    yield from re.findall(r"(?m)^([^\s@]+)\s", postfix.run_program("postmap", "-s", item))
                elif ":" not in item:
                    yield item


def list_inbound_services(postfix: PostfixConfig) -> list[str]:
    """The smtpd services that receive mail from other hosts. Behind postscreen, that is `smtpd/pass`."""
    services = [name for name, command in postfix.commands.items() if command == "smtpd"]
    if inbound := [name for name in services if _get_port(name) in ("smtp", "25") or name.endswith("/pass")]:
        return inbound
    # Without port 25, as behind a port forwarder, Postfix's first listener is the main one.
    return [name for name in services if name.endswith("/inet") and _get_port(name) not in SUBMISSION_SERVICES][:1]


def list_used_ports(postfix: PostfixConfig) -> set[int]:
    values = [*postfix.commands]
    for service in postfix.list_receiving_services():
        values += [postfix.get_parameter(service, name) for name in ("content_filter", "smtpd_milters")]
    return {int(port) for port in re.findall(r"(?<![\w.])\d{2,5}(?![\w.])", " ".join(values))}


def has_content_filter(postfix: PostfixConfig) -> bool:
    return any(postfix.get_parameter(name, "content_filter") for name in list_inbound_services(postfix))


def get_filterd_addresses(postfix: PostfixConfig) -> dict[str, str]:
    """The addresses at which Postfix already expects filterd, by the name of their setting."""
    addresses = {}
    inbound_services = list_inbound_services(postfix)
    for service in postfix.list_receiving_services():
        if postfix.get_cleanup_service(service) == _REINJECTION_CLEANUP:
            addresses["relay"] = service.rpartition("/")[0]
        elif match := re.fullmatch(r"filterd:\[?([\d.]+)\]?(:\d+)", postfix.get_parameter(service, "content_filter")):
            addresses["smtp" if service in inbound_services else "smtp_outbound"] = match[1] + match[2]
    if "relay" in addresses and "smtp" not in addresses:
        milters = re.findall(r"(?:inet:|(?=unix:))([^\s,}]+)", postfix.main["smtpd_milters"])
        addresses |= {"milter": milters[-1]} if milters else {}
    return addresses


def delivers_through_dovecot(postfix: PostfixConfig) -> bool:
    names = ("virtual_transport", "mailbox_transport", "local_transport", "mailbox_command")
    return bool(postfix.main["transport_maps"]) or any(re.search("lmtp|dovecot", postfix.main[name]) for name in names)


def build_postfix_step(postfix: PostfixConfig, settings: Settings) -> Step | None:
    """Return None if Postfix already has filterd's services, or if filterd has no listener for it."""
    if _REINJECTION_CLEANUP in postfix.commands or not (settings.smtp or settings.milter):
        return None
    if not (inbound_services := list_inbound_services(postfix)):
        raise FilterdError("Postfix has no smtpd service that receives mail; enable `smtp inet` in master.cf")
    other_filter = postfix.get_parameter(inbound_services[0], "content_filter")
    if other_filter and settings.smtp:
        raise FilterdError(f"Postfix already has the content filter {other_filter}; configure `milter`, not `smtp`")
    directory = Path(postfix.main["config_directory"])
    postconf = ("postconf", "-c", directory)
    commands = [
        f"if grep -q ^filtered-cleanup {format_command(directory / 'master.cf')}; then",
        "    echo 'Postfix is set up already.' >&2; exit 1",
        "fi",
    ]
    for name in ("main.cf", "master.cf"):
        commands.append(format_command("cp", "-p", directory / name, directory / f"{name}.before-filterd"))

    replacements = {str(DEFAULT_RELAY): str(settings.next_hop)}
    inbound_entry, transport, *other_entries = read_shipped_file("deploy/postfix/master.cf", replacements).split("\n\n")
    new_entries = [transport, *other_entries] if settings.smtp else other_entries
    commands.append(format_write_command(directory / "master.cf", "\n\n".join(new_entries), append=True))

    main_lines = _merge_main_lines(postfix, settings)
    explicit_names = re.findall(r"(?m)^\w+", postfix.run_program("postconf", "-n"))
    if replaced_names := [name for name in re.findall(r"(?m)^\w+", main_lines) if name in explicit_names]:
        commands.append(format_command(*postconf, "-#", *replaced_names))
    commands.append(format_write_command(directory / "main.cf", main_lines, append=True))

    # The existing entries keep their other options.
    submission_services = [
        name
        for name in postfix.list_receiving_services()
        if _get_port(name) in SUBMISSION_SERVICES and not postfix.get_parameter(name, "content_filter")
    ]
    for services, address in ((inbound_services, settings.smtp), (submission_services, settings.smtp_outbound)):
        for option in re.findall(r"(?m)^ +-o (\S+)", inbound_entry) if address else ():
            option = option.replace(_format_next_hop(DEFAULT_SMTP), _format_next_hop(address or DEFAULT_SMTP))
            commands += [format_command(*postconf, "-P", f"{service}/{option}") for service in services]
    if settings.milter and not settings.smtp:
        overrides = dict(re.findall(r"(?m)^(\S+)/smtpd_milters = ?(.*)", postfix.run_program("postconf", "-P")))
        for service in overrides.keys() & set(inbound_services):
            milters = ",".join([*overrides[service].replace(",", " ").split(), _format_milter(settings.milter)])
            commands.append(format_command(*postconf, "-P", f"{service}/smtpd_milters={milters}"))
    if other_filter:  # it may be a virus scanner, which held mail has not passed yet
        commands.append(format_command(*postconf, "-P", f"{settings.next_hop}/inet/content_filter={other_filter}"))
    commands.append(format_command("postfix", "-c", directory, "reload"))
    return Step("Postfix: send incoming mail through filterd", commands)


def _merge_main_lines(postfix: PostfixConfig, settings: Settings) -> str:
    """The shipped main.cf lines, extended with the site's own header checks and milters."""

    def get_unexpanded(name: str) -> str:
        return postfix.run_program("postconf", "-h", name).strip()

    replacements = {}
    if settings.authserv_id not in (None, postfix.main["myhostname"]):
        replacements["$myhostname"] = str(settings.authserv_id)
    if header_checks := get_unexpanded("header_checks"):
        replacements["IGNORE } }\n"] = f"IGNORE }} }}\n  {header_checks}\n"
    if nested_checks := get_unexpanded("nested_header_checks").replace("$header_checks", header_checks):
        replacements["nested_header_checks ="] = f"nested_header_checks = {nested_checks}"
    lines = read_shipped_file("deploy/postfix/main.cf", replacements)
    if settings.milter and not settings.smtp:
        milters = f"{get_unexpanded('smtpd_milters')} {_format_milter(settings.milter)}".strip()
        lines += read_shipped_file("deploy/postfix/milter.cf", {f"inet:{_SHIPPED_MILTER}": milters})
        # Mail from the sendmail command must not reach filterd through this reference.
        if "smtpd_milters" in (local_milters := get_unexpanded("non_smtpd_milters")):
            reference = re.compile(r"\$[{(]?smtpd_milters[})]?")
            lines += f"non_smtpd_milters = {reference.sub(lambda _: get_unexpanded('smtpd_milters'), local_milters)}\n"
    else:
        lines += "# master.cf refers to this, and Postfix warns about an undefined parameter.\nfilterd_milter =\n"
    return lines


def _get_port(service: str) -> str:
    return service.rpartition("/")[0].rpartition(":")[2]


def _format_next_hop(address: SocketAddress) -> str:
    return f"[{address.host}]:{address.port}"


def _format_milter(address: SocketAddress) -> str:
    return str(address) if address.path else f"inet:{address}"
