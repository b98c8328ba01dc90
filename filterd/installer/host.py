"""Inspecting the host: its mail server, mail store, domains, resolver and free ports."""

import socket
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from filterd.common.errors import FilterdError
from filterd.config.site import DnsSettings, Domain, NameServer
from filterd.config.socket_address import SocketAddress
from filterd.doctor.dns import probe_resolver
from filterd.doctor.postfix import PostfixConfig, find_program
from filterd.installer import dovecot, postfix
from filterd.sources.mail_root import discover_mailboxes

_USUAL_MAIL_ROOTS = ("/var/vmail", "/srv/vmail", "/home/vmail", "/var/mail/vhosts", "/var/mail")
_LOCAL_RESOLVER = NameServer("127.0.0.1")

type Warn = Callable[[str], object]


@dataclass
class Host:
    postfix: PostfixConfig | None
    dovecot: dovecot.DovecotConfig | None

    @classmethod
    def inspect_programs(cls, postfix_directory: Path | None, dovecot_path: Path | None, on_warning: Warn) -> Host:
        return cls(
            _read_config("postconf", PostfixConfig, postfix_directory, on_warning),
            _read_config("doveconf", dovecot.DovecotConfig, dovecot_path, on_warning),
        )

    def find_mail_roots(self) -> list[str]:
        """Dovecot's locations, or else the first of Postfix's and the usual directories that has mailboxes."""
        configured = dict.fromkeys(dovecot.list_mail_roots(self.dovecot) if self.dovecot else ())
        if roots := [root for root in configured if root == "doveadm:" or _list_users(root)]:
            return roots
        postfix_base = [self.postfix.main["virtual_mailbox_base"]] if self.postfix else []
        return next(([root] for root in (*postfix_base, *_USUAL_MAIL_ROOTS) if root and _list_users(root)), [])

    def find_domains(self, mail_roots: list[str]) -> list[str]:
        """Postfix's domains, and those in the store's directory names, since Postfix may keep its own in SQL."""
        names = list(postfix.list_domains(self.postfix)) if self.postfix else []
        for root in mail_roots:
            for user in _list_users(root):
                # Either USER@DOMAIN, or DOMAIN/USER. A lone name with a dot, such as ann.lee, is a user.
                names.append(user.rpartition("@")[2] if "@" in user else user.rpartition("/")[0].partition("/")[0])
        domains = set(_parse_domains(names))
        # `site.domains` includes subdomains.
        return sorted(name for name in domains if not any(name.endswith(f".{other}") for other in domains))

    def select_free_addresses(self, preferred_ports: dict[str, int], reserved_ports: set[int]) -> dict[str, str]:
        """For each name, the first loopback port from its preferred one on that no program or Postfix entry uses."""
        used_ports = reserved_ports | (postfix.list_used_ports(self.postfix) if self.postfix else set())
        addresses = {}
        for name, port in preferred_ports.items():
            while port in used_ports or not _can_bind(port):
                port += 100
            used_ports.add(port)
            addresses[name] = str(SocketAddress(str(port)))
        return addresses


def find_resolver(nameservers: list[NameServer]) -> DnsSettings:
    """Probe `nameservers` or, if there are none, the system's resolvers and then a local one."""
    candidates = [tuple(nameservers)] if nameservers else [(), (_LOCAL_RESOLVER,)]
    working = filter(probe_resolver, (DnsSettings(enabled=True, nameservers=each) for each in candidates))
    return next(working, DnsSettings(nameservers=tuple(nameservers)))


def _read_config[T](name: str, read: Callable[[str, Path | None], T], path: Path | None, on_warning: Warn) -> T | None:
    """Failure is an error only if `path` was given, because an installed program may be unused."""
    try:
        if program := find_program(name):
            return read(program, path)
        if path:
            raise FilterdError(f"{path} cannot be read, because {name} is not installed")
    except FilterdError as error:
        if path:
            raise
        on_warning(str(error))
    return None


def _list_users(root: str) -> set[str]:
    try:
        return {mailbox.user for mailbox in discover_mailboxes(root, lambda _message: None)}
    except FilterdError, OSError:
        return set()


def _parse_domains(names: Iterable[str]) -> Iterator[str]:
    for name in names:
        with suppress(ValueError):
            domain = Domain(name.lstrip("."))
            if not domain.startswith("localhost.") and not domain.endswith((".localdomain", ".localhost")):
                yield str(domain)


def _can_bind(port: int) -> bool:
    try:
        socket.create_server(("127.0.0.1", port)).close()
    except OSError:
        return False
    return True
