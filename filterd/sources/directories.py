"""Messages from files, directories, Maildirs and standard input."""

import io
import os
import re
import sys
from collections.abc import Iterator
from pathlib import Path

from filterd.common.errors import FilterdError
from filterd.common.files import is_directory
from filterd.sources.flags import parse_maildir_flags
from filterd.sources.formats import read_file
from filterd.sources.mailboxes import SkipCallback, StoredMessage

_METADATA_FILE = re.compile(
    r"""\..* | [,\#]\d+  # hidden files, and MH's deleted messages
    | dovecot[-.].* | maildirfolder | maildirsize | subscriptions | courier(?:imap|pop3d)\w+ | cyrus\.[a-z.]+(?:\.NEW)?
    | popstate\.dat | msgFilterRules\.dat | (?:filter|junk)log\.html | table_of_contents | folders\.db
    | Thumbs\.db | desktop\.ini
    | .*\.(?:msf | plist | emlxpart | toc | cmeta | ev-summary(?:-meta)? | ibex\.index(?:\.data)? | lock)""",
    re.VERBOSE,
)
SDBOX_DIRECTORY = "dbox-Mails"


def is_metadata_file(name: str) -> bool:
    """Whether mail programs keep an index or settings under this name, beside the messages."""
    return bool(_METADATA_FILE.fullmatch(name))


def is_maildir(directory: str | Path) -> bool:
    if is_directory(Path(directory, "cur")):
        return True
    # A copy may lack the empty subdirectories. Message files beside `new` mean that it is an ordinary directory.
    return is_directory(Path(directory, "new")) and (
        is_directory(Path(directory, "tmp"))
        or all(entry.is_dir() or is_metadata_file(entry.name) for entry in scan_directory(str(directory)))
    )


def read_path(path: str, on_skip: SkipCallback) -> Iterator[StoredMessage]:
    """Yield the messages of a file, a directory or "-", including those that are marked deleted."""
    if path == "-":
        # A program that pipes a message in needs an answer, whatever status headers the sender wrote.
        yield from (message._replace(is_deleted=False) for message in read_file(path, sys.stdin.buffer))
    elif is_directory(path):
        yield from _read_directory(path, on_skip)
    else:
        with Path(path).open("rb") as file:
            yield from (_apply_maildir_flags(message, path) for message in read_file(path, file))


def read_regular_file(path: str, may_be_mbox: bool) -> Iterator[StoredMessage]:
    with io.FileIO(path) as file:
        yield from (_apply_maildir_flags(message, path) for message in read_file(path, file, may_be_mbox))


def find_message_directories(directory: str) -> list[str]:
    """Return the directories that hold the message files of the mailbox at `directory`."""
    if is_maildir(directory):
        candidates = [Path(directory, "cur"), Path(directory, "new")]
    elif directory.rstrip("/").endswith((".mbox", ".imapmbox")):
        # Apple Mail: NAME.mbox/UUID/Data/1/2/Messages/N.emlx. Child mailboxes are nested .mbox directories.
        candidates = [Path(directory)]
        for parent, names, _ in os.walk(directory):
            names[:] = sorted(name for name in names if name != "Attachments" and not name.endswith("mbox"))
            candidates += [Path(parent, "Messages")] if "Messages" in names else []
    else:
        sdbox = Path(directory, SDBOX_DIRECTORY)
        return [str(sdbox) if is_directory(sdbox) else directory]
    return [
        f"{directory.rstrip('/')}/{path.relative_to(directory)}".removesuffix("/.")
        for path in candidates
        if is_directory(path)
    ]


def _apply_maildir_flags(message: StoredMessage, path: str) -> StoredMessage:
    directory, _, name = path.rpartition("/")
    flags = parse_maildir_flags(name)
    if flags or name.endswith("2,") or directory.endswith("/new"):
        return message._replace(is_unread="S" not in flags, is_deleted="T" in flags or message.is_deleted)
    return message


def _read_directory(directory: str, on_skip: SkipCallback) -> Iterator[StoredMessage]:
    message_directories = find_message_directories(directory)
    for message_directory in message_directories:
        path = Path(message_directory)
        may_be_mbox = not (path.name in ("cur", "new") and is_maildir(path.parent))
        for entry in scan_directory(message_directory):
            if not entry.is_file() or is_metadata_file(entry.name):
                continue
            try:
                yield from read_regular_file(entry.path, may_be_mbox)
            except FileNotFoundError:
                on_skip(f"{entry.path} was moved or deleted before it could be read")
            except FilterdError as error:
                on_skip(str(error))
    # Any subdirectory could be Junk, whatever its name.
    used = {Path(path).relative_to(directory).parts[:1] for path in message_directories}
    used |= {("tmp",), ("courierimapkeywords",)} if is_maildir(directory) else set()
    if names := [entry.name for entry in scan_directory(directory) if entry.is_dir() and (entry.name,) not in used]:
        on_skip(f"skipped the subfolders of {directory} (name one to have it read): {', '.join(names)}")


def scan_directory(directory: str) -> list[os.DirEntry[str]]:
    with os.scandir(directory) as entries:
        return sorted(entries, key=lambda entry: entry.name)
