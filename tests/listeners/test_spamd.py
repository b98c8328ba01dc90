"""The spamd protocol, against the real spamc and Exim."""

import re
import subprocess
import zlib

import pytest

from testkit.daemon import build_spamd_request, exchange_bytes, strip_result_headers
from testkit.exim import Exim
from testkit.milter import MilterClient
from testkit.ports import find_free_port
from testkit.programs import require_program
from testkit.samples import GTUBE, build_ham, build_message, build_spam
from testkit.waiting import wait_until

SPAM = build_message(GTUBE)


@pytest.fixture
def spamc(daemon):
    def run(raw, *flags):
        command = [
            require_program("spamc"),
            "-d",
            "127.0.0.1",
            "-p",
            str(daemon.ports["spamd"]),
            "-x",
            "-s",
            "9000000",
            *flags,
        ]
        done = subprocess.run(command, input=raw, capture_output=True, timeout=60)
        return done.returncode, done.stdout

    return run


def test_ping_and_skip(spamc, daemon):
    assert spamc(b"", "-K") == (0, b"SPAMD/1.5 0\n")
    assert exchange_bytes(daemon.ports["spamd"], b"SKIP SPAMC/1.5\r\n\r\n") == b""


def test_check_symbols_and_reports(spamc):
    assert spamc(SPAM, "-c") == (1, b"1000.0/5.0\n")
    assert spamc(build_ham(), "-c")[0] == 0
    assert spamc(SPAM, "-y")[1].startswith(b"GTUBE")
    assert b" * GTUBE" in spamc(SPAM, "-r")[1]
    assert spamc(build_ham(), "-r") == (0, b"")
    assert b"5.0 required" in spamc(build_ham(), "-R")[1]


@pytest.mark.parametrize("flags", [(), ("--headers",)])
@pytest.mark.parametrize(
    "raw", [build_ham(), build_ham().replace(b"\r", b""), build_ham() + b"x\r\n" * 1_000_000], ids=len
)
def test_only_the_result_headers_change(spamc, flags, raw):
    status, output = spamc(b"X-Spam-Flag: forged" + re.search(rb"\r?\n", raw)[0] + raw, *flags)
    assert (status, strip_result_headers(output) == raw) == (0, True)


def test_the_mbox_line_stays_first(spamc):
    assert spamc(b"From a@b Mon Jan  1 00:00:00 2024\nSubject: a\n\nb\n")[1].split(b"\n")[1].startswith(b"X-Spam-Score")


def test_it_takes_no_action(spamc, daemon):
    assert b"X-Spam-Flag: YES" in spamc(SPAM)[1]
    assert daemon.list_held_messages() == []


def test_tell_is_off_until_it_is_turned_on(spamc, daemon):
    assert spamc(build_ham(9), "-L", "spam", "-u", "ann")[0] != 0
    daemon.reload(spamd_tell=True)
    assert b"successfully" in spamc(build_ham(9), "-L", "spam", "-u", "ann")[1]
    assert b"already" in spamc(build_ham(9), "-L", "spam", "-u", "ann")[1]
    wait_until(lambda: spamc(build_ham(9), "-c", "-u", "ann")[0] == 1)
    assert spamc(build_ham(9), "-c", "-u", "bob")[0] == 0
    assert b"successfully" in spamc(build_ham(9), "-L", "forget", "-u", "ann")[1]
    wait_until(lambda: spamc(build_ham(9), "-c", "-u", "ann")[0] == 0)


def test_a_compressed_message(daemon):
    # Debian builds spamc without zlib.
    raw = build_ham() + b"x\r\n" * 100_000
    reply = exchange_bytes(daemon.ports["spamd"], build_spamd_request("PROCESS", zlib.compress(raw), "Compress: zlib"))
    assert strip_result_headers(reply.partition(b"\r\n\r\n")[2]) == raw


def test_without_a_length_the_message_ends_with_the_stream(daemon):
    reply = exchange_bytes(daemon.ports["spamd"], b"CHECK SPAMC/1.2\n\n" + SPAM)
    assert reply == b"SPAMD/1.1 0 EX_OK\r\nSpam: True ; 1000.0 / 5.0\r\n\r\n"


@pytest.mark.parametrize(
    ("request_", "status"),
    [
        (b"GET / HTTP/1.0\r\n\r\n", 76),
        (b"x" * 100_000, 76),
        (b"CHECK SPAMC/1.5\r\nContent-length: -1\r\n\r\n", 76),
        (build_spamd_request("CHECK", build_ham())[:-1], 76),
        (build_spamd_request("CHECK", b"x" * (5 << 20)), 65),
        (build_spamd_request("CHECK", build_ham(), "Compress: zlib"), 65),
        (build_spamd_request("CHECK", zlib.compress(build_ham())[:-9], "Compress: zlib"), 65),
        (build_spamd_request("CHECK", zlib.compress(bytes(20 << 20), 1), "Compress: zlib"), 65),
    ],
    ids=["verb", "endless", "length", "cut short", "size", "not zlib", "half of zlib", "expands"],
)
def test_a_bad_request_gets_a_reason(daemon, request_, status):
    assert re.fullmatch(rb"SPAMD/1.1 %d [ -~]+\r\n" % status, exchange_bytes(daemon.ports["spamd"], request_))


@pytest.mark.parametrize("raw", [build_ham(3), build_spam(3)], ids=["ham", "spam"])
def test_every_listener_gives_the_same_score(daemon, sink, spamc, raw):
    daemon.send(raw, recipients=["lenient@example.org"])
    with MilterClient(daemon.ports["milter"]) as client:
        edits = b"".join(payload for _, payload in client.send(raw, recipients=[b"lenient@example.org"]))
    outputs = (sink.messages[0].raw, edits, spamc(raw.replace(b"\r", b""))[1])
    assert len({re.search(rb"score=.* model=", output)[0] for output in outputs}) == 1


def test_exim_tags_spam_and_drops_forged_headers(daemon):
    with Exim(daemon.ports["spamd"]) as exim:
        code, queued = exim.send(SPAM)
        assert code == 250
        assert queued.startswith("X-Spam-Flag: YES\nX-Spam-Score: 1000.0\nX-Spam-Report: filterd: score 1000.0")
        code, queued = exim.send(b"X-Spam-Flag: YES\r\nX-Spam-Score: 99\r\n" + build_ham())
        assert re.fullmatch(r"X-Spam-Score: [0-4]\.\d", "".join(re.findall(r"X-Spam-[SF].*\S", queued)))


def test_exim_defers_while_filterd_is_down():
    with Exim(find_free_port()) as exim:
        assert exim.send(build_ham()) == (451, None)
