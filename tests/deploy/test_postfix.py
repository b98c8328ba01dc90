"""Mail through a real Postfix that is set up from deploy/postfix, by content filter and by milter."""

import base64
import json
import re
import shutil
import signal
import subprocess

import dkim
import pytest

from testkit.daemon import Daemon
from testkit.ports import find_free_port
from testkit.postfix import HOSTNAME, Postfix
from testkit.programs import require_program
from testkit.samples import GTUBE, build_ham, build_message, build_spam
from testkit.waiting import wait_until

SIZE_LIMIT = 200_000
POLICY = {"allow": ["friend@example.com"], "recipients": {"lenient@example.org": {"quarantine_at": "never"}}}


@pytest.fixture(scope="module", params=["smtp", "milter"])
def site(request, trained_state, tmp_path_factory):
    folder = tmp_path_factory.mktemp("site")
    state = shutil.copytree(trained_state, folder / "state")
    submission = find_free_port()
    main = f"message_size_limit = {SIZE_LIMIT}\n"
    main += "virtual_alias_maps = inline:{ { team@example.org = team@example.org, ann@example.org } }"
    with (
        Postfix(request.param, main=main, master=f"127.0.0.1:{submission} inet n - n - - smtpd") as postfix,
        Daemon(folder, state=state, policy=POLICY, authserv_id=HOSTNAME, **postfix.get_daemon_options()) as daemon,
    ):
        postfix.submission_port = submission
        yield postfix, daemon
        assert postfix.list_bounces() == []
        assert not re.findall("fatal:|panic:|unused parameter|regexp map|malformed", postfix.read_log())


@pytest.fixture
def postfix(site):
    return site[0]


@pytest.fixture
def daemon(site):
    return site[1]


def convert_to_lf(raw):
    return raw.replace(b"\r\n", b"\n")


def get_confidence(daemon, raw):
    return json.loads(daemon.run("classify", "--json", "-", input=raw.decode()).stdout)["confidence"]


def test_only_the_result_headers_are_added(postfix):
    raw = build_ham(1) + b".\r\n..two dots\r\n" + b"long" * 2000 + b"\r\n\xe9\xff 8-bit\r\n"
    forged = b"X-Spam-Flag: NO\r\nx-spam-flag: NO\r\nX-Spam-Status: No,\r\n\tforged\r\nX-Spam-Flag: NO\r\n"
    assert postfix.send(forged + raw)[0] == 250
    [delivery] = postfix.take_deliveries()
    assert delivery.content == convert_to_lf(raw)
    assert re.fullmatch(r"X-Spam-Score: [0-4]\.\d\nX-Spam-Status: No, score=.* tests=\S+\n", delivery.result)


def test_a_dkim_signature_still_verifies(postfix):
    openssl = require_program("openssl")
    key = subprocess.run([openssl, "genrsa", "-traditional", "1024"], capture_output=True, check=True).stdout
    public = subprocess.run([openssl, "rsa", "-pubout", "-outform", "DER"], input=key, capture_output=True).stdout
    raw = build_ham(2, subject="Folded\n\tand  spaced ") + "Grüße \r\n.dot\r\n".encode() + b"x" * 3000 + b"\r\n"
    signed = dkim.sign(raw, b"s", b"example.org", key, canonicalize=(b"simple", b"simple")) + raw
    postfix.send(signed)
    [delivery] = postfix.take_deliveries()
    assert delivery.result
    assert dkim.verify(delivery.raw, dnsfunc=lambda name, timeout=5: b"v=DKIM1; p=" + base64.b64encode(public))


def test_the_delivered_copy_scores_as_the_original(postfix, daemon):
    raw = b"Received: from a.example (a.example [198.51.100.7])\r\n\tby relay.example; 1 Jan 2025 00:00 +0000\r\n"
    raw += build_spam(3)
    postfix.send(raw, recipients=["lenient@example.org"])
    [delivery] = postfix.take_deliveries()
    assert get_confidence(daemon, delivery.raw) == get_confidence(daemon, raw)
    assert f"confidence={get_confidence(daemon, raw):.2f} " in delivery.result


@pytest.mark.parametrize("client", ["ADDR=198.51.100.7 NAME=mail.example.net", "ADDR=198.51.100.7 NAME=[UNAVAILABLE]"])
def test_the_border_hop_counts_as_it_does_in_the_delivered_copy(postfix, daemon, client):
    postfix.send(build_ham(4), xclient=client)
    [delivery] = postfix.take_deliveries()
    assert b"[198.51.100.7]" in delivery.raw
    assert f"confidence={get_confidence(daemon, delivery.raw):.2f} " in delivery.result


def test_spam_is_held_for_some_and_released_past_the_filter(postfix, daemon):
    raw = build_message(GTUBE)
    assert postfix.send(raw, "", ["user@example.org", "lenient@example.org"])[0] == 250
    [tagged] = postfix.take_deliveries()
    assert (tagged.recipient, "X-Spam-Flag: YES" in tagged.result) == ("lenient@example.org", True)
    [entry] = daemon.list_held_messages()
    assert (entry["sender"], entry["recipients"]) == ("", ["user@example.org"])

    daemon.run("quarantine", "release", entry["id"])
    [released] = postfix.take_deliveries()
    assert (released.sender, released.recipient, released.result) == ("", "user@example.org", "")
    assert released.content.endswith(convert_to_lf(raw))
    assert daemon.list_held_messages() == []


def test_aliases_expand_once(postfix):
    postfix.send(build_ham(5), recipients=["team@example.org"])
    wait_until(lambda: not postfix.list_queue())
    assert len(postfix.take_deliveries(2)) == 2


def test_no_message_near_the_size_limit_bounces(postfix):
    fits, is_too_large, accepted = SIZE_LIMIT // 2, SIZE_LIMIT, 0
    while is_too_large - fits > 1:
        size = (fits + is_too_large) // 2
        if postfix.send(build_ham(6) + b"x" * size + b"\r\n")[0] == 250:
            fits, accepted = size, accepted + 1
        else:
            is_too_large = size
    assert fits > SIZE_LIMIT * 0.95
    assert len(postfix.take_deliveries(accepted)) == accepted
    assert postfix.list_bounces() == []


def test_a_message_at_the_hop_limit_does_not_bounce(postfix):
    assert postfix.send(b"Received: by hop.example\r\n" * 48 + build_ham(7))[0] == 250
    assert postfix.take_deliveries()[0].result


@pytest.mark.parametrize(
    "name",
    ["mx.example.org", "\n\tMX.Example.ORG 1", "(x) mx.example.org", "mx.exa(x)mple.org", '"mx.example.org"'],
)
def test_a_forged_authentication_result_is_removed(postfix, name):
    forged = f"{name}; dkim=pass header.d=example.com"
    raw = build_message(GTUBE, from_="friend@example.com", subject=f"Forged {len(name)}", authentication_results=forged)
    postfix.send(raw, recipients=["lenient@example.org"])
    [delivery] = postfix.take_deliveries()
    assert b"Authentication-Results" not in delivery.raw
    assert "X-Spam-Flag: YES" in delivery.result


def test_other_servers_authentication_results_stay(postfix):
    raw = b"Authentication-Results: spf=pass (sender IP is 192.0.2.1)\r\n"
    raw += b"Authentication-Results: mx.example.org.example.net; none\r\n"
    raw += build_message("Authentication-Results: mx.example.org; none\n\nAttached", content_type="message/rfc822")
    postfix.send(raw)
    assert postfix.take_deliveries()[0].content == convert_to_lf(raw)


def test_submitted_mail_is_not_scanned(postfix):
    if postfix.via == "smtp":
        postfix.send(build_message(GTUBE), port=postfix.submission_port)
    else:
        postfix.send(build_message(GTUBE), xclient="LOGIN=ann")
    postfix.run_command("sendmail", "-f", "ann@example.org", "user@example.org", input=build_message(GTUBE))
    assert [delivery.result for delivery in postfix.take_deliveries(2)] == ["", ""]


def test_only_the_milter_may_reject(postfix, daemon):
    daemon.configure(policy=POLICY | {"reject_at": "certain"})
    daemon.process.send_signal(signal.SIGHUP)
    wait_until(lambda: ("backscatter" if postfix.via == "smtp" else "reloaded the configuration") in daemon.read_log())
    code, text = postfix.send(build_message(GTUBE, subject="Rejected"))
    wait_until(lambda: not postfix.list_queue())
    daemon.reload(policy=POLICY)
    assert (code, "Rejected as spam" in text) == ((250, False) if postfix.via == "smtp" else (550, True))


def test_mail_waits_while_filterd_is_down(postfix, daemon):
    daemon.stop()
    code, _ = postfix.send(build_ham(8))
    if postfix.via == "smtp":
        wait_until(lambda: [entry["queue_name"] for entry in postfix.list_queue()] == ["deferred"])
    daemon.start()
    if postfix.via == "milter":
        assert code == 451
        postfix.send(build_ham(8))
    postfix.flush_queue()
    assert postfix.take_deliveries()[0].content == convert_to_lf(build_ham(8))
