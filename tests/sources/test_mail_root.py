"""Finding and sampling the mailboxes of a directory tree."""

import pytest

from filterd.sources.mail_root import discover_mailboxes
from filterd.sources.mailboxes import Role
from filterd.sources.roles import get_mailbox_role
from filterd.sources.sampling import sample_mailboxes
from testkit.samples import build_ham

MBOX = b"From ann@example.org Mon Jan  6 10:00:05 2025\n" + build_ham()


def write_tree(root, paths):
    for path in paths.split():
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        (root / path).write_bytes(MBOX)


def find_roles(root):
    mailboxes = discover_mailboxes(str(root), pytest.fail)
    return sorted((box.user, box.role) for box in mailboxes for _ in box.list_messages())


LAYOUTS = {
    "Maildir++": ("x.org/ann", "x.org/ann/Maildir/cur/1 x.org/ann/Maildir/.Junk/new/1 x.org/ann/Maildir/.Trash/cur/1"),
    "Maildir as home": ("x.org/ann", "x.org/ann/cur/1 x.org/ann/.INBOX.Spam/cur/1 x.org/ann/.INBOX.Trash.Old/cur/1"),
    "LAYOUT=fs": ("ann", "ann/Maildir/cur/1 ann/Maildir/Junk/cur/1 ann/Maildir/Drafts/cur/1"),
    "modified UTF-7": ("ann", "ann/cur/1 ann/.&BCEEPwQwBDw-/cur/1 ann/.Entw&APw-rfe/cur/1"),
    "mbsync": ("work", "work/INBOX/cur/1 work/[Gmail]/Spam/cur/1 work/[Gmail]/Bin/cur/1"),
    "home directory": ("ann", "ann/Maildir/cur/1 ann/Maildir/.Junk/cur/1 ann/Maildir/.Trash/cur/1 ann/src/spam/1.eml"),
    "sdbox": ("ann", " ".join(f"ann/sdbox/mailboxes/{name}/dbox-Mails/u.1" for name in ("INBOX", "Junk", "Trash"))),
    "Cyrus": ("a/user/ann", "a/user/ann/cyrus.header a/user/ann/1. a/user/ann/Junk/1. a/user/ann/Trash/1."),
    "mbox": ("ann", "ann/mail/Archive ann/mail/Junk ann/mail/Trash ann/notes.txt"),
    "Thunderbird": ("host", "host/Inbox host/Inbox.msf host/Inbox.sbd/Junk host/Trash.sbd/Old"),
    "Apple Mail": ("A", " ".join(f"A/{name}.mbox/B/Data/Messages/1.emlx" for name in ("INBOX", "Junk", "Drafts"))),
    "readpst": ("ann", "ann/Inbox/mbox ann/Junk-E-mail/mbox ann/Calendar/mbox"),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_each_layout_gives_users_and_roles(tmp_path, layout):
    user, paths = LAYOUTS[layout]
    write_tree(tmp_path, paths)
    assert find_roles(tmp_path) == [(user, Role.HAM), (user, Role.SKIPPED), (user, Role.SPAM)]


def test_a_spool_has_an_inbox_for_each_user(tmp_path):
    write_tree(tmp_path, "ann bob")
    assert find_roles(tmp_path) == [("ann", Role.HAM), ("bob", Role.HAM)]


def test_users_with_the_names_of_mailboxes_do_not_hide_the_others(tmp_path):
    write_tree(tmp_path, " ".join(f"x.org/{user}/Maildir/cur/1" for user in ("ann", "inbox", "spam", "abuse")))
    expected = {"x.org/ann": Role.HAM, "x.org/inbox": Role.HAM, "x.org/spam": Role.SPAM, "x.org/abuse": Role.SKIPPED}
    assert dict(find_roles(tmp_path)) == expected


def test_links_neither_repeat_mail_nor_relabel_it(tmp_path):
    write_tree(tmp_path, "x.org/ann/Maildir/cur/1 x.org/bob/Maildir/cur/1")
    (tmp_path / "alias.org").symlink_to("x.org")
    (tmp_path / "x.org/loop").symlink_to(tmp_path)
    (tmp_path / "x.org/bob/Maildir/.Junk").symlink_to(tmp_path / "x.org/ann/Maildir")
    assert find_roles(tmp_path) == [("x.org/ann", Role.HAM), ("x.org/bob", Role.HAM)]


@pytest.mark.parametrize(
    ("role", "names"),
    [
        (
            Role.SPAM,
            "Junk E-mail|JUNK|Courrier inde\u0301sirable|Correo no deseado|迷惑メール|Spam 2024|INBOX/spam/old",
        ),
        (Role.HAM, "INBOX|Archive/2024|Projects|Junk/Not spam|Hamburg|Binary|Sentinel|Junkers"),
        (Role.SENT, "Sent Items|Gesendete Elemente|Éléments envoyés|sent-mail-jan-2024"),
        (Role.SKIPPED, "Deleted Items|Trash/Junk|Trash/Ham|Brouillons|Maybe spam|Lists/spamassassin-users"),
    ],
)
def test_names_give_roles(role, names):
    assert {name: get_mailbox_role("ann", name.split("/")) for name in names.split("|")} == dict.fromkeys(
        names.split("|"), role
    )


def test_sampling_takes_the_newest_mail_evenly(tmp_path):
    for user, count in {"ann": 90, "bob": 30, "eve": 2}.items():
        write_tree(tmp_path, " ".join(f"{user}/cur/{1_700_000_000 + number}.x" for number in range(count)))
    sample = sample_mailboxes(discover_mailboxes(str(tmp_path), pytest.fail), 10, pytest.fail)
    selected = {box.user: [entry.timestamp % 100 for entry in entries] for (box, _), entries in sample.entries.items()}
    assert selected == {"ann": [86, 87, 88, 89], "bob": [26, 27, 28, 29], "eve": [0, 1]}


def test_a_message_that_is_renamed_after_the_listing_is_still_read(tmp_path):
    write_tree(tmp_path, "cur/1:2,S new/2 new/3")
    (mailbox,) = discover_mailboxes(str(tmp_path), pytest.fail)
    entries = list(mailbox.list_messages())
    (tmp_path / "new/2").rename(tmp_path / "cur/2:2,S")
    (tmp_path / "new/3").unlink()
    assert len(list(mailbox.read_messages(entries, pytest.fail))) == 2
