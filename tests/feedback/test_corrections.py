import random

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from filterd.common.trust import TrustBoundary
from filterd.feedback.corrections import Corrections
from filterd.feedback.fingerprint import Fingerprint, Sample
from filterd.feedback.matching import Correction
from filterd.mail.message import parse_message
from filterd.store.records import ReportRecord
from testkit.samples import HAM_WORDS, build_ham, build_message, build_spam

AUTHSERV = "mx.example.org"
SPAM, TAG_ONLY, HAM = Correction(True, True), Correction(True, False), Correction(False, False)
NOTICE = """Your parcel has left our warehouse and will reach you soon. Someone must be at home to sign for it, since
the driver cannot leave it with a neighbour. If the day does not suit you, choose another one on our page, where you
can also follow the van on a map. Thank you for shopping with us; we hope that you enjoy what you have bought."""
SPAM_TEXT = (
    "You have won our grand lottery, so answer today with your full name, bank details and a scan of your passport."
)


def build_notice(name="Ann", day="Monday 3 March", link="https://t.shop.example/a1", more="", **headers):
    fields = {
        "from_": "orders@shop.example",
        "subject": f"{name}, your parcel is on its way",
        "to": f"{name}@x.example",
    }
    body = f'<p>Dear {name},<p>{day}<p>{NOTICE}<p><a href="{link}">Track it</a> at {link}{more}'
    return build_message(body, "text/html; charset=utf-8", **fields | headers)


def build_copy(**changes):
    return build_notice(
        **{"name": "Roberto Diaz", "day": "Friday 28 July", "link": "https://u.shop.example/zz9"} | changes
    )


def build_verified_headers(domain):
    return {"authentication_results": f"{AUTHSERV}; dmarc=pass header.from={domain}", "from_": f"orders@{domain}"}


def build_lookup(*reports):
    """Each report is (raw, label) or (raw, label, user). Returns a look-up."""

    def build_record(revision, raw, label, user=""):
        read = parse_message(raw, TrustBoundary(AUTHSERV))
        return ReportRecord(read.identity, user, label, revision, 0, Fingerprint.from_message(read).serialize())

    corrections = Corrections(build_record(revision, *report) for revision, report in enumerate(reports))
    return lambda raw, to=None: (
        (found := corrections.find_matches(parse_message(raw, TrustBoundary(AUTHSERV)))) and found.get_correction(to)
    )


@pytest.mark.parametrize(("label", "expected"), [("spam", SPAM), ("ham", HAM)])
def test_a_report_covers_near_copies_and_nothing_else(label, expected):
    find_correction = build_lookup((build_notice(), label), (build_spam(0), label), (build_ham(0), label))
    assert find_correction(build_notice()) == find_correction(build_copy()) == expected
    assert not any(find_correction(make(number)) for make in (build_ham, build_spam) for number in range(1, 200))


@pytest.mark.parametrize(
    "clone",
    [
        build_copy(link="https://shop.example.evil.example/a1"),
        build_copy(more='<a href="http://192.0.2.1/">Pay</a>'),
        build_copy(
            more="".join(f'<a href="https://shop.example/{n}"></a>' for n in range(300)) + '<a href="http://e.example">'
        ),
        build_copy(more="<p>" + "Call this number at once. " * 100),
        build_copy(from_="orders@sh0p.example"),
        build_copy(reply_to="orders@evil.example"),
        build_copy(more=" Pay at https://evil.example/pay"),
        build_copy(more=" Pay at evil.example/pay"),
        build_copy(more=" Pay at 192.0.2.7/pay"),
        build_copy(more='<form action="https://evil.example/pay"><input name=card></form>'),
        build_copy(more='<map name=m><area href="https://evil.example/pay"></map>'),
        build_copy(more='<img src="https://evil.example/offer.png">'),
        build_copy(more='<a href="mailto:pay@evil.example">Reply</a>'),
        build_copy(link="https://shop.example/out?to=https%3A%2F%2Fevil.example"),
        build_copy(more=" Call +1 202 555 0143"),
        build_copy(more=" Send to bc1qar0srrr7xfkvy5l643lydnw9re59gtzzwf5mdq"),
        build_copy(more=f"<p>{SPAM_TEXT}"),
        build_copy(more=f'<div style="display:none">{SPAM_TEXT}</div>'),
    ],
    ids=len,
)
def test_ham_report_does_not_cover_added_content_or_destinations(clone):
    assert build_lookup((build_notice(), "ham"))(clone) is None


@pytest.mark.parametrize("word_count", [300, 3000])
def test_ham_report_does_not_cover_spam_after_the_reported_text(word_count):
    text = " ".join(random.Random(0).choices(HAM_WORDS, k=word_count))
    find_correction = build_lookup((build_message(text), "ham"))
    assert find_correction(build_message(f"{text} {SPAM_TEXT}")) is None


def test_unverified_copy_may_not_change_a_link_to_a_shared_host():
    find_correction = build_lookup((build_notice(more='<a href="https://forms.example/f/shop">Survey</a>'), "ham"))
    assert find_correction(build_copy(more='<a href="https://forms.example/f/shop?user=2">Survey</a>')) == HAM
    assert find_correction(build_copy(more='<a href="https://forms.example/f/evil">Survey</a>')) is None


@pytest.mark.parametrize("label", ["spam", "ham"])
def test_fingerprint_of_the_first_release_covers_copies_but_no_clones(label):
    reported = parse_message(build_notice())
    packed = msgspec.msgpack.encode(msgspec.structs.astuple(Fingerprint.from_message(reported))[:14])
    corrections = Corrections([ReportRecord(reported.identity, "", label, 1, 0, packed)])
    assert corrections.find_matches(parse_message(build_copy())).get_correction(None) == (
        SPAM if label == "spam" else HAM
    )
    for more in (" Call 202 555 0143", " Pay at evil.example/pay", f"<p hidden>{SPAM_TEXT}", f"<p>{SPAM_TEXT}"):
        assert corrections.find_matches(parse_message(build_copy(more=more))).get_correction(None) != HAM


def test_ham_report_does_not_cover_a_verified_copy_with_a_suspicious_attachment():
    reported, copy = (
        parse_message(build(**build_verified_headers("shop.example")), TrustBoundary(AUTHSERV))
        for build in (build_notice, build_copy)
    )
    assert Fingerprint.from_message(reported).covers_copy(Sample(copy))
    copy.attachment_evidence["RISKY_ATTACHMENT"] = "run.js in order.zip is a .js file"
    assert not Fingerprint.from_message(reported).covers_copy(Sample(copy))


def test_a_copy_of_verified_ham_must_be_verified():
    find_correction = build_lookup((build_notice(**build_verified_headers("shop.example")), "ham"))
    assert (find_correction(build_copy(**build_verified_headers("shop.example"))), find_correction(build_copy())) == (
        HAM,
        None,
    )


def test_reported_phishing_never_holds_the_genuine_message():
    find_correction = build_lookup((build_notice(link="https://evil.example/a"), "spam"))
    assert find_correction(build_copy(link="https://evil.example/b", from_="other@example.net")) == TAG_ONLY
    assert find_correction(build_copy(link="https://evil.example/b")) == SPAM
    assert find_correction(build_copy()) == TAG_ONLY
    assert find_correction(build_copy(**build_verified_headers("shop.example"))) is None


def test_reported_phone_scam_does_not_affect_the_sender_that_it_imitates():
    phone = " Call 202 555 0143."
    find_correction = build_lookup((build_notice(from_="billing@evil.example", more=phone), "spam"))
    assert (
        find_correction(build_copy()) is find_correction(build_copy(**build_verified_headers("shop.example"))) is None
    )
    assert find_correction(build_copy(more=phone, **build_verified_headers("other.example"))) is None
    assert find_correction(build_copy(from_="other@example.net", more=phone)) == TAG_ONLY
    assert find_correction(build_copy(from_="billing@evil.example", more=phone)) == SPAM


def test_reported_forgery_never_holds_the_genuine_message():
    find_correction = build_lookup((build_notice(more=" Call 202 555 0143."), "spam"))
    assert (find_correction(build_copy()), find_correction(build_copy(**build_verified_headers("shop.example")))) == (
        TAG_ONLY,
        None,
    )


def test_reply_or_forward_is_not_a_near_copy():
    find_correction = build_lookup((build_notice(), "spam"))
    assert find_correction(build_notice(from_="ann@example.org", subject="Fwd: Ann, your parcel is on its way")) is None
    assert find_correction(build_notice(from_="ann@example.org", in_reply_to="<1@shop.example>")) is None


def test_a_shared_footer_or_stock_phrase_makes_no_copy():
    footer = " ".join(random.Random(0).choices(HAM_WORDS, k=150))
    find_correction = build_lookup(
        (build_message(f"Buy my cheap pills\n{footer}", subject="Pills"), "spam"),
        (build_message("See the attachment.", subject="Invoice"), "spam"),
    )
    assert find_correction(build_message(f"Are we meeting later?\n{footer}", subject="Lunch")) is None
    assert find_correction(build_message("See the attachment.", subject="Invoice", from_="ann@example.com")) is None
    assert find_correction(build_message("I paid this on Friday.", subject="Invoice")) is None
    assert find_correction(build_message("See the attachment.", subject="Invoice 2", to="bob@example.com")) == SPAM


def test_text_without_spaces_has_near_copies():
    def build_chinese_message(seed, name):
        text = "".join(map(chr, random.Random(seed).choices(range(0x4E00, 0x5200), k=200)))
        return build_message(f"尊敬的{name}：{text}", from_=f"{ord(name[0])}@example.net")

    find_correction = build_lookup((build_chinese_message(1, "王先生"), "spam"))
    assert (
        find_correction(build_chinese_message(1, "李女士")),
        find_correction(build_chinese_message(2, "王先生")),
    ) == (TAG_ONLY, None)


def test_a_users_report_is_theirs_alone_and_never_holds():
    find_correction = build_lookup((build_notice(), "spam", "ann@example.org"), (build_notice(), "ham", "root"))
    assert (
        find_correction(build_copy(), b"Ann+shop@Example.org")
        == find_correction(build_notice(), b"ann@example.org")
        == TAG_ONLY
    )
    assert find_correction(build_copy(), b"root@example.org") == HAM
    assert find_correction(build_copy(), b"ann@example.com") is find_correction(build_copy()) is None


def test_the_latest_report_wins_unless_another_is_on_the_very_message():
    find_correction = build_lookup((build_notice(), "spam"), (build_copy(), "ham"))
    assert (
        find_correction(build_notice()),
        find_correction(build_copy()),
        find_correction(build_copy(name="Eve")),
    ) == (SPAM, HAM, HAM)
    assert (
        build_lookup((build_notice(), "spam"), (build_notice(), "ham", "ann"))(build_copy(), b"ann@example.org") == HAM
    )
    assert (
        build_lookup((build_notice(), "ham", "ann"), (build_notice(), "spam"))(build_copy(), b"ann@example.org") == SPAM
    )


@given(st.binary(max_size=300) | st.text().map(build_message))
def test_any_message_can_be_reported_and_looked_up(raw):
    find_correction = build_lookup((raw, "spam"), (b"Subject: x\n\n" + raw, "ham"))
    assert find_correction(raw) == SPAM
    assert find_correction(b"To: other@example.org\n" + raw) in (SPAM, TAG_ONLY, HAM, None)
