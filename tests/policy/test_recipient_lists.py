from dataclasses import replace
from types import SimpleNamespace

import pytest

from filterd.common.envelope import Envelope, Recipient
from filterd.common.trust import TrustBoundary
from filterd.config.policy import Policy
from filterd.mail.message import parse_message
from filterd.model.scan import Scan
from filterd.policy.actions import decide_actions
from filterd.policy.recipient_lists import OwnLists
from testkit.samples import build_message

ENVELOPE = Envelope(b"bounce@shop.example", (Recipient(b"Ann+shops@example.org"), Recipient(b"bob@example.org")))
ALLOW = {"ann@example.org": OwnLists(frozenset({"shop.example"}), frozenset())}
BLOCK = {"ann@example.org": OwnLists(frozenset(), frozenset({"news@shop.example"}))}


def build_scan(score, signing_domain="shop.example"):
    results = f"mx.example.org; dkim=pass header.d={signing_domain}"
    raw = build_message(from_="news@shop.example", authentication_results=results)
    return Scan(parse_message(raw, TrustBoundary("mx.example.org")), "model", score - 4.99, 0.0, 10.0, (), ())


def get_actions(scan, lists, reports=(), **policy):
    return " ".join(decide_actions(scan, ENVELOPE, Policy(**policy), reports, lists).actions)


def test_an_allow_entry_delivers_verified_mail_to_its_owner_only():
    assert get_actions(build_scan(20), ALLOW) == "deliver quarantine"


def test_an_allow_entry_does_not_match_a_forged_sender():
    assert get_actions(build_scan(20, "other.example"), ALLOW) == "quarantine quarantine"


@pytest.mark.parametrize(("score", "expected"), [(0, "tag deliver"), (20, "quarantine quarantine")])
def test_a_block_entry_tags_and_only_the_score_holds(score, expected):
    assert get_actions(build_scan(score), BLOCK, reject_at=30.0) == expected


def test_the_configured_lists_take_precedence():
    assert get_actions(build_scan(0), ALLOW, block=frozenset({"shop.example"})) == "quarantine quarantine"
    assert get_actions(build_scan(0), BLOCK, allow=frozenset({"shop.example"})) == "deliver deliver"


def test_an_allow_entry_does_not_excuse_a_risky_attachment():
    assert get_actions(replace(build_scan(0), tests=("RISKY_ATTACHMENT",)), ALLOW) == "tag tag"


def test_the_administrators_spam_report_outranks_an_allow_entry():
    report = SimpleNamespace(spam=True, may_hold=True, covers_content=True, apply_to_scan=lambda scan: scan)
    assert get_actions(build_scan(0), ALLOW, [report, report]) == "quarantine quarantine"
