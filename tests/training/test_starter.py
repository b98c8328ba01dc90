import math
import re
from pathlib import Path

import pytest

from filterd.common.trust import TrustBoundary
from filterd.features.indicators import extract_indicators
from filterd.mail.message import parse_message
from filterd.model.active import load_starter_model
from filterd.model.file_format import deserialize_model, serialize_model
from filterd.model.scan import SPAM_SCORE, scan_message
from filterd.training.starter import Source, fit_starter, vectorize_texts
from filterd.training.starter_weights import DECAY, GROUPS
from testkit.samples import build_ham, build_message, build_spam

MODEL = load_starter_model()
HTML = "text/html; charset=utf-8"
FOOTER = "<p>You get this mail because you have an account with us. Our address is 1 High Street, Exampleton.</p>" * 2

SPAM_CASES = {
    "phishing": build_message(
        '<p>Your account is suspended. Verify it at <a href="http://example.net/in">https://bank.example/</a>.</p>',
        HTML,
        from_="Example Bank Security <alerts@example.org>",
    ),
    "borrowed brand": build_message(
        f'<a href="https://parcel.pages.dev/">Pay the fee</a>{FOOTER}', HTML, from_="DHL Express <info@example.org>"
    ),
    "mailbox quota": build_message(
        f'<p>Your mailbox is over quota.</p><a href="https://example.net/">Keep it</a>{FOOTER}',
        HTML,
        from_='"example.com Support" <it@example.org>',
    ),
    "pills": build_message("Cheap V1agr@ with no questions asked."),
    "pills in other letters": build_message("Cheap Vіagra and Cіalis."),
    "inheritance": build_message(
        "Dear friend, as next of kin you are the beneficiary of nine million.", reply_to="barrister@gmail.com"
    ),
    "callback": build_message(
        "Dear customer, your Norton plan has been renewed. If you did not authorize this, call us on 1-808-555-0117.",
        from_="Dana <dana7702@gmail.com>",
    ),
}

HAM_CASES = {
    "sale": build_message(
        f'<div style="display:none">Last chance{"&zwnj;&nbsp;" * 200}</div><p>Congratulations! Claim your reward.</p>'
        f'<a href="https://shop.us1.list-manage.com/track/click?u=1">www.example.shop</a>{FOOTER}',
        HTML,
        from_="Example <hello@example.shop>",
        subject="🎉 FINAL HOURS TO SAVE",
        list_unsubscribe="<https://shop.us1.list-manage.com/unsubscribe>",
    ),
    "account notice": build_message(
        "<p>Dear customer, verify your address immediately, or your domain will be suspended. This link expires.</p>"
        f'<a href="https://u1.ct.sendgrid.net/ls/click?upn=1">https://example.org/verify</a>{FOOTER}',
        HTML,
        from_="Domain Support <noreply@example.org>",
        subject="Urgent: verify user@example.com",
    ),
    "help desk": build_message(
        f'<p>Your locked account is open again.</p><a href="https://example.org/t/1">Ticket</a>{FOOTER}',
        HTML,
        from_="Jane (Acme Support) <support@acme.example.org>",
        reply_to="ticket-1@example.net",
        subject="Re: Cannot sign in",
    ),
    "contact form": build_message(
        "Are you open on Sundays?", from_='"example.com" <user@example.com>', reply_to="visitor@gmail.com"
    ),
    "club": build_message(
        "Congratulations to our winners! Photos: https://bit.ly/x" + " See you all next week." * 6,
        from_="Jane <jane@gmail.com>",
        to="jane@gmail.com",
    ),
    "deployment": build_message(
        f'<a href="https://site.vercel.app/">https://site.vercel.app/</a>{FOOTER}', HTML, from_="CI <ci@example.org>"
    ),
    "chemist": build_message("Your prescription is ready at the pharmacy.", from_="Pharmacy <care@example.org>"),
    "forwarded by a list": build_message(
        list_post="<mailto:list@example.net>",
        authentication_results="mx.example.com; spf=fail; dkim=fail; dmarc=fail header.from=example.org",
    ),
}


@pytest.mark.parametrize("name", SPAM_CASES)
def test_spam_is_tagged(name):
    assert scan_message(SPAM_CASES[name], MODEL).score >= SPAM_SCORE


@pytest.mark.parametrize("name", HAM_CASES)
def test_ham_with_some_indicators_is_delivered(name):
    assert scan_message(HAM_CASES[name], MODEL, TrustBoundary("mx.example.com")).score < SPAM_SCORE


def test_a_forged_sender_is_tagged_once_authentication_is_read():
    raw = build_message(
        "Verify your account, or it will be suspended.",
        from_="PayPal <service@paypal.com>",
        authentication_results="mx.example.com; spf=fail; dkim=fail; dmarc=fail header.from=paypal.com",
    )
    assert (
        scan_message(raw, MODEL).score < SPAM_SCORE <= scan_message(raw, MODEL, TrustBoundary("mx.example.com")).score
    )


def test_the_bundled_model_is_current_and_only_tags():
    assert MODEL.is_starter and not MODEL.is_outdated
    assert MODEL.metadata.quarantine_threshold is None
    assert scan_message(build_ham(), MODEL).score < 2


def score_indicators(**indicators):
    message = parse_message(build_spam())  # negative text points would depend on the indicators
    return (
        MODEL.scorer.score_message(message, indicators).confidence - MODEL.scorer.score_message(message, {}).confidence
    )


def test_bundled_model_has_the_current_points():
    expected = {name: points for group in GROUPS for name, points in group.items()}
    assert {name: score_indicators(**{name: 9}) for name in expected} == pytest.approx(expected)
    assert all("ATTACHMENT" in name for name, points in expected.items() if points >= SPAM_SCORE)


def test_readme_lists_the_current_points():
    readme = (Path(__file__).parents[2] / "models" / "README.md").read_text()
    listed = {name: float(points) for name, points in re.findall(r"`([A-Z_0-9]+)` \| (-?[\d.]+) \|", readme)}
    assert listed == {name: points for group in GROUPS for name, points in group.items()}


def test_correlated_indicators_count_less_than_independent_ones():
    first, second, other = (score_indicators(**{name: 1}) for name in ("NAME_DISGUISED", "BRAND_NAMED", "ONLY_LINK"))
    assert score_indicators(NAME_DISGUISED=1, BRAND_NAMED=1) == pytest.approx(first + DECAY * second)
    assert score_indicators(NAME_DISGUISED=1, ONLY_LINK=1) == pytest.approx(first + other)


@pytest.mark.parametrize("name", SPAM_CASES)
def test_contributions_add_up_to_the_confidence(name):
    message = parse_message(SPAM_CASES[name])
    indicators = extract_indicators(message)
    total = sum(item.value for item in MODEL.scorer.compute_contributions(message, indicators))
    assert math.isclose(total, MODEL.scorer.score_message(message, indicators).confidence)


def fit_sample_starter():
    sources = [
        Source(f"{index}", is_spam, vectorize_texts([parse_message(build(9 * index + n) + extra) for n in range(9)]))
        for index in range(3)
        for is_spam, build, extra in ((False, build_ham, b""), (True, build_spam, b"" if index else b" zyxwvuts"))
    ]
    return deserialize_model(serialize_model(*fit_starter(sources)), "fitted")


def test_text_model_is_reproducible_and_ignores_words_of_one_source():
    model = fit_sample_starter()
    assert model.id == fit_sample_starter().id

    def score_text(raw):
        return model.scorer.score_message(parse_message(raw), {}).confidence

    assert score_text(build_ham(99)) + 1 < score_text(b"") < score_text(build_spam(99)) - 1
    assert score_text(b"\nzyxwvuts") == pytest.approx(score_text(b""), abs=0.1)
