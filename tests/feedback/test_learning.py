"""What reports do to mail other than their near-copies."""

import random
from pathlib import Path

import pytest
from msgspec import msgpack
from msgspec.structs import astuple, replace

from filterd.feedback.fingerprint import Fingerprint
from filterd.feedback.online.status import get_learner_status
from filterd.mail.message import parse_message
from filterd.store.records import NewReport
from testkit.learning_site import LearningSite
from testkit.samples import GTUBE, build_ham, build_message

ANN, BOB, EVE, ZOE = (f"{name}@example.org" for name in ("ann", "bob", "eve", "zoe"))
CASES = {path.stem: path.read_bytes() for path in Path(__file__).with_name("cases").glob("*.eml")}
CAMPAIGN = [CASES[name] for name in sorted(CASES) if name.startswith("campaign")]
OFFER_WORDS = "sponsor booth delegate summit keynote register agenda venue networking".split()  # noqa: SIM905
NOTICE = """<p>Thank you for your order. Your parcel has left our warehouse and will reach you in three days.
Someone must be at home to sign for it. You can follow the van, or choose another day, on
<a href="https://shop.example/track">our tracking page</a>. We hope that you enjoy what you have bought."""
PHISH_TEXT = "<p>Your account is suspended. Verify your password now or it will be closed."


def build_offer(number, **headers):
    """Mail that no model suspects, and of which no two are near-copies."""
    rng = random.Random(number)
    fields = {"from_": f"events@organiser{number}.example", "subject": " ".join(rng.sample(OFFER_WORDS, 3))}
    return build_message(" ".join(rng.choices(OFFER_WORDS, k=60)), **fields | headers)


def build_notice(more="", sender="orders@shop.example", is_verified=False, **headers):
    results = f"mx.example.org; dmarc=pass header.from={sender.partition('@')[2]}" if is_verified else None
    return build_message(NOTICE + more, "text/html", authentication_results=results, from_=sender, **headers)


def test_reports_change_the_verdict_on_similar_mail_and_not_on_other_mail(site):
    assert site.classify(build_offer(99)).action == "deliver"
    site.report("spam", *map(build_offer, range(3)))
    verdict = site.classify(build_offer(99))
    assert (verdict.action, verdict.by_model) == ("tag", True)
    assert dict(verdict.scan.reasons)["reports"] == verdict.scan.learned > 0
    assert {site.classify(build_ham(number)).action for number in range(50)} == {"deliver"}


def test_one_site_report_covers_a_campaigns_other_messages(site):
    site.report("spam", CAMPAIGN[0])
    assert {site.classify(raw).action for raw in CAMPAIGN} == {"tag"}


def test_a_users_spam_report_covers_the_senders_follow_up_for_that_user_alone(site):
    site.report("spam", CAMPAIGN[0], user=ANN)
    verdict = site.classify(CASES["campaign-3-followup"], "ann+x@example.org")
    assert (verdict.action, verdict.tests[0]) == ("tag", "JUNKED_SENDER")
    assert site.classify(CASES["campaign-3-followup"], BOB).scan.learned == 0


def test_a_users_report_on_a_forgery_does_not_cover_the_forged_sender(site):
    site.report("spam", build_message("Pay at https://evil.example/a", from_="boss@example.org"), user=ANN)
    assert site.classify(build_ham(1, from_="boss@example.org"), ANN).action == "deliver"
    assert site.classify(build_message("Hurry: https://evil.example/b", from_="boss@example.org"), ANN).action == "tag"


@pytest.mark.parametrize("user", [ANN, None])
def test_a_rescue_covers_the_next_issue_of_a_newsletter(site, user):
    site.report("spam", *(CASES[f"newsletter-{n}"].replace(b"news@", b"other@") for n in (2, 3, 4)))
    assert site.classify(CASES["newsletter-2"], ANN).action == "tag"
    site.report(None, CASES["newsletter-2"].replace(b"news@", b"other@"))
    site.report("ham", CASES["newsletter-1"], user=user)
    assert site.classify(CASES["newsletter-2"], ANN).action == "deliver"


@pytest.mark.parametrize("user", [ANN, None])
@pytest.mark.parametrize(
    "more",
    [
        '<a href="http://192.0.2.7/login">paypal.com</a>' + PHISH_TEXT,
        PHISH_TEXT * 3 + " Send us a scan of your passport and your bank card today.",
    ],
)
def test_a_rescue_does_not_vouch_for_a_clone(site, user, more):
    clone = build_notice(more, reply_to="help@gmail.com")
    site.model = replace_threshold(site.model, site.classify(clone).scan.confidence - 4)
    site.report("ham", build_notice(), user=user)
    assert site.classify(clone, ANN).action == "tag"


def replace_threshold(model, tag_threshold):
    return type(model)(replace(model.metadata, tag_threshold=tag_threshold), model.scorer)


@pytest.mark.parametrize("is_verified", [False, True])
def test_a_reported_scam_does_not_raise_the_score_of_the_sender_that_it_imitates(site, is_verified):
    genuine = build_notice(is_verified=is_verified, subject="Your order")
    before = site.get_confidences([genuine])
    site.report("spam", build_notice(" Call 202 555 0143.", "billing@evil.example", subject="Your order"))
    assert site.get_confidences([genuine]) <= before


def test_the_site_learns_when_three_users_agree(site):
    follow_up = CASES["campaign-3-followup"]
    unread_copies = [follow_up.replace(b"Message-ID: <", b"Message-ID: <%d" % number) for number in range(8)]
    site.add_traffic([*unread_copies, *map(build_ham, range(50))])
    for user, raw in zip((ANN, BOB, EVE), (CAMPAIGN[0], CAMPAIGN[1], CAMPAIGN[3]), strict=True):
        assert site.classify(follow_up, ZOE).action == "deliver"
        site.report("spam", raw, user=user)
    assert site.classify(follow_up, ZOE).action == "tag"
    site.service.withdraw_user_reports(BOB)
    site.update()
    assert site.classify(follow_up, ZOE).action == "deliver"


def test_one_user_under_several_names_is_no_quorum(site):
    for user, raw in zip(("ann", ANN, "ann+x@example.org"), CAMPAIGN, strict=False):
        site.report("spam", raw, user=user)
    assert site.classify(CAMPAIGN[4], ZOE).scan.learned == 0


def test_one_users_false_reports_do_not_change_other_users_verdicts(site):
    for number, user in enumerate((ANN, BOB)):
        site.report("spam", build_offer(number), user=user)
    site.report("spam", *map(build_ham, range(200)), user=EVE)
    assert {site.classify(build_ham(number), ZOE).action for number in range(200, 250)} == {"deliver"}


def test_the_scores_depend_only_on_the_active_reports(site):
    probes = [build_offer(99), build_ham(99)]
    untaught = site.get_confidences(probes)
    for number in range(17):
        site.report("spam", build_offer(number))
    taught = site.get_confidences(probes)
    site.report("spam", build_ham(1))
    assert site.get_confidences(probes) != taught
    site.report(None, build_ham(1))
    assert site.get_confidences(probes) == taught  # from scratch, and before that step by step
    site.report(None, *map(build_offer, range(17)))
    assert site.get_confidences(probes) == untaught != taught


def test_gtube_mail_is_not_learnt(site):
    site.report("spam", build_ham(1) + GTUBE.encode())
    assert get_learner_status(site.store).report_examples == 0


def test_traffic_counts_only_beside_reports_and_can_be_turned_off(site):
    probes = [build_ham(999)]
    untaught = site.get_confidences(probes)
    site.add_traffic([build_ham(number, from_=f"a@host{number}.example") for number in range(60)])
    assert site.get_confidences(probes) == untaught
    site.report("spam", *map(build_offer, range(3)))
    settings = replace(site.settings, reports=replace(site.settings.reports, learn_from_traffic=False))
    with_traffic, without_traffic = site.get_confidences(probes), LearningSite(site.store, settings)
    without_traffic.update()
    assert with_traffic < without_traffic.get_confidences(probes)
    assert get_learner_status(site.store).traffic_examples == 0


def test_learnt_scores_hold_mail_only_once_there_is_evidence(site):
    site.report("spam", *map(build_offer, range(40)))
    scan = site.classify(build_offer(99)).scan
    assert (scan.quarantine_threshold, scan.provisional) == (float("inf"), scan.learned)
    site.add_traffic([build_ham(number, from_=f"a@host{number}.example") for number in range(600)])
    assert get_learner_status(site.store).may_quarantine
    assert site.classify(build_offer(0)).action == "quarantine"
    assert site.classify(build_ham(999)).action == "deliver"


def test_fingerprints_of_the_first_release_are_completed(site):
    long_text = "<p>" + " ".join(random.Random(0).choices(OFFER_WORDS, k=400))
    reported, copy = build_notice(long_text), build_notice(long_text, to=BOB)
    message = parse_message(reported)
    released = msgpack.encode(astuple(Fingerprint.from_message(message))[:14])
    site.store.reports.add_reports([NewReport(message.identity, released, reported, "", "")], "", "ham")
    site.update()
    assert "REPORTED_HAM" not in site.classify(copy).tests
    site.service.upgrade_fingerprints()
    site.update()
    assert "REPORTED_HAM" in site.classify(copy).tests


def test_one_users_flood_does_not_cancel_other_users_reports(site):
    offers = list(map(build_offer, range(64)))
    for user, raw in zip((ANN, BOB, ZOE), offers, strict=False):
        site.report("spam", raw, user=user)
    before = site.classify(build_offer(99)).scan.learned
    site.report("ham", *offers[:61], user=EVE)
    assert site.classify(build_offer(99)).scan.learned > before / 2 > 0
