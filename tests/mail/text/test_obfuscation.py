"""A disguised message reads as the plain one, and a finding names the trick."""

import base64
import quopri
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from filterd.mail.findings import create_findings
from filterd.mail.message import fold_text, parse_message
from testkit.samples import build_message
from tests.mail.builders import build_multipart, build_part, get_findings

SPAM_TEXT = "Cheap viagra and exclusive replica watches, to a happy few: claim your prize today!"
FOLDED = SPAM_TEXT.lower().encode()
HAM_TEXT = (
    "The committee agreed to move the rehearsal to Thursday evening, because the library closes early. "
    "Please bring the second chapter and any questions about the timetable or the garden budget."
)


def insert_between_letters(filler):
    return re.sub(r"(?<=\w)(?=\w)", filler, SPAM_TEXT)


def shift_letters(first_small, first_capital):
    return re.sub(
        "[a-zA-Z]", lambda c: chr(ord(c[0]) + (first_small - 97 if c[0].islower() else first_capital - 65)), SPAM_TEXT
    )


OBFUSCATIONS = {
    "cyrillic": (SPAM_TEXT.translate(str.maketrans("aeopcyxC", "аеорсухС")), "LOOK_ALIKE_LETTERS"),
    "greek": (SPAM_TEXT.translate(str.maketrans("oiva", "οινα")), "LOOK_ALIKE_LETTERS"),
    "bold": (shift_letters(0x1D41A, 0x1D400), "STYLED_LETTERS"),
    "circled": (shift_letters(0x24D0, 0x24B6), "STYLED_LETTERS"),
    "full width": (shift_letters(0xFF41, 0xFF21), "STYLED_LETTERS"),
    **{
        f"U+{ord(gap):04X}": (insert_between_letters(gap), "INVISIBLE_CHARACTERS")
        for gap in "\u200b\u200c\u200d\u2060\ufeff\u034f\u200e\ufe0f\u3164\U000e0041"
    },
    "zero width entity": (insert_between_letters("&#x200B;"), "INVISIBLE_CHARACTERS"),
    **{
        tags: (insert_between_letters(tags), "WORDS_SPLIT_BY_TAGS")
        for tags in ("<!-- x -->", "<!Qj>", "<qj>", "</qj>", "<b></b>", "<span>", "<wbr>", "<i hidden>x</i>")
    },
    **{mark: (insert_between_letters(mark), "WORDS_SPLIT_BY_MARKS") for mark in ".-_*|/~"},
    "uneven marks": (SPAM_TEXT.replace("viagra", "v-i-ag.r.a"), "WORDS_SPLIT_BY_MARKS"),
    "scattered marks": (
        "C.h.e.a.p v-i-a-g-r-a a_nd exclus*ive r.e.p.l.i.c.a wat.ch-es, to a ha.ppy few: claim your pri-ze today!",
        "WORDS_SPLIT_BY_MARKS",
    ),
    "spaces": (SPAM_TEXT.replace("viagra", "v i a g r a"), "WORDS_SPLIT_BY_MARKS"),
    "digits": (SPAM_TEXT.replace("viagra", "v1agr@").replace("prize", "pr1ze"), "LEET_WORDS"),
}


@pytest.mark.parametrize("name", OBFUSCATIONS)
def test_obfuscation_is_reversed_and_reported(name):
    text, finding = OBFUSCATIONS[name]
    parsed = parse_message(build_message(text, "text/html; charset=utf-8"))
    assert parsed.folded == FOLDED
    assert finding in get_findings(parsed)


def test_the_plain_message_has_no_findings():
    assert get_findings(parse_message(build_message(SPAM_TEXT))) == set()


@pytest.mark.parametrize(
    ("text", "folded"),
    [("Via<!Qj>gr@", b"viagra"), ("V-ag.r.a", b"vagra"), ("F.R.E.E!", b"free!"), ("Vïágrà", b"viagra")],
)
def test_well_known_spellings(text, folded):
    assert parse_message(build_message(text, "text/html; charset=utf-8")).folded == folded


@pytest.mark.parametrize(
    "text",
    [
        insert_between_letters("&shy;"),
        insert_between_letters("\u0332"),
        "".join(f"&#{ord(character)};" for character in SPAM_TEXT),
        "".join(f"&#x{'0' * 5000}{ord(character):x};" for character in SPAM_TEXT[:3]) + SPAM_TEXT[3:],
        SPAM_TEXT.replace(" ", "\u2003\n&nbsp;"),
        "\u200b &nbsp;<br>" * 10_000 + SPAM_TEXT,
    ],
    ids=["soft hyphens", "underlining", "entities", "long entities", "odd spaces", "blank padding"],
)
def test_invisible_changes_do_not_affect_the_text(text):
    assert parse_message(build_message(text, "text/html; charset=utf-8")).folded == FOLDED


@pytest.mark.parametrize("charset", ["utf-8", "utf-16", "utf-16be", "utf-7", "cp500", "iso-2022-jp"])
@pytest.mark.parametrize(
    ("encoding", "encode"),
    [
        ("base64", base64.encodebytes),
        ("BASE64 ", lambda data: b"\n".join(base64.b64encode(data[n : n + 3]) for n in range(0, len(data), 3))),
        ("quoted-printable", lambda data: b"=\n".join(b"=%02X" % byte for byte in data)),
        ("Quoted-Printable", quopri.encodestring),
    ],
)
def test_another_encoding_reads_the_same(charset, encoding, encode):
    body = encode(SPAM_TEXT.encode(charset)).decode()
    parsed = parse_message(build_message(body, f"text/plain; charset={charset}", content_transfer_encoding=encoding))
    assert parsed.folded == FOLDED


@pytest.mark.parametrize("order", [1, -1])
def test_a_harmless_alternative_is_not_read_but_is_named(order):
    parts = [build_part(HAM_TEXT), build_part(f"<p>{SPAM_TEXT}</p>", "text/html")]
    parsed = parse_message(build_multipart("alternative", *parts[::order]))
    assert parsed.folded == FOLDED
    assert "ALTERNATIVES_DIFFER" in get_findings(parsed)


@pytest.mark.parametrize("plain", [HAM_TEXT, "Open this message in a browser."])
def test_a_legitimate_alternative_is_no_finding(plain):
    parsed = parse_message(
        build_multipart("alternative", build_part(plain), build_part(f"<p>{HAM_TEXT}</p>", "text/html"))
    )
    assert "ALTERNATIVES_DIFFER" not in get_findings(parsed)


@pytest.mark.parametrize(
    "text",
    [
        "Здравствуйте! Мой отчёт о работе с сервером Linux будет в среду, а сор уберём.",
        "Καλημέρα, η συνάντηση για το νέο έργο είναι αύριο στο γραφείο.",
        "你好。会议改到星期四下午三点。请带上第二章。",
        "こんにちは。がんばってください。",
        "안녕하세요 회의는 목요일입니다",
        "שלום, הפגישה ביום חמישי",
        "write to anna@example.org about x86-64, e.g. the up-to-date mp3s at www.example.org/a/b",
    ],
)
def test_legitimate_text_keeps_its_letters(text):
    parsed = parse_message(build_message(text))
    assert parsed.folded.decode() == text.lower()
    assert get_findings(parsed) == set()


def test_joiners_in_persian_is_not_reported():
    assert get_findings(parse_message(build_message("می\u200cخواهم کتاب\u200cها"))) == set()


def test_latin_letters_in_a_russian_word_become_cyrillic():
    parsed = parse_message(build_message("Дешёвая paccылка писем"))
    assert parsed.folded.decode() == "дешёвая рассылка писем"
    assert "LOOK_ALIKE_LETTERS" in get_findings(parsed)


def test_a_subject_folds_as_a_body_does():
    assert fold_text("Ch\u200bеap  V1AGRA", create_findings()) == b"cheap viagra"


@given(
    st.lists(
        st.tuples(st.integers(0, len(SPAM_TEXT)), st.sampled_from(["\u200b", "\u2060", "<!--a-->", "<x>", "</i>"]))
    )
)
def test_invisible_characters_anywhere_change_nothing(insertions):
    characters = [*SPAM_TEXT, ""]
    for position, filler in insertions:
        characters[position] = filler + characters[position]
    assert parse_message(build_message("".join(characters), "text/html; charset=utf-8")).folded == FOLDED
