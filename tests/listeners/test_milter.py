"""The milter, against miltertest and a client of our own. test_postfix.py has it against Postfix."""

import socket
import stat
import struct
import subprocess

import pytest

from testkit.daemon import Daemon, exchange_bytes
from testkit.milter import MilterClient, encode_fields, encode_message_events, encode_negotiation, encode_payload
from testkit.programs import require_program
from testkit.samples import GTUBE, build_ham, build_message

# Each event is sent unless the milter has declined it, as a mail server does.
SCRIPT = """
local conn = mt.connect(socket, 40, 0.25)
assert(conn, "cannot connect")
assert(mt.negotiate(conn, 6, flags and tonumber(flags), nil) == nil)
assert(mt.conninfo(conn, "mail.example.net", "198.51.100.7") == nil)
assert(mt.helo(conn, "mail.example.net") == nil)

local function send(recipients, body)
  assert(mt.mailfrom(conn, "<sender@example.com>") == nil)
  for _, recipient in ipairs(recipients) do assert(mt.rcptto(conn, recipient) == nil) end
  assert(mt.header(conn, "From", "sender@example.com") == nil)
  assert(mt.header(conn, "X-Spam-Level", "forged") == nil)
  if not mt.test_option(conn, SMFIP_NOEOH) then assert(mt.eoh(conn) == nil) end
  assert(mt.bodystring(conn, body .. "\\r\\n") == nil)
end

send({"<user@example.org>"}, gtube)
assert(mt.abort(conn) == nil)

send({"<user@example.org>"}, "The agenda and the minutes of the meeting")
assert(mt.eom(conn) == nil)
assert(mt.getreply(conn) == SMFIR_CONTINUE, "good mail goes on")
assert(mt.eom_check(conn, MT_HDRINSERT, "X-Spam-Status"), "it is stamped")
assert(mt.eom_check(conn, MT_HDRDELETE, "x-spam-level"), "the forgery goes")
assert(not mt.eom_check(conn, MT_HDRINSERT, "X-Spam-Flag"), "the aborted message left nothing behind")

send({"<postmaster@example.org>"}, gtube)
assert(mt.eom(conn) == nil)
assert(mt.eom_check(conn, MT_HDRINSERT, "X-Spam-Flag"), "spam is tagged")
mt.disconnect(conn)
"""


def run_miltertest(tmp_path, address, *definitions):
    script = tmp_path / "test.lua"
    script.write_text(f"local ok, why = pcall(function() {SCRIPT} end)\nprint(ok and 'passed' or why)")
    flags = [f"-D{definition}" for definition in (f"socket={address}", f"gtube={GTUBE}", *definitions)]
    done = subprocess.run(
        [require_program("miltertest"), *flags, "-s", script], capture_output=True, text=True, timeout=60
    )
    return (done.stdout + done.stderr).strip()


@pytest.fixture
def client(daemon):
    with MilterClient(daemon.ports["milter"]) as client:
        yield client


def test_miltertest(daemon, tmp_path):
    assert run_miltertest(tmp_path, f"inet:{daemon.ports['milter']}@127.0.0.1") == "passed"


def test_miltertest_on_a_unix_socket(tmp_path_factory, state):
    directory = tmp_path_factory.mktemp("u")
    with Daemon(directory, (), state=state, milter=f"unix:{directory}/m"):
        assert stat.S_IMODE((directory / "m").stat().st_mode) == 0o660
        assert run_miltertest(directory, f"unix:{directory}/m") == "passed"
    assert not (directory / "m").exists()


def test_an_old_mail_server_gets_a_reply_to_each_event(daemon):
    replies = exchange_bytes(
        daemon.ports["milter"],
        encode_negotiation(0x3F, 0x7F, version=2) + encode_message_events(b"To:a\r\nCc:b\r\n\r\nHi\r\n"),
    )
    assert replies.startswith(encode_negotiation(0x19, 0x40, version=2) + encode_payload(b"c") * 5 + b"\0\0\0")
    assert b"X-Spam-Score\0" in replies
    assert b"X-Spam-Score\0 " not in replies


def test_forged_headers_are_removed_highest_first_and_ours_go_on_top(client):
    replies = client.send(b"X-Spam-Flag: NO\r\nx-SPAM-flag: NO\r\nX-Spam-Other: 1\r\nX-Spammy: stays\r\n" + build_ham())
    edits = [(command, struct.unpack("!I", rest[:4])[0], rest[4:].split(b"\0")[0]) for command, rest in replies[:-1]]
    assert edits == [
        (b"m", 2, b"x-spam-flag"),
        (b"m", 1, b"x-spam-flag"),
        (b"m", 1, b"x-spam-other"),
        (b"i", 0, b"X-Spam-Status"),
        (b"i", 0, b"X-Spam-Score"),
    ]


def test_held_mail_is_discarded_or_loses_its_held_recipients(client, daemon):
    assert client.send(build_message(GTUBE), recipients=[b"all@example.org"]) == [(b"d", b"")]
    replies = client.send(build_message(GTUBE), recipients=[b"some@example.org", b"lenient@example.org"])
    assert (replies[0], replies[-1]) == ((b"-", b"<some@example.org>\0"), (b"c", b""))
    assert [entry["recipients"] for entry in daemon.list_held_messages()] == [["some@example.org"], ["all@example.org"]]


@pytest.mark.parametrize(
    ("padding", "recipients"), [(5 << 20, 1), (0, 6)], ids=["above the size limit", "above the recipient limit"]
)
def test_what_cannot_be_kept_whole_is_tagged(client, padding, recipients):
    addresses = [b"user%d@example.org" % number for number in range(recipients)]
    replies = client.send(build_message(GTUBE) + b"x" * padding, recipients=addresses)
    assert (b"i", b"\0\0\0\0X-Spam-Flag\0 YES\0") in replies
    assert {command for command, _ in replies} == {b"i", b"c"}


def test_the_rest_of_an_oversize_body_is_skipped_where_it_would_be_answered(daemon):
    replies = exchange_bytes(
        daemon.ports["milter"], encode_negotiation(flags=0x400) + encode_message_events(build_ham() + b"x" * (5 << 20))
    )
    assert encode_payload(b"s") in replies


def test_a_login_counts_for_its_own_message_only(client):
    assert client.exchange(
        encode_fields(b"D", b"M{auth_authen}", b"ann") + encode_message_events(build_message(GTUBE))
    ) == [(b"c", b"")]
    assert len(client.send(build_ham(auth_authen="ann"))) == 3


def test_messages_sent_without_waiting_are_answered_in_order(client):
    client.socket.sendall(
        encode_message_events(build_message(GTUBE), recipients=[b"abuse@example.org"])
        + encode_message_events(build_ham())
    )
    assert [len(client.exchange(b"")) for _ in range(2)] == [4, 3]


def test_a_flood_of_forged_headers_is_refused(client):
    assert client.send(b"X-Spam-A: 1\r\n" * 1001 + build_ham()) == [
        (b"y", b"552 5.3.4 More than 1000 X-Spam headers\0")
    ]


@pytest.mark.parametrize(
    "stream", [b"EHLO client.example\r\n", b"\0\0\0\0x", encode_payload(b"?"), encode_payload(b"E")]
)
def test_a_broken_client_is_cut_off_at_once(daemon, stream):
    with socket.create_connection(("127.0.0.1", daemon.ports["milter"]), 60) as client:
        client.sendall(stream)
        assert client.recv(1) == b""
    assert "via=milter reason=protocol" in daemon.read_log()
