"""The sender checks through a real Postfix and a real DNS server, by content filter and by milter."""

import json
import re
import shutil

import pytest

from testkit.daemon import Daemon
from testkit.dkim_signer import DkimSigner
from testkit.dns_server import BLOCKLIST_RECORDS, DnsServer
from testkit.ports import find_free_port
from testkit.postfix import DEPLOY_DIRECTORY, HOSTNAME, Postfix
from testkit.samples import GTUBE, build_message
from testkit.waiting import wait_until

AUTHORIZED, STRANGER, RELAY, POLICY_CLIENT = (f"203.0.113.{host}" for host in (1, 2, 25, 4))
LISTED = "198.51.100.3"
SITE = {"domains": ["example.org"], "protected_names": ["Margaret Hale"], "trusted_relays": [RELAY]}
SPF_RESULT = f"Authentication-Results: {HOSTNAME}; spf=pass smtp.mailfrom=example.com"


@pytest.fixture(scope="module")
def signer(tmp_path_factory):
    return DkimSigner(tmp_path_factory.mktemp("dkim"))


@pytest.fixture(scope="module")
def dns_server(tmp_path_factory, signer):
    texts = {"_dmarc.example.com": "v=DMARC1; p=reject", "s._domainkey.example.com": signer.key_record}
    texts |= dict.fromkeys(("example.com", "supplier.example"), f"v=spf1 ip4:{AUTHORIZED} -all")
    addresses = BLOCKLIST_RECORDS | {"3.100.51.198.bl.example": "127.0.0.2", "bad.example.dbl.example": "127.0.1.2"}
    with DnsServer(tmp_path_factory.mktemp("dns"), texts, addresses) as server:
        yield server


@pytest.fixture(scope="module", params=["smtp", "milter"])
def postfix(request, tmp_path_factory, dns_server):
    submission_port, outbound_port = find_free_port(), find_free_port()
    # XCLIENT stands in for TLS and SASL.
    submission = re.sub(r".*(tls|sasl).*\n", "", (DEPLOY_DIRECTORY / "outbound.cf").read_text())
    submission = submission.replace("submission inet", f"127.0.0.1:{submission_port} inet")
    main = f"smtpd_client_restrictions = check_client_access inline:{{ {{ {POLICY_CLIENT} = PREPEND {SPF_RESULT} }} }}"
    main += "\nvirtual_mailbox_domains = example.org supplier.example other.example"
    with Postfix(request.param, main=main, master=submission.replace("10028", str(outbound_port))) as postfix:
        options = postfix.get_daemon_options()
        options["listeners"]["smtp_outbound"] = outbound_port
        dns = {"enabled": True, "nameservers": [dns_server.nameserver], "timeout_seconds": 10}
        dns |= {"ip_blocklists": ["bl.example", "expired.example"], "domain_blocklists": ["dbl.example"]}
        settings = {"site": SITE, "dns": dns, "authserv_id": HOSTNAME, "policy": {"allow": ["billing@example.com"]}}
        with Daemon(tmp_path_factory.mktemp("senders"), **settings, **options) as postfix.daemon:
            postfix.submission_port = submission_port if request.param == "smtp" else None
            yield postfix


def deliver(postfix, raw, client=STRANGER, sender="bounce@example.net"):
    """Return the delivered copy's tests, with TAGGED if it is flagged, and its bytes."""
    assert postfix.send(raw, sender, xclient=f"ADDR={client} NAME=[UNAVAILABLE]")[0] == 250
    [delivery] = postfix.take_deliveries()
    tests = set(re.search(r"tests=(\S+)", delivery.result)[1].split(","))
    return tests | ({"TAGGED"} if "X-Spam-Flag: YES" in delivery.result else set()), delivery.raw


def submit(postfix, raw, recipient, sender="ann@example.org"):
    connection = {"port": postfix.submission_port, "xclient": "ADDR=198.51.100.9 LOGIN=ann"}
    assert postfix.send(raw, sender, [recipient], **connection)[0] == 250
    [delivery] = postfix.take_deliveries()
    assert delivery.raw.endswith(raw.replace(b"\r\n", b"\n"))
    assert b"X-Spam" not in delivery.raw


def test_allow_list_matches_only_a_verified_sender(postfix, signer):
    raw = build_message("Grüße \n.dot", from_="billing@example.com", subject="Folded\n\t subject")
    tests, delivered = deliver(postfix, signer.sign_message(raw, "example.com", "simple/simple"))
    assert "ALLOWED" in tests
    assert f"\nAuthentication-Results: {HOSTNAME}; spf=none smtp.mailfrom=example.net; dkim=pass ".encode() in delivered
    assert "ALLOWED" in deliver(postfix, raw, AUTHORIZED, "a@example.com")[0]
    tests, _ = deliver(postfix, raw, STRANGER, "a@example.com")
    assert tests >= {"SPF_FAILED", "DMARC_FAILED", "DMARC_POLICY_FAILED", "TAGGED"}


def test_client_behind_a_trusted_relay_is_checked(postfix):
    raw = f"Received: from a (unknown [{AUTHORIZED}])\r\n\tby mx2.example.org\r\n".encode()
    raw += build_message(from_="billing@example.com")
    assert "ALLOWED" in deliver(postfix, raw, RELAY, "a@example.com")[0]
    assert "DMARC_POLICY_FAILED" in deliver(postfix, raw, STRANGER, "a@example.com")[0]


def test_spf_result_is_trusted_only_from_a_policy_service(postfix):
    raw = build_message(from_="billing@example.com")
    # The milter protocol hides the Received field that separates the policy service's fields from the sender's.
    assert ("ALLOWED" in deliver(postfix, raw, POLICY_CLIENT)[0]) == (postfix.via == "smtp")
    for field in (SPF_RESULT, SPF_RESULT.replace("Authentication", "X-SPF")):
        assert "ALLOWED" not in deliver(postfix, f"{field}\r\nReceived: by a.example\r\n".encode() + raw)[0]


def test_blocklists_add_tests_and_a_broken_list_is_reported(postfix):
    raw = build_message("https://www.bad.example/", from_="a@other.example")
    assert deliver(postfix, raw, LISTED)[0] >= {"IP_BLOCKLISTED", "DOMAIN_BLOCKLISTED"}
    assert "blocklist expired.example is switched off: its test point" in postfix.daemon.read_log()
    metrics = postfix.daemon.scrape_metrics()
    assert [metrics[f'filterd_blocklist_up{{zone="{zone}.example"}}'] for zone in ("bl", "expired")] == [1, 0]


@pytest.mark.parametrize(
    ("headers", "expected"),
    [
        ({"from_": "Margaret Hale <office@other.example>"}, "PROTECTED_NAME"),
        ({"from_": "accounts@examp1e.example"}, "LOOKALIKE_DOMAIN"),
        ({"from_": "ann@example.org", "reply_to": "ann@other.example"}, "OWN_DOMAIN_SPOOFED"),
    ],
)
def test_impersonation_is_tagged(postfix, headers, expected):
    assert deliver(postfix, build_message(**headers))[0] >= {expected, "TAGGED"}


def test_reply_to_outbound_mail_is_delivered(postfix):
    reply = build_message("https://bad.example/", from_="sales@supplier.example", in_reply_to="<rfq@example.org>")
    assert deliver(postfix, reply, LISTED)[0] >= {"TAGGED"}
    submit(postfix, build_message(from_="ann@example.org", message_id="<rfq@example.org>"), "sales@supplier.example")
    tests, _ = deliver(postfix, reply, LISTED)
    assert tests & {"REPLY_TO_OUTBOUND", "KNOWN_CORRESPONDENT", "TAGGED"} == {"REPLY_TO_OUTBOUND"}
    assert "KNOWN_CORRESPONDENT" in deliver(postfix, reply, AUTHORIZED, "sales@supplier.example")[0]
    assert "REPLY_TO_OUTBOUND" not in deliver(postfix, reply, STRANGER, "sales@supplier.example")[0]

    def classify_reply():
        return json.loads(postfix.daemon.run("classify", "--json", "-", input=reply.decode()).stdout)["tests"]

    wait_until(lambda: "REPLY_TO_OUTBOUND" in classify_reply())


def test_outbound_spam_is_relayed_and_creates_no_trust(postfix):
    submit(postfix, build_message(GTUBE, from_="ann@example.org", message_id="<spam@example.org>"), "a@other.example")
    reply = build_message(from_="a@other.example", in_reply_to="<spam@example.org>")
    assert "REPLY_TO_OUTBOUND" not in deliver(postfix, reply)[0]
    assert postfix.daemon.scrape_metrics()["filterd_outbound_spam_total"] == 1
    assert re.search(r"outbound spam: .*from=<ann@example.org> .*queue_id=\w+", postfix.daemon.read_log())


def test_doctor_fails_when_the_allow_list_can_never_match(postfix, tmp_path):
    def run_doctor(config_directory):
        return daemon.run("doctor", "--postfix", config_directory, check=False).stdout

    options = {"listeners": {postfix.via: postfix.filter_port}, "authserv_id": HOSTNAME}
    daemon = Daemon(tmp_path, policy={"allow": ["example.com"]}, **options)
    daemon.configure(smtp_outbound=f"127.0.0.1:{find_free_port()}")
    output = run_doctor(postfix.config)
    assert "PROBLEM  the allow list can never match" in output
    assert "Postfix sends no mail to smtp_outbound" in output
    config_directory = shutil.copytree(postfix.config, tmp_path / "etc")
    with (config_directory / "main.cf").open("a") as main:
        main.write(f"smtpd_milters = inet:127.0.0.1:{find_free_port()}, inet:127.0.0.1:{postfix.filter_port}\n")
    assert "can never match" not in run_doctor(config_directory)


def test_reputation_follows_the_daemons_verdicts_and_needs_no_dns(postfix, dns_server):
    def deliver_from(client, body):
        return deliver(postfix, build_message(body, from_="a@other.example"), client)[0]

    dns, policy = postfix.daemon.settings["dns"], postfix.daemon.settings["policy"]
    for index in range(10):
        assert "TAGGED" in deliver_from(LISTED, f"https://bad.example/{index}")
    postfix.daemon.reload(dns=dns | {"enabled": False}, policy={"tag_only": True})
    query_count = dns_server.count_queries()
    wait_until(lambda: "SENDER_REPUTATION_BAD" in deliver_from(LISTED, GTUBE))
    assert "SENDER_REPUTATION_BAD" not in deliver_from("192.0.2.1", "https://new.example/")
    assert dns_server.count_queries() == query_count
    postfix.daemon.reload(dns=dns, policy=policy)
