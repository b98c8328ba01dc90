"""Finding every user's mailboxes in a directory tree, such as /var/vmail, /home or a mail client's profile."""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

lazy from imapclient import imap_utf7

from filterd.common.errors import FilterdError
from filterd.common.files import is_directory, path_exists
from filterd.mail.headers.received import parse_date
from filterd.sources.directories import (
    SDBOX_DIRECTORY,
    find_message_directories,
    is_maildir,
    is_metadata_file,
    read_regular_file,
    scan_directory,
)
from filterd.sources.flags import parse_maildir_flags
from filterd.sources.formats import DOVEADM_ADVICE
from filterd.sources.mailboxes import Mailbox, MessageEntry, Role, SkipCallback, StoredMessage
from filterd.sources.roles import get_mailbox_role, get_role_by_name, is_inbox_name

_INBOX = "INBOX"
# A home directory with one of these holds its mail there, and nothing else in it is searched.
_STORE_NAMES = frozenset(("maildir", ".maildir", "sdbox", "dbox", "mdbox"))
_CONTAINER_NAMES = _STORE_NAMES | {"mail", "mailboxes"}
_INTERNAL_NAMES = frozenset(
    ("cur", "new", "tmp", SDBOX_DIRECTORY, "courierimapkeywords", "courierimaphieracl", "sieve")
)
_NAME_SUFFIX = re.compile(r"(?:\.(?:mbox|imapmbox|mbx|sbd|directory|gz|bz2|xz|zst))+$")
_MESSAGE_FILE = re.compile(r"\d+\.?|u\.\d+|.*\.emlx?(?:\.\w{2,3})?", re.IGNORECASE)
_MAILDIR_TIMESTAMP = re.compile(r"\d{9,10}(?=\.)")
_MAX_USER_DEPTH = 6  # enough for hashed layouts, such as DOMAIN/a/n/n/USER
_MAX_FOLDER_DEPTH = 30


@dataclass(eq=False)
class DirectoryMailbox(Mailbox):
    """One file for each message: Maildir, sdbox, Cyrus, MH, Apple Mail or exported .eml files."""

    path: str

    def list_messages(self) -> Iterator[MessageEntry]:
        for directory in find_message_directories(self.path):
            with os.scandir(directory) as entries:
                for entry in entries:
                    # A user could link to another user's mail, to have it learnt as spam.
                    if not entry.is_file(follow_symlinks=False) or is_metadata_file(entry.name):
                        continue
                    if "T" not in parse_maildir_flags(entry.name):
                        with suppress(FileNotFoundError):
                            yield MessageEntry(_get_arrival_time(entry), entry.path)

    def read_messages(self, entries: Sequence[MessageEntry], on_skip: SkipCallback) -> Iterator[StoredMessage]:
        renamed_paths: dict[str, str] | None = None
        for entry in entries:
            path = entry.key
            if not path_exists(path):  # a Maildir file is renamed when its flags change
                if renamed_paths is None:
                    renamed_paths = {_get_unique_name(other.key): other.key for other in self.list_messages()}
                path = renamed_paths.get(_get_unique_name(path), path)
            try:
                yield from (message._replace(name=entry.key) for message in read_regular_file(path, may_be_mbox=False))
            except FileNotFoundError:
                continue
            except (FilterdError, OSError) as error:
                on_skip(str(error))

    def get_message_name(self, entry: MessageEntry) -> str:
        return entry.key


@dataclass(eq=False)
class MboxMailbox(Mailbox):
    path: str

    def list_messages(self) -> Iterator[MessageEntry]:
        timestamp = 0
        for message in read_regular_file(self.path, may_be_mbox=True):
            separator_date = message.raw[:200].decode("latin-1").partition("\n")[0].split(maxsplit=2)[-1:]
            timestamp = parse_date("".join(separator_date).replace("+0000 ", "")) or timestamp
            if not message.is_deleted:
                yield MessageEntry(timestamp, message.name, role=message.role)

    def read_messages(self, entries: Sequence[MessageEntry], on_skip: SkipCallback) -> Iterator[StoredMessage]:
        names = {entry.key for entry in entries}
        return (message for message in read_regular_file(self.path, may_be_mbox=True) if message.name in names)

    def get_message_name(self, entry: MessageEntry) -> str:
        return entry.key


def discover_mailboxes(root: str, on_skip: SkipCallback) -> list[Mailbox]:
    """Return the mailboxes below `root`. `on_skip` gets a message for each directory that cannot be read."""
    if not path_exists(root):
        raise FilterdError(f"{root} does not exist: give the directory that holds the users' mail, such as /var/vmail")
    finder = _MailboxFinder(on_skip)
    if is_directory(root):
        return list(finder.find_users(root, ()))
    return list(_open_mbox(root, "", [_decode_name(Path(root).name)]))


class _MailboxFinder:
    def __init__(self, on_skip: SkipCallback) -> None:
        self._on_skip = on_skip
        self._visited: set[str] = set()

    def find_users(self, directory: str, components: tuple[str, ...]) -> Iterator[Mailbox]:
        """Search above the users' stores. `components` is the path from the root to `directory`."""
        real_path = os.path.realpath(directory)
        if real_path in self._visited or len(components) > _MAX_USER_DEPTH:
            return
        self._visited.add(real_path)
        entries = scan_directory(directory)
        names = {entry.name for entry in entries}
        user = _get_user_name(components)
        if {"storage", "mailboxes"} <= names:
            raise FilterdError(f"{directory} is an mdbox store: {DOVEADM_ADVICE}")
        if is_maildir(directory) or "cyrus.header" in names or any(map(_is_inbox, entries)):
            yield from self._find_folders(directory, user, ())
            return
        if any(entry.name.lower() in _STORE_NAMES and entry.is_dir() for entry in entries):
            entries = [entry for entry in entries if entry.name.lower() in _CONTAINER_NAMES]
        # Real directories come first, so that a link from an alias domain does not name the user.
        for entry in sorted(entries, key=os.DirEntry.is_symlink):
            if entry.name.lower() in _CONTAINER_NAMES or not is_metadata_file(entry.name):
                try:
                    yield from self._inspect_entry(entry, components)
                except (FilterdError, OSError) as error:
                    self._on_skip(str(error))

    def _inspect_entry(self, entry: os.DirEntry[str], components: tuple[str, ...]) -> Iterator[Mailbox]:
        name, user = _decode_name(entry.name), _get_user_name(components)
        has_role = get_role_by_name(name) is not None
        if entry.is_dir():
            has_files = has_role and any(_MESSAGE_FILE.fullmatch(each.name) for each in scan_directory(entry.path))
            if has_files or entry.name.endswith(".mbox") or (has_role and is_maildir(entry.path)):
                yield from self._find_folders(entry.path, user, (name,))
            else:
                yield from self.find_users(entry.path, (*components, entry.name))
        elif entry.is_file(follow_symlinks=False):
            if has_role or entry.name.endswith(".mbox") or (components and components[-1].lower() == "mail"):
                yield from _open_mbox(entry.path, user, [name])
            elif not components:  # a spool such as /var/mail
                yield from _open_mbox(entry.path, entry.name, [_INBOX])

    def _find_folders(self, directory: str, user: str, path: tuple[str, ...]) -> Iterator[Mailbox]:
        """Search inside one user's store. `path` has the components of the name of the mailbox at `directory`."""
        entries = scan_directory(directory)
        names = {entry.name for entry in entries}
        is_apple_mailbox = directory.endswith("mbox") and "mbox" not in names
        has_maildir_layout = is_maildir(directory)
        has_message_files = has_maildir_layout or is_apple_mailbox or any(map(_MESSAGE_FILE.fullmatch, names))
        if has_message_files or SDBOX_DIRECTORY in names:
            yield DirectoryMailbox(user, "/".join(path) or _INBOX, get_mailbox_role(user, path), directory)
        for entry in entries:
            try:
                if entry.is_dir(follow_symlinks=False):
                    is_internal = entry.name in _INTERNAL_NAMES or (
                        is_apple_mailbox and not entry.name.endswith("mbox")
                    )
                    if not is_internal and len(path) < _MAX_FOLDER_DEPTH:
                        yield from self._find_folders(entry.path, user, (*path, *_split_name(entry.name)))
                elif not has_maildir_layout and _may_be_mbox(entry):
                    is_export = entry.name == "mbox" and path  # Apple Mail's and readpst's NAME/mbox
                    yield from _open_mbox(entry.path, user, path if is_export else (*path, _decode_name(entry.name)))
            except (FilterdError, OSError) as error:
                self._on_skip(str(error))


def _may_be_mbox(entry: os.DirEntry[str]) -> bool:
    return entry.is_file(follow_symlinks=False) and not (
        is_metadata_file(entry.name) or _MESSAGE_FILE.fullmatch(entry.name)
    )


def _open_mbox(file_path: str, user: str, path: Sequence[str]) -> Iterator[Mailbox]:
    first = next(read_regular_file(file_path, may_be_mbox=True), None)
    if first and (first.name != file_path or first.raw.startswith(b"From ")):
        # In a Takeout file, each message's labels give its role.
        yield MboxMailbox(user, "/".join(path), Role.HAM if first.role else get_mailbox_role(user, path), file_path)


def _is_inbox(entry: os.DirEntry[str]) -> bool:
    """Whether `entry` is an inbox, and not the home directory of a user called inbox."""
    if not is_inbox_name(_decode_name(entry.name).lstrip(".")):
        return False
    return not entry.is_dir() or _STORE_NAMES.isdisjoint(each.name.lower() for each in scan_directory(entry.path))


def _get_user_name(components: Sequence[str]) -> str:
    return "/".join(name for name in components if name.lower() not in _CONTAINER_NAMES)


def _split_name(directory_name: str) -> list[str]:
    """Maildir++ joins a name's components with dots."""
    name = _decode_name(directory_name)
    return name[1:].split(".") if name.startswith(".") else [name]


def _decode_name(file_name: str) -> str:
    name = _NAME_SUFFIX.sub("", file_name)
    if "&" in name and name.isascii():
        with suppress(UnicodeError):
            return str(imap_utf7.decode(name.encode()))
    return name


def _get_arrival_time(entry: os.DirEntry[str]) -> float:
    """Copying a store resets the modification times, and migrating it over IMAP resets the times in Maildir names."""
    found = _MAILDIR_TIMESTAMP.match(entry.name)
    return min(entry.stat().st_mtime, int(found[0])) if found else entry.stat().st_mtime


def _get_unique_name(path: str) -> str:
    return re.split(r"[:;!]2,", Path(path).name)[0]
