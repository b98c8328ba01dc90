"""Mailboxes on an IMAP server. Only EXAMINE and BODY.PEEK are used, so no flag changes."""

import os
import ssl
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import batched
from pathlib import Path
from urllib.parse import parse_qs, quote, unquote, urlsplit

from imapclient import IMAPClient
from imapclient.exceptions import IMAPClientAbortError, IMAPClientError, LoginError

from filterd.common.batches import iterate_batches
from filterd.common.errors import FilterdError
from filterd.sources.mailboxes import (
    FETCH_BATCH_BYTES,
    FETCH_BATCH_COUNT,
    MAX_MESSAGE_SIZE,
    Mailbox,
    MessageEntry,
    SkipCallback,
    StoredMessage,
)
from filterd.sources.roles import get_mailbox_role, get_special_use_role
from filterd.sources.wrappers import unwrap_spamassassin_report

PASSWORD_VARIABLE = "FILTERD_IMAP_PASSWORD"
PASSWORD_FILE_VARIABLE = "FILTERD_IMAP_PASSWORD_FILE"
_TIMEOUT_SECONDS = 120
_LIST_BATCH_COUNT = 5000


@dataclass(eq=False)
class ImapMailbox(Mailbox):
    client: IMAPClient
    account_url: str

    def list_messages(self) -> Iterator[MessageEntry]:
        with _translate_errors(f"{self.account_url}/{self.name}"):
            message_count = self.client.select_folder(self.name, readonly=True)[b"EXISTS"]
            uids = self.client.search("UNDELETED") if message_count else []
            for batch in batched(uids, _LIST_BATCH_COUNT, strict=False):
                for uid, data in self.client.fetch(batch, ["FLAGS", "INTERNALDATE", "RFC822.SIZE"]).items():
                    if (size := data.get(b"RFC822.SIZE", 0)) and size <= MAX_MESSAGE_SIZE:
                        timestamp = date.timestamp() if (date := data[b"INTERNALDATE"]) else 0
                        yield MessageEntry(timestamp, str(uid), size, is_unread=rb"\Seen" not in data[b"FLAGS"])

    def read_messages(self, entries: Sequence[MessageEntry], on_skip: SkipCallback) -> Iterator[StoredMessage]:
        with _translate_errors(f"{self.account_url}/{self.name}"):
            self.client.select_folder(self.name, readonly=True)
            for batch in iterate_batches(entries, lambda entry: entry.size, FETCH_BATCH_COUNT, FETCH_BATCH_BYTES):
                response = self.client.fetch([int(entry.key) for entry in batch], ["BODY.PEEK[]"])
                for entry in batch:
                    if raw := response.get(int(entry.key), {}).get(b"BODY[]"):
                        yield StoredMessage(
                            self.get_message_name(entry), unwrap_spamassassin_report(raw), entry.is_unread
                        )

    def get_message_name(self, entry: MessageEntry) -> str:
        return f"{self.account_url}/{self.name};UID={entry.key}"


@contextmanager
def open_imap_mailboxes(url: str) -> Iterator[tuple[list[Mailbox], str]]:
    """Log in, and yield the account's own mailboxes and the mailbox name in `url`, which may be empty."""
    try:
        parts = urlsplit(url, allow_fragments=False)
        host, port = parts.hostname, parts.port
    except ValueError as error:
        raise FilterdError(f"an IMAP URL is not valid: {error}") from None
    if parts.password is not None:
        raise FilterdError(f"remove the password from the URL of {host}; use --password-file or {PASSWORD_VARIABLE}")
    if not host or not parts.username:
        raise FilterdError(f"{url} needs a user and a host, as in imaps://ann@example.org@mail.example.org/Junk")
    user, account_url = unquote(parts.username), f"{parts.scheme}://{parts.netloc}"
    password = _read_password(account_url, parse_qs(parts.query).get("password_file", [""])[-1])
    context, has_implicit_tls = ssl.create_default_context(), parts.scheme == "imaps"
    with _translate_errors(account_url):
        client = IMAPClient(host, port, ssl=has_implicit_tls, ssl_context=context, timeout=_TIMEOUT_SECONDS)
    with client:
        client.normalise_times = False
        with _translate_errors(account_url):
            if not has_implicit_tls:
                client.starttls(context)
            # LOGIN cannot carry other characters than ASCII.
            (client.login if (user + password).isascii() else client.plain_login)(user, password)
            mailboxes = list(_list_mailboxes(client, user, account_url))
        yield mailboxes, unquote(parts.path).strip("/")


def add_password_file(url: str, path: Path) -> str:
    """Return `url` with a parameter that names the password file, so that a retraining finds it."""
    return f"{url.partition('?')[0]}?password_file={quote(str(path.absolute()))}"


def _read_password(account_url: str, file_name: str) -> str:
    if file_name := file_name or os.environ.get(PASSWORD_FILE_VARIABLE, ""):
        return Path(file_name).read_text("utf-8-sig", "replace").strip("\r\n")
    if password := os.environ.get(PASSWORD_VARIABLE):
        return password
    raise FilterdError(f"{account_url} needs a password: set {PASSWORD_VARIABLE} or {PASSWORD_FILE_VARIABLE}")


def _list_mailboxes(client: IMAPClient, user: str, account_url: str) -> Iterator[Mailbox]:
    namespaces = client.namespace() if client.has_capability("NAMESPACE") else ((), (), ())
    foreign_prefixes = tuple(prefix for group in namespaces[1:] for prefix, _ in group or () if prefix)
    folders = [
        ([flag.decode().lower() for flag in flags], (delimiter or b"/").decode(), name)
        for flags, delimiter, name in client.list_folders()
    ]
    special_uses = {name: get_special_use_role(flags) for flags, _, name in folders}
    for flags, delimiter, name in folders:
        if {r"\noselect", r"\nonexistent"}.isdisjoint(flags) and not name.startswith(foreign_prefixes):
            yield ImapMailbox(
                user, name, get_mailbox_role(user, name.split(delimiter), special_uses, delimiter), client, account_url
            )


@contextmanager
def _translate_errors(location: str) -> Iterator[None]:
    try:
        yield
    except LoginError as error:
        raise FilterdError(f"{location} refused the user name or password: {error}") from error
    except ssl.SSLCertVerificationError as error:
        advice = "use the host name in the certificate, or name a private CA's file in SSL_CERT_FILE"
        raise FilterdError(f"{location} has an untrusted certificate ({error.verify_message}); {advice}") from error
    except (IMAPClientAbortError, OSError) as error:
        raise ConnectionError(f"the connection to {location} failed: {error}") from error
    except IMAPClientError as error:
        raise FilterdError(f"{location} cannot be read: {error}") from error
