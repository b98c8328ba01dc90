"""Mailboxes read through Dovecot's `doveadm`, which understands mdbox, mail_crypt and every other Dovecot store."""

import os
import re
import subprocess
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import msgspec

from filterd.common.batches import iterate_batches
from filterd.common.errors import FilterdError
from filterd.sources.mailboxes import (
    FETCH_BATCH_BYTES,
    FETCH_BATCH_COUNT,
    MAX_MESSAGE_SIZE,
    Mailbox,
    MessageEntry,
    Role,
    SkipCallback,
    StoredMessage,
)
from filterd.sources.roles import get_mailbox_role, get_special_use_role
from filterd.sources.wrappers import unwrap_spamassassin_report

_TIMEOUT_SECONDS = 1800  # the first listing of a large mailbox builds its index
_SPECIAL_USE = re.compile(r'mailbox (?:"([^"\n]+)"|(\S+)) \{[^{}]*?special_use = "?([^"\n]+)')
_RECORD_HEADER = re.compile(rb"(?:\A|\f\n)uid: (\d+)\nguid: ([^\n]*)\ntext:\n")


@dataclass(eq=False)
class DoveadmMailbox(Mailbox):
    guid: str

    def list_messages(self) -> Iterator[MessageEntry]:
        fields = "uid guid flags size.physical date.received.unixtime"
        for row in _run_query("fetch", "-u", self.user, fields, "mailbox-guid", self.guid, "undeleted"):
            if (size := int(row["size.physical"])) <= MAX_MESSAGE_SIZE:
                timestamp, is_unread = int(row["date.received.unixtime"]), r"\Seen" not in str(row["flags"])
                yield MessageEntry(timestamp, f"{row['uid']} {row['guid']}", size, is_unread)

    def read_messages(self, entries: Sequence[MessageEntry], on_skip: SkipCallback) -> Iterator[StoredMessage]:
        for batch in iterate_batches(entries, lambda entry: entry.size, FETCH_BATCH_COUNT, FETCH_BATCH_BYTES):
            expected = {entry.key.encode(): entry for entry in batch}
            query = ("mailbox-guid", self.guid, "uid", ",".join(entry.key.partition(" ")[0] for entry in batch))
            # The JSON format would replace 8-bit bytes.
            output = _run_program("doveadm", "-f", "pager", "fetch", "-u", self.user, "uid guid text", *query)
            # A message may contain a record header, but its sender does not know the GUIDs.
            headers = [found for found in _RECORD_HEADER.finditer(output) if b" ".join(found.groups()) in expected]
            ends = [*(header.start() for header in headers[1:]), len(output.removesuffix(b"\f\n"))]
            for header, end in zip(headers, ends, strict=False):
                entry, raw = expected[b" ".join(header.groups())], output[header.end() : end]
                yield StoredMessage(self.get_message_name(entry), unwrap_spamassassin_report(raw), entry.is_unread)

    def get_message_name(self, entry: MessageEntry) -> str:
        return f"doveadm:{self.user}/{self.name};UID={entry.key.partition(' ')[0]}"


def list_doveadm_mailboxes(location: str, on_skip: SkipCallback) -> tuple[list[Mailbox], str]:
    """Return the mailboxes of the users in `doveadm:[USER_MASK[/MAILBOX]]`, and MAILBOX or ""."""
    mask, _, mailbox_name = location.partition(":")[2].lstrip("/").partition("/")
    has_wildcard = not mask or "*" in mask or "?" in mask
    users = _list_users(mask or "*") if has_wildcard else [mask]
    special_uses = _read_special_uses()
    mailboxes: list[Mailbox] = []
    for user in sorted(users):
        try:
            rows = _run_query("mailbox", "status", "-u", user, "guid messages", "*")
        except FilterdError as error:
            if not has_wildcard:
                raise
            on_skip(str(error))
            continue
        # The hierarchy separator depends on the mailbox format.
        delimiter = "/" if any("/" in str(row["mailbox"]) for row in rows) else "."
        for row in rows:
            name = str(row["mailbox"])
            role = get_mailbox_role(user, name.split(delimiter), special_uses, delimiter)
            mailboxes.append(DoveadmMailbox(user, name, role, str(row["guid"])))
    return mailboxes, mailbox_name


def _list_users(mask: str) -> list[str]:
    try:
        return os.fsdecode(_run_program("doveadm", "user", "--", mask)).splitlines()
    except FilterdError as error:
        if "listing" not in str(error):
            raise
        raise FilterdError(f"{error}; a static userdb cannot list users, so give doveadm:USER for each one") from None


def _read_special_uses() -> dict[str, Role | None]:
    settings = _run_program("doveconf", "-n").decode(errors="replace")
    roles = {
        quoted or name: get_special_use_role(uses.split()) for quoted, name, uses in _SPECIAL_USE.findall(settings)
    }
    return roles | {f"INBOX{delimiter}{name}": role for name, role in roles.items() for delimiter in "./"}


def _run_query(*arguments: str) -> list[dict[str, str | int]]:
    output = _run_program("doveadm", "-f", "json", *arguments)
    return msgspec.json.decode(output.strip() or b"[]", type=list[dict[str, str | int]])


def _run_program(program: str, *arguments: str) -> bytes:
    config = ("-c", path) if (path := os.environ.get("CONFIG_FILE")) else ()
    command = [program, *config, *arguments]
    try:
        result = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, timeout=_TIMEOUT_SECONDS)
    except FileNotFoundError:
        raise FilterdError(
            f"{program} is not installed; run this on the Dovecot host, or use an imaps:// URL"
        ) from None
    except subprocess.TimeoutExpired:
        raise FilterdError(f"{program} did not finish within {_TIMEOUT_SECONDS} seconds") from None
    if result.returncode:
        reason = result.stderr.decode(errors="replace").strip().partition("\n")[0]
        advice = "; run this as root" if os.geteuid() else ""
        raise FilterdError(f"{program} failed with status {result.returncode}: {reason}{advice}")
    return result.stdout
