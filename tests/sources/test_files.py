"""Files, folders, Maildirs, mboxes and standard input."""

import io
import tracemalloc
from compression import bz2, gzip, lzma, zstd
from functools import partial

import pytest
from hypothesis import given
from hypothesis import strategies as st

from filterd.common.errors import FilterdError
from filterd.mail.message import parse_message
from filterd.sources import decompression, mailboxes
from filterd.sources.files import read_messages
from filterd.sources.mbox import split_mbox
from testkit.samples import build_ham, build_message, build_spam

SEPARATOR = b"From sender@example.org Mon Jan  6 10:00:05 2025\n"
MESSAGES = [raw.replace(b"\r\n", b"\n") for raw in (build_ham(1), build_message("Café"), build_spam(1))]
MBOX = b"".join(SEPARATOR + raw + b"\n" for raw in MESSAGES)

ENCODERS = {
    "as it is": lambda data: data,
    "crlf": lambda data: data.replace(b"\n", b"\r\n"),
    "cr": lambda data: data.replace(b"\n", b"\r"),
    "bom": lambda data: b"\xef\xbb\xbf" + data,
    "blank lines": lambda data: b"\n \r\n" + data + b"\n\n",
    "bom and blank line": lambda data: b"\xef\xbb\xbf\r\n" + data,
    "no last line end": bytes.rstrip,
    "utf-16": lambda data: data.decode().replace("\n", "\r\n").encode("utf-16"),
    "gzip": gzip.compress,
    "bzip2 -1": partial(bz2.compress, compresslevel=1),
    "bzip2 -9": bz2.compress,
    "xz": partial(lzma.compress, preset=0),
    "zstd": zstd.compress,
    "zstd in two frames": lambda data: zstd.compress(data[:50]) + zstd.compress(data[50:]),
}


def get_identities(messages):
    return [parse_message(raw).identity for raw in messages]


def read_identities(*paths, on_skip=pytest.fail):
    return get_identities(raw for _, raw in read_messages(paths, on_skip))


def write_files(directory, files):
    for name, content in files.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_bytes(content)


@pytest.mark.parametrize("encoder", ENCODERS)
def test_however_a_file_was_saved_it_reads_the_same(tmp_path, encoder):
    write_files(tmp_path, {"one.eml": ENCODERS[encoder](MESSAGES[1]), "three.mbox": ENCODERS[encoder](MBOX)})
    assert read_identities(tmp_path / "one.eml") == get_identities(MESSAGES[1:2])
    assert read_identities(tmp_path / "three.mbox") == get_identities(MESSAGES)
    assert read_identities(tmp_path) == get_identities([MESSAGES[1], *MESSAGES])


@pytest.mark.parametrize(
    ("content", "names"),
    [(MESSAGES[0], ["-"]), (MBOX, ["-:1", "-:2", "-:3"]), (zstd.compress(MESSAGES[0]), ["-"])],
    ids=["one", "mbox", "zstd"],
)
def test_standard_input(monkeypatch, content, names):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(content)))
    found = dict(read_messages(["-"], pytest.fail))
    assert list(found) == names
    assert get_identities(found.values()) == get_identities(MESSAGES[: len(names)])


def test_of_a_maildir_only_cur_and_new_are_read_and_the_rest_is_named(tmp_path):
    files = {
        "cur/1:2,S": build_ham(1),
        "new/2": build_ham(2),
        "tmp/3": build_ham(3),
        ".Junk/cur/4": build_spam(4),
        "Trash/cur/5": build_spam(5),
    }
    write_files(tmp_path, files | {"dovecot-uidlist": b"3 V1", "courierimapuiddb": b"1"})
    skipped = []
    assert read_identities(tmp_path, on_skip=skipped.append) == get_identities([build_ham(1), build_ham(2)])
    assert skipped == [f"skipped the subfolders of {tmp_path} (name one to have it read): .Junk, Trash"]
    assert read_identities(tmp_path / ".Junk") == get_identities([build_spam(4)])


def test_a_maildirs_file_is_one_message_whatever_it_holds(tmp_path):
    write_files(tmp_path, {"cur/1": MBOX})
    assert len(read_identities(tmp_path)) == len(read_identities(tmp_path / "cur")) == 1


def test_a_folder_is_read_in_order_without_bookkeeping_files(tmp_path):
    write_files(tmp_path, {"b": build_ham(2), "a.eml": build_ham(1), ".DS_Store": b"\0", "Inbox.msf": b"//"})
    assert read_identities(tmp_path) == get_identities([build_ham(1), build_ham(2)])


def test_a_message_that_moves_meanwhile_is_named(tmp_path):
    write_files(tmp_path, {"1": build_ham(1), "2": build_ham(2)})
    skipped = []
    messages = read_messages([tmp_path], skipped.append)
    next(messages)
    (tmp_path / "2").unlink()
    assert list(messages) == []
    assert skipped == [f"{tmp_path / '2'} was moved or deleted before it could be read"]


def test_a_missing_path_is_refused_before_anything_is_read(tmp_path):
    write_files(tmp_path, {"1": build_ham(1)})
    with pytest.raises(FilterdError, match="nowhere does not exist"):
        next(read_messages([tmp_path, tmp_path / "nowhere"], pytest.fail))


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"PK\x03\x04...", "zip archive"),
        (b"\xd0\xcf\x11\xe0...", "Outlook message"),
        (gzip.compress(MBOX)[:-20], "damaged gzip"),
        (gzip.compress(gzip.compress(MBOX)), "compressed with gzip"),
        (bz2.compress(MBOX)[:-20], "damaged bzip2"),
        (lzma.compress(MBOX, preset=0)[:-20], "damaged xz"),
        (zstd.compress(MBOX)[:-20], "damaged Zstandard"),
    ],
    ids=["zip", "msg", "cut gzip", "gzip twice", "cut bzip2", "cut xz", "cut zstd"],
)
def test_what_is_no_mail_is_named(tmp_path, content, cause):
    write_files(tmp_path, {"file": content})
    with pytest.raises(FilterdError, match=cause):
        read_identities(tmp_path / "file")
    skipped = []
    assert read_identities(tmp_path, on_skip=skipped.append) == []
    assert cause in skipped[0]


@pytest.mark.parametrize(
    "separator", [b"From - Mon Jan 06 10:00:05 2025\n", b"From \n", b"From -\n", b"From 1844@xxx\n"]
)
def test_other_programs_separators(tmp_path, separator):
    write_files(tmp_path, {"mbox": MBOX.replace(SEPARATOR, separator)})
    assert read_identities(tmp_path) == get_identities(MESSAGES)


def test_prose_that_starts_with_from_is_no_separator(tmp_path):
    raw = build_message("Hello\n\nFrom 10:30 until noon\nwe are closed.\n\nFrom the desk\nNote: none")
    write_files(tmp_path, {"mbox": SEPARATOR + raw})
    assert read_identities(tmp_path) == get_identities([raw])


def test_a_message_without_headers_keeps_its_blank_first_line(tmp_path):
    write_files(tmp_path, {"1": b"\nJust a body"})
    assert [raw for _, raw in read_messages([tmp_path], pytest.fail)] == [b"\nJust a body"]


@given(st.integers(1, 200))
def test_an_mbox_splits_the_same_wherever_its_chunks_end(size):
    chunks = (MBOX[start : start + size] for start in range(0, len(MBOX), size))
    assert get_identities(split_mbox("mbox", chunks)) == get_identities(MESSAGES)


def test_an_mbox_is_never_in_memory_whole(tmp_path):
    write_files(tmp_path, {"mbox": (SEPARATOR + build_message("words\n" * 5000)) * 1000})
    tracemalloc.start()
    count = sum(1 for _ in read_messages([tmp_path], pytest.fail))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert count == 1000
    assert peak < (tmp_path / "mbox").stat().st_size / 5


def test_spamassassins_report_is_taken_off_stored_mail(tmp_path):
    wrapped = (
        b"Subject: Hello\nX-Spam-Checker-Version: SpamAssassin 4.0.1\n"
        b'Content-Type: multipart/mixed; boundary="----------=_A.B"\n\n'
        b"------------=_A.B\nContent-Type: text/plain\n\nThis looks like spam.\n"
        b"------------=_A.B\nContent-Type: message/rfc822; x-spam-type=original\nContent-Disposition: inline\n\n"
        b"%b\n------------=_A.B--\n" % MESSAGES[2]
    )
    write_files(tmp_path, {"1": wrapped, "2": SEPARATOR + wrapped})
    assert read_identities(tmp_path) == get_identities([MESSAGES[2]] * 2)
    assert "This looks like spam." in parse_message(wrapped).text


@pytest.mark.parametrize("empty", [b"", b"\n", b"\n\n"])
def test_an_empty_message_in_an_mbox_leaves_its_neighbours_as_they_are(tmp_path, empty):
    (tmp_path / "mbox").write_bytes(b"".join(SEPARATOR + raw for raw in (MESSAGES[0], empty, MESSAGES[1])))
    get_identities = [parse_message(raw).identity for _, raw in read_messages([tmp_path / "mbox"], print)]
    assert get_identities == [parse_message(raw).identity for raw in (MESSAGES[0], b"", MESSAGES[1])]


def test_decompression_stops_at_the_expansion_limit(tmp_path, monkeypatch):
    monkeypatch.setattr(decompression, "_RATIO_EXEMPT_BYTES", 1 << 20)
    write_files(tmp_path, {"mbox": zstd.compress((SEPARATOR + build_message("x" * 100_000)) * 100)})
    with pytest.raises(FilterdError, match="expands more than 500 times"):
        read_identities(tmp_path / "mbox")


@pytest.mark.parametrize("prefix", [b"", SEPARATOR])
def test_a_message_over_the_size_limit_is_refused(tmp_path, monkeypatch, prefix):
    monkeypatch.setattr(mailboxes, "MAX_MESSAGE_SIZE", 1 << 20)
    write_files(tmp_path, {"file": gzip.compress(prefix + build_message("x" * 3_000_000), 1)})
    with pytest.raises(FilterdError, match="a message of more than 1 MB"):
        read_identities(tmp_path / "file")
