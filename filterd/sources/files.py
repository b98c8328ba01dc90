"""Reading a location on the command line: a path, "-", an IMAP URL or `doveadm:`."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from filterd.common.errors import FilterdError
from filterd.common.files import path_exists
from filterd.sources.directories import read_path
from filterd.sources.mailboxes import Mailbox, Role, SkipCallback, StoredMessage
lazy from filterd.sources.doveadm import list_doveadm_mailboxes
lazy from filterd.sources.imap import open_imap_mailboxes
lazy from filterd.sources.mail_root import discover_mailboxes


def is_imap_url(location: str) -> bool:
    return location.lower().startswith(("imaps://", "imap://"))


def is_path(location: str) -> bool:
    return not (location == "-" or is_imap_url(location) or location.startswith("doveadm:"))


def check_paths(locations: Iterable[str]) -> None:
    for location in locations:
        if is_path(location) and not path_exists(location):
            raise FilterdError(f"{location} does not exist: give a message file, a directory, a Maildir or an mbox")


def read_messages(locations: Iterable[str | Path], on_skip: SkipCallback) -> Iterator[tuple[str, bytes]]:
    """Yield each message's name and bytes. `on_skip` gets a message for whatever is passed over."""
    names = list(map(str, locations))
    check_paths(names)
    for location in names:
        # A deleted message is read only if it is named itself.
        messages = read_location(location, on_skip)
        yield from ((each.name, each.raw) for each in messages if not each.is_deleted or each.name == location)


def read_location(location: str, on_skip: SkipCallback, default_role: Role = Role.HAM) -> Iterator[StoredMessage]:
    """A server's location without a mailbox name stands for its mailboxes of `default_role`."""
    if location == "-" or is_path(location):
        yield from read_path(location, on_skip)
        return
    with open_mailboxes(location, on_skip, default_role) as mailboxes:
        for mailbox in mailboxes:
            yield from mailbox.read_messages(list(mailbox.list_messages()), on_skip)


@contextmanager
def open_mailboxes(location: str, on_skip: SkipCallback, default_role: Role | None = None) -> Iterator[list[Mailbox]]:
    """Yield the mailbox that `location` names, or else those of `default_role`, or else all."""
    if is_imap_url(location):
        with open_imap_mailboxes(location) as (mailboxes, name):
            yield _select_mailboxes(location, mailboxes, name, default_role)
    elif is_path(location):
        yield discover_mailboxes(location, on_skip)
    else:
        yield _select_mailboxes(location, *list_doveadm_mailboxes(location, on_skip), default_role)


def _select_mailboxes(location: str, mailboxes: list[Mailbox], name: str, role: Role | None) -> list[Mailbox]:
    if not name:
        return [mailbox for mailbox in mailboxes if role in (None, mailbox.role)]
    selected = [mailbox for mailbox in mailboxes if mailbox.name == name]
    selected = selected or [mailbox for mailbox in mailboxes if mailbox.name.casefold() == name.casefold()]
    if not selected:
        names = sorted({mailbox.name for mailbox in mailboxes})
        raise FilterdError(f"{location} has no mailbox {name!r}; it has {', '.join(names[:20]) or 'none'}")
    return selected
