import math
from dataclasses import dataclass, replace

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from filterd.common.envelope import Envelope, Recipient
from filterd.common.trust import TrustBoundary
from filterd.config.policy import Policy
from filterd.config.yaml_file import read_yaml
from filterd.mail.message import parse_message
from filterd.model.scan import Scan
from filterd.policy.actions import decide_actions
from testkit.samples import build_message

DKIM_PASS = "mx.example.org; dkim=pass header.d=example.com"


@pytest.fixture(scope="module")
def policy(tmp_path_factory):
    def policy(**keys):
        path = tmp_path_factory.getbasetemp() / "policy.yaml"
        path.write_text(yaml.safe_dump(keys))
        return read_yaml(path, Policy)

    return policy


def build_scan(score, certain=15, **headers):
    decoded = parse_message(
        build_message(**{"from": "ann@mail.example.com"} | headers), TrustBoundary("mx.example.org")
    )
    return Scan(decoded, "model", score - 5 + 0.01, 0.0, certain - 5, (), ())


def build_envelope(*recipients, sender="bounces@example.net"):
    return Envelope(sender.encode(), tuple(Recipient(recipient.encode()) for recipient in recipients))


def actions(scan, envelope, policy, reports=()):
    return " ".join(decide_actions(scan, envelope, policy, reports).actions)


@dataclass
class Report:
    spam: bool
    may_hold: bool = False
    covers_content: bool = True

    def apply_to_scan(self, scan):
        return replace(scan, confidence=50.0 if self.spam else -5.0)


@pytest.mark.parametrize(("score", "action"), [(4.9, "deliver"), (5, "tag"), (14.9, "tag"), (15, "quarantine")])
def test_by_default_the_models_thresholds_decide(score, action):
    assert actions(build_scan(score), build_envelope("a@example.org"), Policy()) == action


def test_what_is_only_ever_tagged(policy):
    assert actions(build_scan(1000, math.inf), build_envelope("a@example.org"), Policy()) == "tag"
    assert (
        actions(build_scan(99), build_envelope("Postmaster", "abuse+x@example.org"), policy(reject_at=20)) == "tag tag"
    )
    assert (
        actions(replace(build_scan(99), is_outdated=True), build_envelope("a@example.org"), policy(quarantine_at=6))
        == "tag"
    )
    trial = policy(tag_only=True, reject_at=20, block=["example.com"], recipients={"example.org": {"reject_at": 6}})
    assert actions(build_scan(99), build_envelope("a@example.org"), trial) == "tag"


@pytest.mark.parametrize(
    ("recipient", "required"),
    [
        ("a+x@example.org", 9),
        ('"A+y"@Example.ORG.', 8),
        ("b@example.org", 7),
        ("b@deep.sub.example.org", 6),
        ("b@notexample.org", 5),
        ("b@bücher.example", 10),
    ],
)
def test_the_narrowest_scope_sets_the_threshold(policy, recipient, required):
    scopes = {"a+x@example.org": 9, "a@example.org": 8, "example.org": 7, "sub.example.org": 6}
    scopes |= {"xn--bcher-kva.example": 10}
    rules = policy(recipients={name: {"tag_at": score} for name, score in scopes.items()})
    assert decide_actions(build_scan(1), build_envelope(recipient), rules).required == required


def test_a_key_that_is_left_out_comes_from_the_wider_scope(policy):
    rules = policy(recipients={"a@example.org": {"tag_at": 6}, "example.org": {"quarantine_at": "never"}})
    assert actions(build_scan(99), build_envelope("a@example.org", "a@example.net"), rules) == "tag quarantine"


@pytest.mark.parametrize(
    ("results", "action"),
    [
        (DKIM_PASS, "deliver"),
        (None, "quarantine"),
        (DKIM_PASS.replace("mx.", "other."), "quarantine"),
        (DKIM_PASS.replace("example.com", "example.net"), "quarantine"),
        (DKIM_PASS.replace("pass", "fail"), "quarantine"),
    ],
)
def test_an_allow_entry_needs_a_trusted_header_to_vouch_for_the_sender(policy, results, action):
    scan = build_scan(99, authentication_results=results)
    verdict = decide_actions(
        scan, build_envelope("a@example.org", sender="ann@example.com"), policy(allow=["example.com"])
    )
    assert (verdict.action, verdict.score < 5) == (action, action == "deliver")


def test_the_order_of_the_lists(policy):
    scan, both = build_scan(0, authentication_results=DKIM_PASS), build_envelope("a@example.org", "b@example.org")
    assert actions(scan, both, policy(block=["example.net"])) == "quarantine quarantine"
    assert actions(scan, both, policy(block=["example.com"], allow=["example.com"])) == "quarantine quarantine"
    assert actions(scan, both, policy(block=["example.com"], allow=["ann@mail.example.com"])) == "deliver deliver"
    narrow = policy(block=["ann@mail.example.com"], recipients={"a@example.org": {"allow": ["example.com"]}})
    assert actions(scan, both, narrow) == "deliver quarantine"
    assert (
        actions(scan, build_envelope("a@example.org"), policy(block=["example.com"]), [Report(spam=False)])
        == "quarantine"
    )


def test_a_report_outranks_the_model_but_a_users_never_holds():
    assert (
        actions(build_scan(99), build_envelope("a@x", "b@x"), Policy(), [Report(spam=False), None])
        == "deliver quarantine"
    )
    assert (
        actions(build_scan(0), build_envelope("a@x", "b@x"), Policy(), [Report(True), Report(True, True)])
        == "tag quarantine"
    )


def test_a_shared_copy_is_tagged_only_if_all_who_get_it_would_tag(policy):
    rules = policy(recipients={"lenient@x": {"tag_at": 12}, "strict@x": {"quarantine_at": 6}})
    mixed = decide_actions(build_scan(8), build_envelope("lenient@x", "usual@x", "strict@x"), rules)
    assert (mixed.actions, mixed.is_spam) == (("deliver", "tag", "quarantine"), False)
    assert mixed.merge_copies().actions == ("deliver", "deliver", "quarantine")
    assert decide_actions(build_scan(8), build_envelope("usual@x", "strict@x"), rules).merge_copies().is_spam


def test_mail_is_rejected_only_if_all_reject(policy):
    rules = policy(reject_at="certain", recipients={"keen@x": {"reject_at": "never"}})
    assert actions(build_scan(99), build_envelope("a@x", "b@x"), rules) == "reject reject"
    assert actions(build_scan(99), build_envelope("a@x", "keen@x"), rules) == "quarantine quarantine"


@given(st.floats(0, 30), st.floats(0.01, 20), st.floats(0.01, 20), st.sampled_from([None, Report(True), Report(False)]))
def test_the_headers_never_contradict_each_other(policy, score, one, other, report):
    rules = policy(tag_at=one, recipients={"b@x": {"tag_at": other}})
    headers = dict(decide_actions(build_scan(score), build_envelope("a@x", "b@x"), rules, [report, None]).headers)
    answer, shown, required = (word.rpartition("=")[2] for word in headers["X-Spam-Status"].split()[:3])
    assert (float(shown) >= float(required)) == (answer == "Yes,") == ("X-Spam-Flag" in headers)
