import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from filterd.common.trust import TrustBoundary
from filterd.features.descriptions import describe_indicator
from filterd.features.indicators import extract_indicators, get_indicator_evidence
from filterd.features.phishing.lexicon import load_lexicon, normalize_text
from filterd.features.phishing.lures import LURES
from filterd.mail.findings import create_findings
from filterd.mail.message import fold_text, parse_message
from filterd.model.scorers.signals import SIGNAL_WEIGHTS
from filterd.training.starter_weights import GROUPS
from testkit.samples import build_message

NEUTRAL_TEXT = (
    "The minutes of the last meeting are in the usual folder, and the agenda for the next one follows soon. " * 2
)
CALLBACK = "Your plan has been renewed. If you did not authorize this, call us now."
FORTUNE = "Dear friend, I am a barrister. As next of kin of my late client you are the beneficiary of his inheritance."
DMARC_PASS = "mx.example.com; dmarc=pass header.from={}"
WEIGHTED_NAMES = {name for group in GROUPS for name in group}
RECEIVED_TEMPLATE = "from {} [198.51.100.7]) by mx.example.com; Mon, 6 Jan 2025 10:00:00 +0000"


def build_plain(body=NEUTRAL_TEXT, **headers):
    return build_message(body, **headers)


def build_html(markup, **headers):
    return build_message(f"<p>{NEUTRAL_TEXT}</p>{markup}", "text/html; charset=utf-8", **headers)


def build_link(url, label="Open", **headers):
    return build_html(f'<a href="{url}">{label}</a>', **headers)


def find_indicators(raw):
    indicators = extract_indicators(parse_message(raw, TrustBoundary("mx.example.com")))
    return {name: indicators[name] for name in WEIGHTED_NAMES if indicators.get(name)}


POSITIVE_CASES = [
    ("FROM_MALFORMED", build_plain(from_="Gift card, <offers@example.org>")),
    ("FROM_MALFORMED", build_plain(from_='"Gift card", x <offers@example.org>')),
    ("FROM_MALFORMED", build_plain(from_="Gift <a@example.org>, Card <b@example.net>")),
    ("FROM_MALFORMED", build_plain(from_="Gift <a@example.org-2>")),
    (
        "FROM_NO_DOMAIN",
        build_link("https://example.net/", from_="<fee@post>", received=RECEIVED_TEMPLATE.format("a (a.example.net")),
    ),
    ("FROM_RANDOM_DOMAIN", build_plain(from_="a@kbwxqzfjvh.example")),
    ("FROM_RANDOM_HOST", build_plain(from_="a@7gk3fz8jq.example.org")),
    ("FROM_CHEAP_DOMAIN", build_plain(from_="a@example.top")),
    ("FROM_BAIT_DOMAIN", build_plain(from_="a@paypa1.example")),
    ("NAME_DISGUISED", build_plain(from_="Sеcurity <a@example.org>")),
    ("NAME_OTHER_DOMAIN", build_plain(from_='"boss@example.net" <a@example.org>')),
    ("NAME_POSES_AS_RECIPIENT", build_plain(from_='"example.com Help Desk" <a@example.org>')),
    ("BRAND_IMPERSONATED", build_plain(from_="PayPal <a@example.org>")),
    ("BRAND_IMPERSONATED", build_plain(from_="Wells Fargo Online <a@wellsfargo-verify.example>")),
    ("BRAND_IMPERSONATED", build_plain(from_="GmailSupportTeam <team@gmail.com>")),
    ("BRAND_IMPERSONATED", build_plain(from_='"service@paypal.com" <a@example.org>')),
    ("BRAND_IMPERSONATED", build_plain(from_="Amazon <a@paws.com>")),
    ("BRAND_IMPERSONATED", build_plain(from_="Chase <a@purchase.com>")),
    ("BRAND_IMPERSONATED", build_plain(from_="Norton <a@general.com>")),
    ("BRAND_IMPERSONATED", build_plain(from_="Amazon <a@amazon-refunds.com>")),
    ("REPLY_TO_FREE_MAIL", build_plain(from_="ann@gmail.com", reply_to="joann@gmail.com")),
    ("LINK_NUMERIC", build_link("http://3405803785/in")),
    ("LINK_NUMERIC", build_link("http://010.8.8.8/in")),
    ("LINK_NUMERIC", build_link("http://[2001:db8::1]/in")),
    ("BRAND_NAMED", build_plain(from_="Netflix Fan Club <a@example.org>")),
    ("ROLE_AT_FREE_MAIL", build_plain(from_="Billing Department <a@gmail.com>")),
    ("REPLY_TO_FREE_MAIL", build_plain(reply_to="agent@yahoo.co.uk")),
    ("REPLY_TO_ELSEWHERE", build_plain(reply_to="agent@example.net")),
    ("TO_NOBODY", build_plain(to="undisclosed-recipients:;")),
    ("LINK_MISMATCH", build_link("https://example.net/in", "https://www.example.org/account")),
    ("LINK_MISMATCH", build_link("https://example.org/in", "www.paypal.com")),
    ("LINK_MISMATCH", build_link("http://203.0.113.9/in", "example.org", list_unsubscribe="<https://example.org>")),
    ("LINK_OBSCURED", build_link("https://example.org@example.net/")),
    ("LINK_NUMERIC", build_link("http://203.0.113.9/in")),
    ("LINK_SHORTENED", build_link("https://bit.ly/x")),
    ("LINK_OPEN_HOST", build_link("https://storage.googleapis.com/bucket/in.html")),
    ("LINK_THROWAWAY", build_link("https://example.click/")),
    ("LINK_BAIT_DOMAIN", build_link("https://bank.com.example.net/")),
    ("LINK_FILLS_IN_ADDRESS", build_link("https://example.net/#user@example.com")),
    ("BRAND_LINKS_ASTRAY", build_link("https://example.pages.dev/", from_="PayPal <service@paypal.com>")),
    ("HIDDEN_TEXT", build_html(f'<div style="display:none">{NEUTRAL_TEXT * 3}</div>')),
    ("SPLIT_WORDS", build_html("ch<!-- -->ea<!-- -->p wa<!-- -->tc<!-- -->hes")),
    ("TEXT_DISGUISED", build_plain("Yоur аccount nееds аttention")),
    (
        "ONLY_PICTURES",
        build_message('<a href="https://example.org/"><img src="https://example.org/a.png"></a>', "text/html"),
    ),
    ("PASSWORD_FORM", build_html('<form action="https://example.net/"><input name=p type="password"></form>')),
    ("SUBJECT_DISGUISED", build_plain(subject="𝐘𝐨𝐮𝐫 𝐫𝐞𝐰𝐚𝐫𝐝")),
    ("SUBJECT_SHOUTS", build_plain(subject="READ THIS RIGHT NOW")),
    ("SUBJECT_HAS_RECIPIENT", build_plain(subject="Notice for user@example.com")),
    (
        "LURE_ACCOUNT",
        build_plain("Verify your account today, or it will be suspended.", in_reply_to="<made-up@example.org>"),
    ),
    ("LURE_PRIZE", build_plain("Félicitations, vous avez gagné un cadeau !")),
    ("LURE_DISGUISED", build_plain("Cheap v1agr@ here")),
    ("LURE_DISGUISED", build_plain(subject="C.i.a.l.i.s")),
    ("LURE_DISGUISED", build_plain("Cheap V I A G R A here")),
    ("BITCOIN_ADDRESS", build_plain("I hacked your webcam. Send bitcoin to bc1q" + "x" * 38)),
    (
        "LURE_LEADS_ELSEWHERE",
        build_message(
            'Your account is locked. Verify your account <a href="https://other.example/">here</a>', "text/html"
        ),
    ),
    ("FROM_UNQUOTED_COMMA", build_plain(from_="Gift card, now <a@example.org>")),
    ("NAME_DECORATED", build_plain(from_="Cloud_Notice <a@example.org>")),
    ("NAME_POSES_AS_IT", build_plain(from_="Mail Server Admin <a@example.org>")),
    ("NAME_POSES_AS_RECIPIENT", build_plain(from_="Northwind Support <a@example.org>", to="b@northwind.example")),
    ("ROLE_AT_OTHER_DOMAIN", build_plain(from_="Billing Team <a@example.org>")),
    ("REPLY_TO_THROWAWAY", build_plain(reply_to="a@example.top")),
    ("REPLY_TO_NOTHING", build_plain(subject="Re: your order")),
    ("LINKS_UNRELATED", build_link("https://other.example/")),
    ("LINK_LABEL_REDIRECTED", build_link("https://u1.ct.sendgrid.net/ls/click?upn=a", "https://example.org/reset")),
    ("LINK_COMPROMISED_SITE", build_link("https://other.example/wp-includes/a/index.php")),
    ("LINK_HAS_RECIPIENT", build_link("https://other.example/?e=user%40example.com")),
    ("LINK_HAS_RECIPIENT", build_link("https://other.example/#dXNlckBleGFtcGxlLmNvbQ==")),
    ("LINK_HOSTED_FORM", build_link("https://docs.google.com/forms/d/1")),
    (
        "BILL_AS_PICTURE",
        build_message(
            '<img src="https://example.org/a.png"><a href="//a.example"></a>', "text/html", subject="Your order"
        ),
    ),
    ("SENDER_CONSISTENT", build_link("https://example.org/", from_="Example <a@example.org>")),
    ("LINK_OPEN_REDIRECT", build_link("https://www.google.com/url?q=https://other.example/a")),
    ("ONLY_LINK", build_plain("Look https://other.example/a")),
    ("GREETS_NOBODY", build_plain("Dear valued customer, hello.")),
    ("GREETS_ADDRESS", build_plain("Dear ann, hello.", to="ann@example.com")),
    ("SUBJECT_HAS_TIMESTAMP", build_plain(subject="Notice 7/11/2026 4:05:12")),
    ("LURE_ACCOUNT", build_plain("Ihr Konto wurde gesperrt. Bitte umgehend Ihre Daten bestätigen.")),
    ("LURE_ACCOUNT", build_plain("Ваш аккаунт заблокирован. Срочно подтвердите свои данные.")),
    ("LURE_ACCOUNT", build_plain("カードのご利用を制限しました。至急、本人確認を行ってください。")),
    ("LURE_MAILBOX", build_plain("Your mailbox is full and you have 4 pending messages.")),
    ("LURE_DOCUMENT", build_plain("You have a new voicemail. Click here to listen.")),
    ("LURE_PARCEL", build_plain("Su paquete espera el pago de las tasas de aduana. Haga clic.")),
    ("LURE_CALLBACK", build_plain(CALLBACK + " +1 (808) 555-0117")),
    ("LURE_FORTUNE", build_plain(FORTUNE)),
    ("LURE_INSISTENT", build_plain(FORTUNE)),
    ("LURE_FROM_FREE_MAIL", build_plain(FORTUNE, from_="a@gmail.com")),
    ("CONTACT_AT_FREE_MAIL", build_plain(FORTUNE + " Write to agent@yahoo.com")),
    ("LURE_LOAN", build_plain("Do you need a loan at low interest, with no collateral?")),
    ("LURE_FAVOR", build_plain("Are you available? I need you to buy gift cards.")),
    ("LURE_EXTORTION", build_plain("I hacked your webcam and recorded you. Pay in bitcoin.")),
    ("LURE_CRYPTO", build_plain("The airdrop is live: connect wallet and claim tokens.")),
    ("LURE_INCOME", build_plain("Work from home for passive income, no experience.")),
    ("LURE_PILLS", build_plain("Viagra and Cialis without a prescription.")),
    ("LURE_DATING", build_plain("Sexy singles near you.")),
    ("LURE_HEALTH", build_plain("This weird trick melts belly fat and ends joint pain.")),
    ("LURE_GAMBLING", build_plain("Our casino gives you free spins, no deposit.")),
    ("LURE_COUNTERFEIT", build_plain("Replica Rolex and other luxury watches.")),
    ("LURE_SALES_PITCH", build_plain("I came across your website. We offer SEO. May I send a price list?")),
    ("LURE_GADGET", build_plain("Order now: this tiny device is selling out. This is an advertisement.")),
    ("LURE_NAMES_BRAND", build_plain("Netflix: your payment failed. Update your payment details immediately.")),
    ("LURE_ASKS_FOR_PASSWORD", build_plain("Your account is locked. Reply with your password.")),
    ("SENDER_VERIFIED", build_plain(authentication_results=DMARC_PASS.format("example.org"))),
    ("SPF_FAILED", build_plain(authentication_results="mx.example.com; spf=fail smtp.mailfrom=example.org")),
    ("DKIM_FAILED", build_plain(authentication_results="mx.example.com; dkim=fail header.d=example.org")),
    ("CLIENT_UNNAMED", build_plain(received=RECEIVED_TEMPLATE.format("desktop (unknown"))),
    ("BASE64_BROKEN", build_plain("SGVsbG8*!gd29y=bGQ", content_transfer_encoding="base64")),
    ("LIMIT_REACHED", b"X-Padding: x\r\n" * 6000 + build_plain()),
    # These are measured for every model, and the starter relies on their names.
    ("TO_SENDER", build_plain(to="sender@example.org")),
    ("DATE_MALFORMED", build_plain(date="04-24-2026")),
    ("MESSAGE_ID_MALFORMED", build_plain(message_id="<1")),
    ("HIGH_PRIORITY", build_plain(x_priority="1")),
    ("HELO_NO_DOMAIN", build_plain(received=RECEIVED_TEMPLATE.format("desktop (unknown"))),
    ("HEADER_REPEATED", b"From: other@example.net\r\n" + build_plain()),
    ("MADE_UP_TAGS", build_html("<qa><qb><qc><qd><qe>")),
    ("DMARC_FAILED", build_plain(authentication_results="mx.example.com; dmarc=fail header.from=example.org")),
]

NEGATIVE_CASES = [
    ("LURE_ACCOUNT", build_plain("Dear Sir, kindly note the service disruption on Sunday.")),
    ("SUBJECT_HAS_TIMESTAMP", build_plain(subject="Maintenance 7/12/2026 23:00:00")),
    ("NAME_POSES_AS_IT", build_plain(from_="IT Helpdesk <it@example.com>")),
    ("LINK_HAS_RECIPIENT", build_link("https://other.example/?e=user@example.com", "Unsubscribe")),
    ("GREETS_ADDRESS", build_plain("Dear Ann, hello.", to="ann@example.com")),
    ("LURE_CALLBACK", build_plain(CALLBACK)),
    ("LURE_ACCOUNT", build_plain(f"The match is suspended. {NEUTRAL_TEXT * 15} Verify your details.")),
    ("LURE_NAMES_BRAND", build_plain("Netflix: your payment failed. Update your payment.", from_="a@netflix.com")),
    ("LURE_LEADS_ELSEWHERE", build_html('Account locked. Verify your account <a href="https://example.org/">here</a>')),
    ("SENDER_VERIFIED", build_plain(from_="a@gmail.com", authentication_results=DMARC_PASS.format("gmail.com"))),
    ("FROM_MALFORMED", build_plain(from_='"Doe, Jane" <jane@example.org>')),
    ("FROM_MALFORMED", build_plain(from_="=?utf-8?Q?M=C3=BCller=2C_Hans?= <hans@example.org>")),
    ("FROM_MALFORMED", build_plain(from_="jane@example.org (Doe, Jane)")),
    ("FROM_MALFORMED", build_plain(from_="Anna <anna@example.xn--p1ai>")),
    (
        "FROM_NO_DOMAIN",
        build_plain("See https://example.org/", from_="root@backup", received=RECEIVED_TEMPLATE.format("a (a.b.net")),
    ),
    ("FROM_RANDOM_DOMAIN", build_plain(from_="a@herbstschmuck.example")),
    ("FROM_RANDOM_DOMAIN", build_plain(from_="a@szczepanczyk.example")),
    ("FROM_BAIT_DOMAIN", build_plain(from_="a@smith-accounting.example")),
    ("NAME_DISGUISED", build_plain(from_="ｓｈｏｐ案内 <a@example.org>")),
    ("NAME_OTHER_DOMAIN", build_plain(from_='"Example.org" <news@mail.example.org>')),
    ("BRAND_IMPERSONATED", build_plain(from_="Facebook <security@facebookmail.com>")),
    ("BRAND_IMPERSONATED", build_plain(from_='"Amazon.co.uk" <orders@amazon.co.uk>')),
    ("BRAND_IMPERSONATED", build_plain(from_="Chase Miller <chase@example.org>")),
    ("REPLY_TO_FREE_MAIL", build_plain(from_="jane@gmail.com", reply_to="Jane <Jane@gmail.com>")),
    ("LINK_MISMATCH", build_link("https://u1.ct.sendgrid.net/ls/click?upn=a", "https://example.org/reset")),
    ("LINK_MISMATCH", build_link("https://click.example.net/a", "www.example.org")),
    ("LINK_MISMATCH", build_link("https://example.net/?to=example.org", "www.example.org")),
    ("LINK_MISMATCH", build_link("https://www.amazon.de/", "www.amazon.com")),
    ("LINK_MISMATCH", build_link("https://example.net/", "Example.com")),
    ("LINK_NUMERIC", build_link("http://192.168.1.20/status")),
    ("LINK_NUMERIC", build_link("http://100.64.0.1/")),
    ("LINK_NUMERIC", build_link("http://[fd00::1]/")),
    ("BRAND_IMPERSONATED", build_plain(from_="Sparkasse <info@sparkasse-hannover.de>")),
    ("BRAND_IMPERSONATED", build_plain(from_="Microsoft <a@microsoftonline.com>")),
    ("TO_SENDER", build_plain(to="other.sender@example.org, sender@example.org.uk")),
    ("LINK_OPEN_HOST", build_link("https://s3.amazonaws.com/bucket/invoice.pdf?key=1")),
    ("LINK_THROWAWAY", build_link("https://example.shop/", from_="a@example.shop")),
    ("HIDDEN_TEXT", build_html(f'<div style="display:none">New this week{"&zwnj;&nbsp;&#847; " * 300}</div>')),
    ("SUBJECT_DISGUISED", build_plain(subject="🅿️ Новости: café 👨‍👩‍👧")),
    ("SUBJECT_SHOUTS", build_plain(subject="PDFのご案内")),
    ("LURE_DISGUISED", build_plain("And the W I N N E R is")),
    ("DMARC_FAILED", build_plain(authentication_results="mx.example.net; dmarc=fail header.from=example.org")),
]


@pytest.mark.parametrize(("name", "raw"), POSITIVE_CASES, ids=[name for name, _ in POSITIVE_CASES])
def test_indicator_fires(name, raw):
    assert name in find_indicators(raw)


@pytest.mark.parametrize(("name", "raw"), NEGATIVE_CASES, ids=[name for name, _ in NEGATIVE_CASES])
def test_similar_legitimate_mail_does_not_fire(name, raw):
    assert name not in find_indicators(raw)


def test_every_weighted_indicator_has_a_case_and_a_description():
    # The attachment reader and the signal providers have their own tests.
    external_names = {name for name in WEIGHTED_NAMES if re.search("ATTACH|ARCHIVE|QR_CODE", name)} | set(
        SIGNAL_WEIGHTS
    )
    assert WEIGHTED_NAMES - external_names == {name for name, _ in POSITIVE_CASES}
    assert all(describe_indicator(name) != name.lower().replace("_", " ") for name in WEIGHTED_NAMES)


MISMATCH = ("https://other.example/in", "https://www.paypal.com/signin")
MANY_LINKS = "".join(f'<a href="https://site{number}.example/">a</a>' for number in range(40))


@pytest.mark.parametrize(
    ("name", "raw"),
    [
        ("LURE_FORTUNE", build_plain(FORTUNE, list_post="<mailto:list@example.org>")),
        ("LURE_FORTUNE", build_plain(FORTUNE, subject="Re: Hello", in_reply_to="<1@example.com>")),
        ("LURE_FORTUNE", build_plain(FORTUNE, from_="mailer-daemon@example.org")),
        ("LURE_FORTUNE", build_html(FORTUNE + MANY_LINKS)),
        ("LINK_MISMATCH", build_link(*MISMATCH, list_unsubscribe="<https://other.example/u>")),
        ("LINK_MISMATCH", build_link(MISMATCH[0] + "?id=SqmLpocBlkWcX5qfA5OrQxmHLiXPzX", MISMATCH[1])),
        ("LINK_MISMATCH", build_link("https://click.other.example/", MISMATCH[1])),
        ("FROM_RANDOM_DOMAIN", build_plain(from_="XQZW Global <a@xqzwglobal.example>")),
        ("LINK_OPEN_HOST", build_html(MANY_LINKS + '<a href="https://a.pages.dev/">a</a>')),
        ("BRAND_IMPERSONATED", build_plain(from_="PayPal via Secure Mail <a@example.org>")),
        ("BRAND_IMPERSONATED", build_plain(from_="PayPal <service_at_paypal_com@example.org>")),
        ("REPLY_TO_FREE_MAIL", build_plain(reply_to="a@gmail.com", list_post="<mailto:list@example.org>")),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_sender_controlled_fact_weakens_evidence_without_erasing_it(name, raw):
    assert 0.25 < find_indicators(raw)[name] < 1


def test_footer_links_to_the_sender_do_not_excuse_the_action_link():
    footer = '<a href="https://example.org/help">Help</a>' * 5
    raw = build_html(f'Your account is locked. <br><a href="https://other.example/">Verify your account</a> {footer}')
    assert get_indicator_evidence(parse_message(raw))["LURE_LEADS_ELSEWHERE"] == "https://other.example/"


def test_lure_in_an_attachment_counts_under_an_empty_body():
    message = parse_message(build_plain(""))
    message.attachment_text = "Your antivirus subscription was renewed for $499.99. Call +1 555 0100 to cancel"
    indicators = extract_indicators(message)
    assert indicators["LURE_IN_ATTACHMENT"] == indicators["LURE_CALLBACK"] > 0.5
    message.attachment_text = "Either party may suspend the account immediately. Termination requires notice."
    assert "LURE_IN_ATTACHMENT" not in extract_indicators(message)


def test_lure_is_found_behind_padding():
    assert find_indicators(build_plain(NEUTRAL_TEXT * 100 + FORTUNE + NEUTRAL_TEXT * 20))["LURE_FORTUNE"] > 0.7


def test_lexicon_phrases_are_in_normalized_form():
    unmatchable = [
        phrase
        for phrase in load_lexicon().phrases
        if normalize_text(fold_text(phrase.removesuffix("*"), create_findings())) != f" {phrase.strip('*')} ".encode()
    ]
    assert [phrase for phrase in unmatchable if "0" not in phrase] == []


def test_neutral_message_has_no_indicators():
    assert find_indicators(build_plain()) == {}
    assert find_indicators(build_link("https://www.example.org/", "www.example.org")) == {"SENDER_CONSISTENT": 1}


def test_display_name_raises_one_indicator():
    assert find_indicators(build_plain(from_='"example.com" <a@example.org>')) == {"NAME_POSES_AS_RECIPIENT": 0.6}


pieces = st.sampled_from([*'<>@,."#:/-_ ()[]%', "PayPal", "example.com", "www.", "http://", "gmail.com", "1", "é", "а"])
texts = st.lists(pieces, max_size=12).map("".join)


@given(texts, texts, texts, texts, texts, texts)
def test_any_header_or_link_gives_non_negative_numbers(author, to, reply_to, subject, url, label):
    raw = build_link(f"http://{url}", label, from_=author, to=to, reply_to=reply_to, subject=subject)
    assert all(value >= 0 for value in extract_indicators(parse_message(raw)).values())


def test_each_lure_has_a_bit_in_a_c_integer():
    assert len(LURES) <= 31
