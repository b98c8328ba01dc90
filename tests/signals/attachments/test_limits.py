"""Attachments that exceed a limit, and failures of the extraction subprocess."""

import os
import signal
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from filterd.mail.message import parse_message
from filterd.signals.attachments import limits, process, reader
from filterd.signals.attachments.extraction import Extraction
from filterd.signals.attachments.results import Finding, Request
from testkit.attachment_files import (
    LOGIN_PAGE,
    build_archive,
    build_message_with_files,
    build_ole_file,
    build_pdf,
    build_rar,
    build_zip,
)

UNREADABLE = "ATTACHMENT_UNREADABLE"
SCRIPT_ZIP = build_zip({"order.js": "//"})
# The real subprocess, with a PDF reader that fails as the file's text says.
FAULTY_WORKER = """
import os
from filterd.signals.attachments import pdf, worker
def read_pdf(content, is_deep):
    if b"crash" in content:
        os.abort()
    if b"allocate" in content:
        bytearray(1 << 30)
    if b"import" in content:
        raise ImportError("the library is not installed")
    while b"loop" in content:
        pass
    return ()
pdf.read_pdf = read_pdf
worker.main()
"""


def read_files(files):
    return reader.read_attachments(parse_message(build_message_with_files(files)))


@pytest.fixture
def extractor(monkeypatch):
    extractor = process.ExtractionProcess()
    monkeypatch.setattr(process, "_shared_process", extractor)
    monkeypatch.setattr(process, "_COMMAND", (sys.executable, "-c", FAULTY_WORKER))
    yield extractor
    extractor.close()


@pytest.mark.parametrize("fault", [b"crash", b"allocate", b"loop"])
def test_a_failure_costs_only_its_attachment_and_is_evidence(extractor, monkeypatch, fault):
    monkeypatch.setattr(limits, "ATTACHMENT_CPU_SECONDS", 0.5)
    faulty_zip = build_zip({"a.pdf": b"%PDF-" + fault, "word/vbaProject.bin": b""})
    evidence = read_files({"faulty.zip": faulty_zip, "a.html": LOGIN_PAGE}).attachment_evidence
    assert evidence[UNREADABLE].startswith("faulty.zip crashed")
    assert {"ATTACHMENT_MACRO", "ATTACHMENT_PASSWORD_FORM"} <= set(evidence)


def test_the_time_limit_of_a_message_ends_the_reading(extractor, monkeypatch):
    monkeypatch.setattr(limits, "MESSAGE_CPU_SECONDS", 0.1)
    message = read_files({f"{index}.pdf": b"%PDF-loop" for index in range(500)} | {"last.zip": SCRIPT_ZIP})
    assert set(message.attachment_evidence) == {UNREADABLE, "RISKY_ATTACHMENT"}


def test_the_subprocess_is_reused_and_replaced_when_killed(extractor):
    read_files({"a.zip": SCRIPT_ZIP})
    child = extractor._child[0]
    read_files({"a.zip": SCRIPT_ZIP})
    assert extractor._child[0] is child
    child.kill()
    child.wait()
    assert list(read_files({"a.zip": SCRIPT_ZIP}).attachment_evidence) == ["RISKY_ATTACHMENT"]


def test_an_idle_subprocess_exits_and_is_replaced(extractor, monkeypatch):
    script = "from filterd.signals.attachments import limits, worker; limits.IDLE_SECONDS = 1; worker.main()"
    monkeypatch.setattr(process, "_COMMAND", (sys.executable, "-c", script))
    for _ in range(2):
        assert list(read_files({"a.zip": SCRIPT_ZIP}).attachment_evidence) == ["RISKY_ATTACHMENT"]
        assert extractor._child[0].wait(60) == 0


def test_a_busy_subprocess_does_not_block_other_messages(extractor, monkeypatch):
    monkeypatch.setattr(process, "_MAX_WAIT_SECONDS", 0.01)
    with process.acquire_process():
        assert list(read_files({"a.zip": SCRIPT_ZIP}).attachment_evidence) == ["RISKY_ATTACHMENT"]
    assert extractor._child is None


def test_faults_of_the_host_are_logged_and_are_no_evidence(extractor, monkeypatch, capfd):
    assert read_files({"a.pdf": b"%PDF-import"}).attachment_evidence == {}
    assert "the library is not installed" in capfd.readouterr().err

    os.kill(extractor._child[0].pid, signal.SIGSTOP)
    with monkeypatch.context() as patch:
        patch.setattr(limits, "MESSAGE_WALL_SECONDS", 0.1)
        assert read_files({"a.zip": SCRIPT_ZIP}).attachment_evidence == {}
    assert "timed out" in capfd.readouterr().err

    monkeypatch.setattr(process, "_COMMAND", (sys.executable, "-c", "exit(1)"))
    assert list(read_files({"a.zip": SCRIPT_ZIP, "b.exe": b""}).attachment_evidence) == ["RISKY_ATTACHMENT"]
    assert "did not start" in capfd.readouterr().err


def extract_predicates(content, **remaining):
    results = Extraction(Request("a", "", "", content, True, 1), **remaining).extract_results()
    return [result.predicate for result in results if isinstance(result, Finding)]


def test_the_expansion_limit_hides_no_member_name():
    content = build_zip({"large.html": bytes(200_000), "order.js": "//"})
    assert extract_predicates(content, remaining_bytes=100_000) == ["is a .js file", "expands to more than 128 MB"]


def test_a_large_member_without_a_reader_is_not_expanded():
    assert extract_predicates(build_zip({"large.csv": bytes(200_000)}), remaining_bytes=100_000) == []


def test_the_member_count_is_limited():
    content = build_zip({f"{index}.txt": "" for index in range(11)})
    assert extract_predicates(content, remaining_members=11) == []
    assert extract_predicates(content, remaining_members=10) == ["has more than 20,000 members"]


def test_the_nesting_depth_is_limited():
    content = SCRIPT_ZIP
    for _ in range(limits.NESTING_DEPTH - 1):
        content = build_zip({"a.zip": content})
    assert set(extract_predicates(content)) == {"is a .js file"}
    assert extract_predicates(build_zip({"a.zip": content})) == ["is nested more than 6 deep"]


def test_text_and_links_are_limited():
    page = b"<html>" + b"".join(b'<a href="https://a.example/%d">%b</a> ' % (i, b"word " * 20) for i in range(150))
    message = read_files({"a.html": page, "b.html": page.replace(b"a.example", b"b.example")})
    assert (len(message.attachment_text), len(message.attachment_links)) == (limits.TEXT_CHARACTERS, limits.LINKS)


SAMPLES = [
    SCRIPT_ZIP,
    build_rar({"a.txt": b"text"}),
    build_archive("7zip", {"a.txt": b"text"}),
    build_ole_file({"_VBA_PROJECT": b""}),
    build_pdf("text"),
    LOGIN_PAGE,
]


@settings(max_examples=60)
@given(st.sampled_from(SAMPLES), st.integers(8, 600), st.integers(0, 20), st.binary(max_size=20))
def test_a_damaged_file_never_affects_the_next_one(sample, offset, length, replacement):
    message = read_files(
        {"a": sample[:offset] + replacement + sample[offset + length :], "b": build_zip({"a.html": "x"})}
    )
    assert "WEB_PAGE_ATTACHED" in message.attachment_evidence
