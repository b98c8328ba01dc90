"""What mail programs store, and which of it is learnt."""

import base64
import io
import plistlib
import tarfile

import pytest
from hypothesis import given
from hypothesis import strategies as st

from filterd.common.errors import FilterdError
from filterd.common.trust import NO_TRUST
from filterd.mail.message import parse_message
from filterd.sources.formats import read_file
from filterd.sources.mailboxes import Role
from filterd.sources.mbox import split_mbox
from filterd.sources.selection import read_messages_to_learn
from testkit.samples import build_ham, build_message, build_spam

FIRST, SECOND, UNWANTED = (raw.replace(b"\r\n", b"\n") for raw in (build_ham(1), build_ham(2), build_spam(1)))
SEPARATOR = b"From - Mon Jan 06 10:00:05 2025\n"
PATCH = b"Subject: A patch\n\nSee below.\n\nFrom 1a2b3c Mon Sep 17 00:00:00 2001\nFrom: Ann <ann@example.org>\n\nFix\n"


def build_mbox(*raws):
    return b"".join(SEPARATOR + raw + b"\n" for raw in raws)


def build_emlx(raw, flags=1):
    return b"%-10d\n%b%b" % (len(raw), raw, plistlib.dumps({"flags": flags}))


def build_sdbox(raw):
    return b"2 M1e C6b3dda8c\n\x01\x02N          %016X\n%b\n\x01\x03\nR6b3dda8c\nV185\n\n" % (len(raw), raw)


def add_content_length(raw, error=0):
    return b"Content-Length: %d\n%b" % (len(raw.partition(b"\n\n")[2]) + error, raw)


def build_forward(*raws, encode=False, **headers):
    part_header = b'Content-Type: application/octet-stream; name="a.eml"\nContent-Transfer-Encoding: base64'
    parts = (
        b"%b\n\n%b" % (part_header, base64.encodebytes(raw)) if encode else b"Content-Type: message/rfc822\n\n" + raw
        for raw in raws
    )
    body = b"--b\n\nThis got through.\n" + b"".join(b"--b\n%b\n" % part for part in parts) + b"--b--"
    return build_message(body.decode(), **{"content_type": "multipart/mixed; boundary=b"} | headers)


def get_identities(*raws):
    return [parse_message(raw).identity for raw in raws]


@pytest.fixture
def read_files(tmp_path):
    """Write the files, and return the identities that are learnt from their directory, and the warnings."""

    def read_files(files, role=Role.HAM):
        directory, warnings = tmp_path / "Inbox.mbox" if "mbox" in files or "Info.plist" in files else tmp_path, []
        for name, content in files.items():
            (directory / name).parent.mkdir(parents=True, exist_ok=True)
            (directory / name).write_bytes(content)
        messages = read_messages_to_learn([str(directory)], role, NO_TRUST, warnings.append)
        return get_identities(*(message.raw for message in messages)), " ".join(warnings)

    return read_files


INTERNAL_DATA = b"Subject: DON'T DELETE THIS MESSAGE -- FOLDER INTERNAL DATA\nX-IMAP: 1234567890 0000000002\n\nText\n"
STORES = {
    "Apple Mail": {
        "Info.plist": plistlib.dumps({}),
        "A1/Data/Messages/1.emlx": build_emlx(FIRST),
        "A1/Data/1/Messages/1002.partial.emlx": build_emlx(SECOND),
        "A1/Data/1/Messages/1003.emlx": build_emlx(UNWANTED, flags=3),
        "A1/Data/Attachments/1/2/a.eml": UNWANTED,
        "Junk.mbox/A1/Data/Messages/4.emlx": build_emlx(UNWANTED),
    },
    "Apple Mail export": {"mbox": build_mbox(FIRST, SECOND), "table_of_contents": b"\0\x0d\xbb\xa0"},
    "sdbox": {
        "dbox-Mails/u.1": build_sdbox(FIRST),
        "dbox-Mails/u.2": build_sdbox(SECOND),
        "dbox-Mails/dovecot.index": b"1",
    },
    "Cyrus": {"1.": FIRST, "2.": SECOND, "cyrus.cache": UNWANTED, "cyrus.header": b"\xa1\x02", "cyrus.index": b"\0"},
    "Courier": {"cur/1:2,S": FIRST, "cur/3:2,ST": UNWANTED, "new/2": SECOND, "courierimapkeywords/:list": b"\n"},
    "mbsync on Windows": {"cur/1,U=1;2,S": FIRST, "cur/2,U=2;2,": SECOND, "cur/3,U=3;2,T": UNWANTED},
    "MH": {"1": FIRST, "2": SECOND, ",3": UNWANTED, "#4": UNWANTED, ".mh_sequences": b"unseen: 2\n"},
    "Outlook text": {"1.txt": b"Microsoft Mail Internet Headers Version 2.0\r\n" + FIRST, "2.eml": SECOND},
    "Thunderbird": {
        "Inbox": build_mbox(
            b"X-Account-Key: account1\nX-Mozilla-Status: 0001\nX-Mozilla-Status2: 00000000\n" + FIRST,
            b"X-Mozilla-Status: 0009\n" + UNWANTED,
            b"X-Mozilla-Status: 0001\nX-Mozilla-Status2: 00200000\n" + UNWANTED,
            b"X-Mozilla-Status: 0000\n" + SECOND,
        ),
        "Inbox.msf": b"// <!-- <mdb:mork",
    },
    "mutt": {
        "inbox": build_mbox(INTERNAL_DATA, b"Status: RO\n" + FIRST, b"Status: O\nX-Status: AD\n" + UNWANTED, SECOND)
    },
    "Evolution": {
        "Inbox": build_mbox(
            b"X-Evolution: 00000001-0010\n" + FIRST, b"X-Evolution: 0000000a-0012\n" + UNWANTED, SECOND
        ),
        "Inbox.cmeta": b"CLMD",
    },
    "Takeout": {
        "All mail.mbox": build_mbox(
            b"X-GM-THRID: 1\nX-Gmail-Labels: Archived,Opened,Category Updates\n" + FIRST,
            b"X-GM-THRID: 2\nX-Gmail-Labels: Unread,\n Spam\n" + UNWANTED,
            b"X-GM-THRID: 3\nX-Gmail-Labels: =?UTF-8?Q?Papierkorb,Ge=C3=B6ffnet?=\n" + UNWANTED,
            b"X-GM-THRID: 4\nX-Gmail-Labels: Sent\n" + UNWANTED,
            b"X-GM-THRID: 5\nX-Gmail-Labels: Inbox\n" + SECOND,
        )
    },
    "MMDF": {"inbox": b"".join(b"\x01\x01\x01\x01\n%b\x01\x01\x01\x01\n" % raw for raw in (FIRST, SECOND))},
    "stray files": {
        "1": FIRST,
        "2": SECOND,
        "a.pdf": b"%PDF-1.7\n",
        "b.yaml": b"name: x\n",
        "c.txt": b"To do\n\nTo: x",
    },
}


@pytest.mark.parametrize("program", STORES)
def test_only_the_live_messages_of_a_store_are_learnt(read_files, program):
    assert sorted(read_files(STORES[program])[0]) == sorted(get_identities(FIRST, SECOND))


def test_a_sender_cannot_mark_a_message_as_deleted(read_files):
    raw = b"Return-Path: <>\nX-Mozilla-Status: 0009\nX-Gmail-Labels: Inbox\nX-Status: D\n" + UNWANTED
    assert read_files({"cur/1:2,S": raw}, Role.SPAM)[0] == get_identities(UNWANTED)


@given(st.integers(1, 300), st.permutations([PATCH, FIRST, PATCH]))
def test_content_length_keeps_unquoted_from_lines_in_the_body(chunk_size, raws):
    content = build_mbox(*map(add_content_length, raws))
    chunks = (content[start : start + chunk_size] for start in range(0, len(content), chunk_size))
    assert get_identities(*split_mbox("mbox", chunks)) == get_identities(*raws)


@pytest.mark.parametrize("error", [-20, 20, 100_000, 10**9])
def test_a_wrong_content_length_is_ignored(read_files, error):
    assert read_files({"box": build_mbox(add_content_length(FIRST, error), SECOND)})[0] == get_identities(FIRST, SECOND)


def test_a_tar_archive_is_refused_by_name():
    file = io.BytesIO()
    with tarfile.open(fileobj=file, mode="w:gz") as archive:
        archive.addfile(tarfile.TarInfo("1.eml"), io.BytesIO())
    with pytest.raises(FilterdError, match="a tar archive: unpack it first"):
        next(read_file("file", io.BytesIO(file.getvalue())))


PREFIXES = [SEPARATOR, b"12\nA:", b"Dovecot-LZ4\x0d\x2a\x9b\xc5\0\1\0\0\0\0\0\2", b"\x01\x01\x01\x01\n", b"\xff\xfe"]
PREFIXES += [build_sdbox(b"x" * 9)[:46], b"X-Gmail-Labels: =?x?b?", SEPARATOR + b"X-Evolution: "]


@given(st.sampled_from(PREFIXES), st.binary(max_size=40))
def test_damaged_files_are_read_or_refused_by_name(prefix, content):
    try:
        assert all(message.name.startswith("file") for message in read_file("file", io.BytesIO(prefix + content)))
    except FilterdError as error:
        assert str(error).startswith("file ")


RECEIVED = "from pc (pc.example [203.0.113.9]) by mx.example.org (Postfix) with {} id 1; 6 Jan 2025 10:00 +0000"


@pytest.mark.parametrize("options", [{}, {"encode": True}, {"received": RECEIVED.format("ESMTPSA")}])
def test_forwarded_spam_teaches_the_attached_messages(read_files, options):
    identities, warnings = read_files({"1": build_forward(FIRST, UNWANTED, **options)}, Role.SPAM)
    assert identities == get_identities(FIRST, UNWANTED)
    assert "forwarded as an attachment" in warnings


def test_an_outside_sender_cannot_have_an_attached_message_learnt(read_files):
    raw = build_forward(FIRST, received=RECEIVED.format("ESMTPS") + "\nReceived: " + RECEIVED.format("ESMTPSA"))
    identities, warnings = read_files({"1": raw}, Role.SPAM)
    assert identities == get_identities(raw)
    assert "from outside the site" in warnings


def test_a_bounce_is_not_unwrapped(read_files):
    raw = build_forward(FIRST, content_type="multipart/report; boundary=b")
    assert read_files({"1": raw}, Role.SPAM)[0] == get_identities(raw)


def test_ham_is_unwrapped_only_when_it_was_sent_to_a_report_address(read_files):
    question, report = build_forward(UNWANTED), build_forward(FIRST, to="Filter <not-spam@example.org>")
    assert read_files({"1": question, "2": report})[0] == get_identities(question, FIRST)
