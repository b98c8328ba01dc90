"""SPF, DKIM, DMARC and blocklists against a real DNS server."""

import asyncio

import dkim
import pytest
from hypothesis import given
from hypothesis import strategies as st

from filterd.common.envelope import Envelope, Recipient, encode_client
from filterd.common.reloadable import Reloadable
from filterd.common.signals import Signals
from filterd.config.settings import Settings
from filterd.config.site import DnsSettings, NameServer, SiteSettings
from filterd.doctor.dns import check_dns
from filterd.mail.message import parse_message
from filterd.signals.dns.dkim import _BodyHashes
from filterd.signals.dns.provider import DnsProvider
from filterd.signals.sender import SenderChecks
from testkit.dkim_signer import DkimSigner
from testkit.dns_server import BLOCKLIST_RECORDS, DelayingProxy, DnsServer
from testkit.samples import build_message

AUTHORIZED, STRANGER, RELAY = "198.51.100.7", "203.0.113.5", "203.0.113.25"
ED25519_KEY = b"nWGxne/9WmC6hEr0kuwsxERJxWl7MmkZcDusAxyuf2A="  # RFC 8463, appendix A
TEXTS = {
    "example.com": "v=spf1 include:_spf.example.com -all",
    "_spf.example.com": f"v=spf1 ip4:{AUTHORIZED} ip6:2001:db8::/48 -all",
    "_dmarc.example.com": "v=DMARC1; p=reject; sp=none",
    "bounce.example.com": "v=spf1 redirect=example.com",
    "ed._domainkey.example.com": "v=DKIM1; k=ed25519; p=11qYAYKxCrfVS/7TyWQHOg7hcvPapiMlrwIaaPcHURo=",
    "mx.example": "v=spf1 mx ~all",
    "macro.example": "v=spf1 exists:%{ir}.%{l}.macro.example -all exp=unresponsive.example",
    "loop.example": "v=spf1 include:loop2.example -all",
    "long.example": f"v=spf1 a:{'a.' * 200}example +all",
    "loop2.example": "v=spf1 include:loop.example -all",
    "strict.example": f"v=spf1 ip4:{AUTHORIZED} -all",
    "a.strict.example": f"v=spf1 ip4:{AUTHORIZED} -all",
    "_dmarc.strict.example": "v=DMARC1; p=quarantine; aspf=s",
    "_dmarc.testing.example": "v=DMARC1; p=quarantine; pct=0",
    "slow.example": "v=spf1 include:unresponsive.example -all",
    "_dmarc.slow.example": "v=DMARC1; p=reject",
    "lists.example": f"v=spf1 ip4:{STRANGER} -all",
}
ADDRESSES = BLOCKLIST_RECORDS | {
    "mail.mx.example": AUTHORIZED,
    "7.100.51.198.ann.macro.example": "127.0.0.2",
    "5.113.0.203.bl.example": "127.0.0.4",
    "6.113.0.203.bl.example": "127.255.255.254",
    "7.113.0.203.bl.example": "127.0.0.1",
    "8.113.0.203.bl.example": "192.0.2.1",
    "1." + "0." * 23 + "8.b.d.0.1.0.0.2.bl.example": "127.0.0.2",
    "xn--bcher-kva.example.dbl.example": "127.0.1.2",
    "bad.example.net.dbl.example": "127.0.1.2",
    "5.113.0.203.expired.example": "127.0.0.2",
}


@pytest.fixture(scope="module")
def signer(tmp_path_factory):
    return DkimSigner(tmp_path_factory.mktemp("dkim"))


@pytest.fixture(scope="module")
def server(tmp_path_factory, signer):
    keys = {
        f"s._domainkey.{domain}": signer.key_record for domain in ("example.com", "news.example.com", "example.net")
    }
    options = ["mx-host=mx.example,mail.mx.example", "address=/wildcard.example/127.0.0.2"]
    with DnsServer(tmp_path_factory.mktemp("dns"), TEXTS | keys, ADDRESSES, options) as server:
        yield server


@pytest.fixture(scope="module")
def proxy(server):
    with DelayingProxy(server) as proxy:
        yield proxy


class Checker:
    def __init__(self, server, site=None, authserv_id=None, **dns_options):
        dns = DnsSettings(enabled=True, nameservers=(NameServer(server.nameserver),), **dns_options)
        self.settings = Settings(dns=dns, site=site or SiteSettings(), hostname="mx", authserv_id=authserv_id)
        self._provider = DnsProvider(Reloadable(self.settings))

    async def collect_signals(self, raw, client=STRANGER, sender="bounce@example.net", helo="helo.example"):
        attributes = encode_client(client.encode(), helo.encode()) if client else ()
        envelope = Envelope(sender.encode(), (Recipient(b"ann@example.org"),), client=attributes) if client else None
        message, signals = parse_message(raw, self.settings.trust), Signals()
        signals.merge_signals(await self._provider.collect_signals(message, envelope, 30))
        SenderChecks(Reloadable(self.settings), lambda keys: [0] * len(keys)).add_signals(message, envelope, signals)
        return signals

    def check(self, *arguments, **options):
        return asyncio.run(self.collect_signals(*arguments, **options))


def build_hop(address):
    return f"Received: from helo.example (unknown [{address}])\r\n\tby mx.example.org\r\n".encode()


BILLING = build_message("Grüße \n\n.dot\tand  spaces\n", from_="billing@example.com", subject="Folded\n\t subject")


@pytest.mark.parametrize(
    ("sender", "client", "expected"),
    [
        ("a@example.com", AUTHORIZED, "pass"),
        ("a@example.com", "IPv6:2001:db8::5", "pass"),
        ("a@example.com", STRANGER, "fail"),
        ("a@bounce.example.com", AUTHORIZED, "pass"),
        ("a@mx.example", AUTHORIZED, "pass"),
        ("a@mx.example", STRANGER, "softfail"),
        ("ann@macro.example", AUTHORIZED, "pass"),
        ("bob@macro.example", AUTHORIZED, "fail"),
        ('"a@example.com"@example.net', AUTHORIZED, "none"),
        ("a@long.example", AUTHORIZED, "permerror"),
        ("a@loop.example", AUTHORIZED, "permerror"),
        ("a@" + "x" * 70 + ".example", AUTHORIZED, "none"),
        ("", AUTHORIZED, "pass"),
    ],
)
def test_spf_result(server, sender, client, expected):
    signals = Checker(server).check(build_message(), client, sender, helo="example.com")
    assert f"; spf={expected}" in signals.authentication_results
    assert ("SPF_FAILED" in signals.indicators) == expected.endswith("fail")


@pytest.mark.parametrize("method", [("relaxed/relaxed", "rsa-sha256"), ("simple/simple", "rsa-sha1")])
def test_signature_from_another_implementation_verifies(server, signer, method):
    checker, signed = Checker(server), signer.sign_message(BILLING, "example.com", *method)
    signals = checker.check(signed)
    assert signals.authentication_results == (
        "mx; spf=none smtp.mailfrom=example.net; dkim=pass header.d=example.com; "
        "dmarc=pass (p=reject) header.from=example.com"
    )
    assert set(signals.indicators) == {"FROM_AUTHENTICATED"}
    assert "FROM_AUTHENTICATED" in checker.check(signed.replace(b"\r\n", b"\n")).indicators
    for changed in (signed + b"more\r\n", signed.replace(b"Folded", b"Other")):
        assert set(checker.check(changed).indicators) == {"DKIM_FAILED", "DMARC_FAILED", "DMARC_POLICY_FAILED"}
    assert "FROM_AUTHENTICATED" not in checker.check(b"Subject: Unsigned\r\n" + signed).indicators


@pytest.mark.parametrize(("domain", "expected"), [("news.example.com", True), ("example.net", False)])
def test_dmarc_needs_an_aligned_signature(server, signer, domain, expected):
    signals = Checker(server).check(signer.sign_message(BILLING, domain))
    assert "dkim=pass" in signals.authentication_results
    assert ("FROM_AUTHENTICATED" in signals.indicators) == expected != ("DMARC_POLICY_FAILED" in signals.indicators)


def test_aligned_signature_is_found_among_many(server, signer):
    other = signer.sign_message(BILLING, "example.net").removesuffix(BILLING)
    assert (
        "FROM_AUTHENTICATED"
        in Checker(server).check(other * 10 + signer.sign_message(BILLING, "example.com")).indicators
    )


@pytest.mark.parametrize(
    ("selector", "options", "suffix", "expected"),
    [
        (b"s", {"canonicalize": (b"relaxed", b"relaxed")}, b" \r\n\r\n", "pass"),
        (b"s", {"canonicalize": (b"simple", b"simple")}, b"\r\n", "pass"),
        (b"ed", {"signature_algorithm": b"ed25519-sha256"}, b"", "pass"),
        (b"s", {"length": True}, b"Appended\r\n", "policy"),
        (b"missing", {}, b"", "permerror"),
    ],
)
def test_dkim_result(server, signer, selector, options, suffix, expected):
    key = ED25519_KEY if selector == b"ed" else signer.private_key
    signed = dkim.sign(BILLING, selector, b"example.com", key, **options) + BILLING + suffix
    assert f"dkim={expected} " in Checker(server).check(signed).authentication_results


@given(st.lists(st.sampled_from([b"\r\n", b" ", b"\t", b"a", b"\r"])), st.booleans())
def test_body_canonicalization_agrees_with_dkimpy(pieces, is_relaxed):
    body = b"".join(pieces) + b"\r\n"
    algorithm = dkim.canonicalization.Relaxed if is_relaxed else dkim.canonicalization.Simple
    assert _BodyHashes(body)[is_relaxed, "sha256"][0] == len(algorithm.canonicalize_body(body))


def test_malformed_signature_is_an_error_result(server, signer):
    checker, signed = Checker(server), signer.sign_message(BILLING, "example.com")
    edits = [(b"v=1", b"v=1; v"), (b"bh=", b"bh=A"), (b"s=s", b"s=\xff..\0"), (b"d=example.com", b"d=;i=")]
    edits += [(b"c=", b"l=; c="), (b"c=", b"c=x/"), (b"h=", b"h=" + b" " * 5000), (b"From:", b"From :")]
    for old, new in edits:
        signals = checker.check(signed.replace(old, new, 1))
        assert "dkim=pass" not in signals.authentication_results
        assert "DMARC_POLICY_FAILED" in signals.indicators


@pytest.mark.parametrize(
    ("author", "sender", "client", "expected"),
    [
        ("a@example.com", "a@bounce.example.com", AUTHORIZED, {"FROM_AUTHENTICATED"}),
        ("a@example.com", "a@example.com", STRANGER, {"SPF_FAILED", "DMARC_FAILED", "DMARC_POLICY_FAILED"}),
        ("a@example.com", "a@mx.example", AUTHORIZED, {"DMARC_FAILED", "DMARC_POLICY_FAILED"}),
        ("a@sub.example.com", "a@example.net", STRANGER, {"DMARC_FAILED"}),
        ("a@strict.example", "a@a.strict.example", AUTHORIZED, {"DMARC_FAILED", "DMARC_POLICY_FAILED"}),
        ("a@testing.example", "a@example.net", STRANGER, {"DMARC_FAILED"}),
        ("a@mx.example", "a@mx.example", AUTHORIZED, {"FROM_AUTHENTICATED"}),
        ("a@example.com", "a@example.com", "10.0.0.5", set()),
    ],
)
def test_dmarc_outcome(server, author, sender, client, expected):
    assert set(Checker(server).check(build_message(from_=author), client, sender).indicators) == expected


@pytest.mark.parametrize(
    ("client", "hops", "expected"),
    [
        (RELAY, [RELAY, AUTHORIZED], "FROM_AUTHENTICATED"),
        (None, [RELAY, AUTHORIZED], "FROM_AUTHENTICATED"),
        (RELAY, [RELAY, STRANGER, AUTHORIZED], "DMARC_POLICY_FAILED"),
        (STRANGER, [STRANGER, RELAY, AUTHORIZED], "DMARC_POLICY_FAILED"),
        (RELAY, [RELAY], None),
        ("172.17.0.1", ["172.17.0.1", AUTHORIZED], None),
    ],
)
def test_client_is_the_first_hop_outside_the_trusted_relays(server, client, hops, expected):
    checker = Checker(server, SiteSettings(trusted_relays=("203.0.113.24/29",)))
    indicators = checker.check(b"".join(map(build_hop, hops)) + BILLING, client, "a@example.com").indicators
    assert indicators.keys() & {"FROM_AUTHENTICATED", "DMARC_POLICY_FAILED"} == {expected} - {None}


def test_stored_mail_is_checked_against_its_return_path(server):
    raw = b"Return-Path: <a@mx.example>\r\n" + build_hop(AUTHORIZED) + BILLING
    assert "spf=pass smtp.mailfrom=mx.example; dmarc=fail" in Checker(server).check(raw, None).authentication_results


def test_trusted_forwarder_excuses_a_dmarc_failure(server):
    checker = Checker(server, SiteSettings(trusted_forwarders=("lists.example",)))
    assert "DMARC_POLICY_FAILED" not in checker.check(BILLING, STRANGER, "a@lists.example").indicators
    assert "DMARC_POLICY_FAILED" in checker.check(BILLING, AUTHORIZED, "a@lists.example").indicators


def test_trusted_results_replace_lookups(server):
    checker, query_count = Checker(server, authserv_id="mx.example.org"), server.count_queries()
    field = b"Authentication-Results: mx.example.org/4A; dmarc=fail (p=reject dis=none) header.from=example.com\r\n"
    signals = checker.check(field + BILLING)
    assert (set(signals.indicators), signals.authentication_results) == ({"DMARC_FAILED", "DMARC_POLICY_FAILED"}, "")
    assert server.count_queries() == query_count
    signals = checker.check(b"Authentication-Results: mx.example.org; dkim=pass header.d=a.example.com\r\n" + BILLING)
    assert "dmarc=pass" in signals.authentication_results
    assert "dkim" not in signals.authentication_results


@pytest.mark.parametrize(
    ("client", "expected"),
    [(STRANGER, True), ("IPv6:2001:db8::1", True), *((f"203.0.113.{host}", False) for host in (6, 7, 8, 9))],
)
def test_error_codes_are_not_listings(server, client, expected):
    signals = Checker(server, ip_blocklists=("bl.example",)).check(build_message(), client)
    assert ("IP_BLOCKLISTED" in signals.indicators) == expected


def test_listed_host_does_not_affect_its_parent(server):
    checker = Checker(server, domain_blocklists=("dbl.example",))
    assert "DOMAIN_BLOCKLISTED" in checker.check(build_message("https://bad.example.net/")).indicators
    assert "DOMAIN_BLOCKLISTED" not in checker.check(build_message("https://good.example.net/")).indicators


def test_link_domains_are_checked_within_a_bound(server):
    links = [f"https://site{index}.example/" for index in range(60)] + ["https://www.bücher.example/"]
    query_count = server.count_queries("dbl.example")
    raw = build_message("\n".join(f'<a href="{link}">link</a>' for link in links), "text/html; charset=utf-8")
    signals = Checker(server, domain_blocklists=("dbl.example",)).check(raw)
    assert signals.evidence["DOMAIN_BLOCKLISTED"] == "xn--bcher-kva.example is listed by dbl.example"
    assert server.count_queries("dbl.example") - query_count <= 22


@pytest.mark.parametrize("zone", ["expired.example", "wildcard.example"])
def test_list_that_fails_its_test_points_is_not_used(server, zone):
    checker = Checker(server, ip_blocklists=(zone, "bl.example"))
    assert checker.check(build_message()).evidence["IP_BLOCKLISTED"].endswith(" bl.example")
    assert [finding.level for finding in check_dns(checker.settings)] == ["ok", "PROBLEM", "ok"]


def test_concurrent_and_repeated_lookups_share_one_query(server):
    async def check_messages():
        for _ in range(2):
            await asyncio.gather(*[checker.collect_signals(BILLING, AUTHORIZED, "a@example.com") for _ in range(10)])

    checker, query_count = Checker(server), server.count_queries()
    asyncio.run(check_messages())
    assert server.count_queries() - query_count == 3


def test_timeout_is_unknown_and_blocks_no_other_message(proxy):
    async def check_messages():
        slow = asyncio.create_task(
            checker.collect_signals(build_message(from_="a@slow.example"), sender="a@slow.example")
        )
        await asyncio.sleep(0)
        fast = await checker.collect_signals(BILLING, AUTHORIZED, "a@example.com")
        assert not slow.done()
        return await slow, fast

    checker = Checker(proxy, timeout_seconds=1.5)
    slow, fast = asyncio.run(check_messages())
    assert (slow.indicators, fast.indicators) == ({}, {"FROM_AUTHENTICATED": 1})
    assert "spf=temperror smtp.mailfrom=slow.example; dmarc=temperror" in slow.authentication_results


def test_timeout_in_an_unaligned_domain_does_not_hide_a_failure(proxy):
    assert "DMARC_POLICY_FAILED" in Checker(proxy, timeout_seconds=1).check(BILLING, sender="a@slow.example").indicators


def test_doctor_reports_an_unresponsive_resolver(server):
    with DelayingProxy(server, dropped_label=b"") as proxy:
        [finding] = check_dns(Checker(proxy, timeout_seconds=0.1).settings)
    assert (finding.level, proxy.nameserver in finding.text) == ("PROBLEM", True)
