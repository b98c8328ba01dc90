import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from filterd.explanation.decisions import describe_decision
from filterd.explanation.reasons import group_contributions
from filterd.explanation.verdict import explain_verdict
from filterd.model.active import load_starter_model
from filterd.model.scorers.protocol import Contribution
from filterd.policy.verdict import Cap, DecidedBy
from filterd.store.records import DecisionRecord
from testkit.stored_mail import build_verdict_record

MODEL = load_starter_model()
VERDICT = build_verdict_record(b"Subject: Hello\r\n\r\n", "tag")
NAMES = ["text", "author", "route", "reports", "LINK_NUMERIC", "HIDDEN_TEXT (absent)", "REPORTED_HAM", "UNKNOWN_NAME"]
POINTS = st.floats(-20, 20)


@given(st.dictionaries(st.sampled_from(NAMES), POINTS), POINTS, st.integers(0, 300), st.none() | POINTS)
def test_the_reasons_add_up_to_any_recorded_score(reasons, confidence, tenths, tag_threshold):
    fields = {"reasons": tuple(reasons.items()), "confidence": confidence, "tag_threshold": tag_threshold}
    explanation = explain_verdict(replace(VERDICT, score=tenths / 10, **fields), MODEL, None)
    assert sum(round(reason.points * 10) for reason in explanation.reasons) == tenths


def test_a_report_has_its_own_row():
    reasons = (("REPORTED_SPAM", 6.0), ("text", -1.0))
    verdict = replace(VERDICT, score=10.0, confidence=5.0, tag_threshold=0.0, reasons=reasons)
    assert [reason[:2] for reason in explain_verdict(verdict, MODEL, None).reasons] == [
        (5.0, "The starting score"),
        (-1.0, "The wording is typical of good mail"),
        (6.0, "This message, or a near-copy, was reported as spam"),
    ]


def test_the_text_views_are_one_reason_with_their_heaviest_words():
    contributions = [
        ("text", "Casino,", 1.0),
        ("words", "casino", 1.0),
        ("opening", "bonus", 1.5),
        ("text", "agenda", -0.5),
    ]
    assert group_contributions(map(Contribution._make, contributions), {}) == [
        (3.0, "The wording is typical of spam", "Above all: “casino”, “bonus”", "")
    ]


@pytest.mark.parametrize("decided_by", DecidedBy.__value__.__args__)
def test_every_decision_has_a_sentence(decided_by):
    for cap in Cap.__value__.__args__:
        decision = DecisionRecord(7.0, 5.0, ("REPORTED_SPAM",), 9.5, decided_by, "RISKY_ATTACHMENT", cap)
        assert ("threshold" in describe_decision("tag", decision, {})) == (decided_by == "model")


def test_an_override_is_explained_with_its_evidence():
    decision = DecisionRecord(5.0, 5.0, (), None, "override", "RISKY_ATTACHMENT", "")
    assert describe_decision("quarantine", decision, {"RISKY_ATTACHMENT": "run.js in a.zip"}) == (
        "Held because the policy acts on RISKY_ATTACHMENT at any score: an attachment can run code (run.js in a.zip)."
    )
