import math

import pytest
import yaml

from filterd.common.envelope import Envelope, Recipient, encode_client
from filterd.common.errors import FilterdError
from filterd.common.trust import TrustBoundary
from filterd.config.settings import Settings
from filterd.config.yaml_file import read_yaml
from filterd.feedback.matching import Correction
from filterd.mail.message import parse_message
from filterd.model.scan import Scan
from filterd.policy.actions import decide_actions
from filterd.policy.overrides import find_unknown_overrides, reject_misspelt_overrides
from testkit.samples import build_message

MESSAGE = parse_message(
    build_message(authentication_results="mx; dkim=pass header.d=example.org"), TrustBoundary(authserv_id="mx")
)


@pytest.fixture
def read_policy(tmp_path):
    def read(**keys):
        (tmp_path / "filterd.yaml").write_text(yaml.safe_dump({"authserv_id": "mx", "policy": keys}))
        return read_yaml(tmp_path / "filterd.yaml", Settings).policy

    return read


def decide(policy, *tests, score=0, to=("a@x.example",), client=b"192.0.2.7", report=None, **scan_fields):
    scan = Scan(MESSAGE, "model", score - 4.99, 0.0, math.inf, tests, (), **scan_fields)
    envelope = Envelope(b"", tuple(Recipient(address.encode()) for address in to), client=encode_client(client, b""))
    return decide_actions(scan, envelope, policy, [report] * len(to))


def test_a_risky_attachment_is_tagged_unless_something_vouches_for_it(read_policy):
    verdict = decide(read_policy(), "RISKY_ATTACHMENT")
    assert (verdict.action, verdict.score, verdict.by_model) == ("tag", 5.0, False)
    assert decide(read_policy(overrides={"risky_attachment": "score"}), "RISKY_ATTACHMENT").action == "deliver"
    assert decide(read_policy(allow=["example.org"]), "RISKY_ATTACHMENT").action == "deliver"
    assert decide(read_policy(), "RISKY_ATTACHMENT", report=Correction(False, False)).action == "deliver"
    sender_report = Correction(False, False, covers_content=False)
    assert decide(read_policy(), "RISKY_ATTACHMENT", report=sender_report).action == "tag"


def test_a_configured_override_outranks_lists_and_reports_but_not_the_caps(read_policy):
    keys = {"overrides": {"RISKY_ATTACHMENT": "quarantine"}, "allow": ["example.org"]}
    verdict = decide(read_policy(**keys), "RISKY_ATTACHMENT", to=("a@x.example", "abuse@x.example"))
    assert [(each.action, each.decided_by, each.cap) for each in verdict.decisions] == [
        ("quarantine", "override", ""),
        ("tag", "override", "tag_only_for"),
    ]
    assert decide(read_policy(**keys, tag_only=True), "RISKY_ATTACHMENT").action == "tag"


def test_the_narrowest_override_wins_and_reject_needs_every_recipient(read_policy):
    policy = read_policy(overrides={"A": "reject"}, recipients={"b@x.example": {"overrides": {"A": "score"}}})
    assert decide(policy, "A").actions == ("reject",)
    assert decide(policy, "A", to=("a@x.example", "b@x.example")).actions == ("quarantine", "deliver")


def test_an_override_matches_a_rule_that_the_header_had_no_room_for(read_policy):
    verdict = decide(read_policy(overrides={"SEVENTH": "tag"}), rule_hits=("SEVENTH",))
    assert (verdict.action, verdict.tests) == ("tag", ("SEVENTH",))


def test_a_reply_is_delivered_unless_it_is_dangerous(read_policy):
    assert decide(read_policy(), "REPLY_TO_OUTBOUND", score=9).mildest.decided_by == "reply"
    assert decide(read_policy(), "REPLY_TO_OUTBOUND", score=9).action == "deliver"
    assert decide(read_policy(), "REPLY_TO_OUTBOUND", "RISKY_ATTACHMENT", score=9).action == "tag"


def test_a_misspelt_test_name_is_an_error(read_policy):
    with pytest.raises(FilterdError, match="did you mean `RISKY_ATTACHMENT`"):
        reject_misspelt_overrides(read_policy(overrides={"RISKY_ATACHMENT": "tag"}))
    assert find_unknown_overrides(read_policy(overrides={"MY_RULE": "tag", "OTHER": "tag"}), ["MY_RULE"]) == ["OTHER"]


@pytest.mark.parametrize(
    ("client", "action"),
    [(b"192.0.2.7", "deliver"), (b"192.0.2.8", "quarantine"), (b"IPv6:2001:db8::1", "quarantine"), (b"::2", "tag")],
)
def test_the_narrowest_client_network_wins(read_policy, client, action):
    policy = read_policy(block=["192.0.2.0/24", "[2001:db8::]/32"], allow=["192.0.2.7"])
    assert decide(policy, score=6, client=client).action == action


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        ({"block": ["RISKY_ATTACHMENT"]}, "use `overrides`"),
        ({"block": ["paypal"]}, "can never match"),
        ({"block": ["192.0.2"]}, "not an IP network"),
        ({"block": ["192.0.2.*"]}, "192.0.2.0/24"),
        ({"recipients": {"192.0.2.7": {}}}, "not an address or a domain"),
        ({"aliases": {"info": "ann@example.org"}}, "not an address"),
        ({"overrides": {"A": "hold"}}, "tag or quarantine or reject"),
        ({"subject_tag": "x"}, "did you mean `subject_prefix`"),
        ({"subject_prefix": "a\nBcc: b"}, "subject_prefix"),
    ],
)
def test_a_setting_that_cannot_work_is_an_error(read_policy, keys, expected):
    with pytest.raises(FilterdError, match=expected):
        read_policy(**keys)


def test_a_top_level_domain_is_a_valid_entry(read_policy):
    assert read_policy(block=["top", "рф", "example"]).block == {"top", "xn--p1ai", "example"}


def test_a_mailbox_is_found_through_extensions_and_aliases(read_policy):
    policy = read_policy(aliases={"a@x.example": "b@x.example", "b@x.example": "Ann+b@x.example"})
    addresses = ["A+list@X.example", "ann+x@x.example", "+1@x.example", "ann+x"]
    assert list(map(policy.get_mailbox, addresses)) == ["ann@x.example", "ann@x.example", "+1@x.example", "ann"]
