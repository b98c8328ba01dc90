"""Headers, encodings, charsets and parts, whole and damaged."""

import base64
from email.message import EmailMessage

import pytest
from hypothesis import given
from hypothesis import strategies as st

from filterd.mail.message import parse_message
from testkit.samples import build_message
from tests.mail.builders import build_multipart, build_nested, build_part, get_findings, list_attachments


def encode_base64(text, charset="utf-8"):
    return base64.b64encode(text.encode(charset)).decode()


@pytest.mark.parametrize(
    ("header", "shown"),
    [
        (b"=?utf-8?Q?Caf=C3=A9_at_noon?=", "Café at noon"),
        (b"=?ISO-8859-1?b?Q2Fm6Q==?= at noon", "Café at noon"),
        (b"=?utf-8?q?Caf=C3?=\r\n\t=?utf-8?q?=A9?=", "Café"),
        (b"=?utf-8?q?one?= =?koi8-r?q?_=C4=D7=C1?=", "one два"),
        (b"=?utf-8*en?q?Hello?=", "Hello"),
        (b"=?utf-8?B?Q2Fmw6k?=", "Café"),
        (b"=?utf-8?q?two words?=", "two words"),
        (b"=?no-such?q?Caf=E9?=", "Café"),
        (b"=?utf-8?q?never closed", "=?utf-8?q?never closed"),
        (b"=?utf-8?q?one=0D=0Aline?=", "one line"),
        (b"Caf\xc3\xa9 \xc3\xa0 deux", "Café à deux"),
        (b"Caf\xe9", "Café"),
    ],
)
def test_subjects(header, shown):
    assert parse_message(b"Subject: " + header + b"\r\n\r\nHello").subject == shown


def test_a_raw_subject_is_read_in_the_bodys_charset():
    raw = "Subject: Привет\nContent-Type: text/plain; charset=windows-1251\n\nКак дела".encode("cp1251")
    assert (parse_message(raw).subject, parse_message(raw).text) == ("Привет", "Как дела")


@pytest.mark.parametrize(
    ("header", "author"),
    [
        ("Anna <Anna@Mail.Example.co.uk>", ("Anna", "anna@mail.example.co.uk", "example.co.uk")),
        ("anna@example.org (Anna)", ("Anna", "anna@example.org", "example.org")),
        ('"<boss@example.com>" <a@example.net>', ("<boss@example.com>", "a@example.net", "example.net")),
        (
            f"=?utf-8?b?{encode_base64('<b@example.com>')}?= <a@example.net>",
            ("<b@example.com>", "a@example.net", "example.net"),
        ),
        ("Zoë <zoë@example.org>", ("Zoë", "zoë@example.org", "example.org")),
        ("Nobody", ("Nobody", "", "")),
        ("<>", ("", "", "")),
    ],
)
def test_authors(header, author):
    assert parse_message(build_message(from_=header)).author == author


def test_a_second_from_is_a_finding():
    parsed = parse_message(b"From: a@example.org\nFrom: b@example.net\n\nHello")
    assert (parsed.sender, get_findings(parsed)) == ("a@example.org", {"HEADER_REPEATED"})


@pytest.mark.parametrize(
    ("label", "codec", "text", "findings"),
    [
        ("koi8-r", "koi8-r", "Привет", set()),
        ('"GB2312"', "gbk", "會議", set()),
        ("ks_c_5601-1987", "cp949", "회의", set()),
        ("x-sjis", "shift_jis", "会議", set()),
        ("iso-2022-jp", "iso-2022-jp", "会議", set()),
        ("iso-8859-1", "cp1252", "5 €", set()),
        ("us-ascii", "utf-8", "Привет", set()),
        ("", "utf-8", "Привет", set()),
        ("utf-8", "cp1252", "5 €", {"CHARSET_WRONG"}),
        ("martian", "utf-8", "Привет", {"CHARSET_UNKNOWN"}),
        ("punycode", "ascii", "hello-there", {"CHARSET_UNKNOWN"}),
        ("base64", "ascii", "aGk=", {"CHARSET_UNKNOWN"}),
        ("utf-16", "ascii", "plain words", {"CHARSET_WRONG"}),
    ],
)
def test_charsets(label, codec, text, findings):
    parsed = parse_message(f"Content-Type: text/plain; charset={label}\n\n".encode() + text.encode(codec))
    assert (parsed.text, get_findings(parsed)) == (text, findings)


def test_one_bad_byte_does_not_corrupt_utf_8():
    raw = "Content-Type: text/plain; charset=utf-8\n\nПривет, как дела".encode() + b"\xff"
    assert parse_message(raw).text == "Привет, как дела\ufffd"


def test_a_lists_footer_after_base64_does_not_corrupt_utf_8():
    parsed = parse_message(
        build_message(
            encode_base64("Grüße!!") + "\nTo leave this list, write to its owner", content_transfer_encoding="base64"
        )
    )
    assert parsed.raw_text.startswith("Grüße!!")


def test_html_may_name_its_own_charset():
    raw = b'Content-Type: text/html\n\n<meta charset="koi8-r">' + "Привет".encode("koi8-r")
    assert parse_message(raw).text == "Привет"


@pytest.mark.parametrize(
    ("encoding", "body", "text", "findings"),
    [
        ("base64 ", "SGVsbG8g\ndGhlcmU=", "Hello there", set()),
        ("base64", "SGVs bG8g \n\tdGhlcmU=", "Hello there", set()),
        ("base64", "SGVsbG8gdGhlcmU", "Hello there", {"BASE64_BROKEN"}),
        ("base64", "SGVs!bG8g*dGhlcmU=", "Hello there", {"BASE64_BROKEN"}),
        ("base64", "SGVsbG8=IHRoZXJl", "Hello there", {"BASE64_BROKEN"}),
        ("base64", "SGVsbG8gd", "Hello", {"BASE64_BROKEN"}),
        ("quoted-printable", "Hel=\nlo th= \t\nere =3d =ZZ", "Hello there = =ZZ", set()),
        ("quoted-printable", "При=\nвет =D0=B4=D0=B0", "Привет да", set()),
        ("x-uuencode", "begin 644 a\n+2&5L;&\\@=&AE<F4`\n`\nend", "Hello there", set()),
        ("no-such", "Hello", "Hello", set()),
    ],
)
def test_transfer_encodings(encoding, body, text, findings):
    parsed = parse_message(build_message(body, content_transfer_encoding=encoding))
    assert (parsed.text, get_findings(parsed)) == (text, findings)


@pytest.mark.parametrize("content_type", ["text/html charset=utf-8", "TEXT / HTML", '"text/html"', "text/html;;;"])
def test_a_malformed_content_type_is_still_html(content_type):
    assert parse_message(build_message("<b>Hello</b>", content_type)).text == "Hello"


def test_html_gives_text_links_and_pictures():
    parsed = parse_message(
        build_message(
            '<h1>Fish &amp; chips</h1>for&nbsp;&euro;5<br><A HREF="https://me@Shop.Example.com:8/Menu?a&copy=1">the'
            " <b>m&#101;nu</b></a><img src=http://192.0.2.1/A.png><a href='mailto:a@example.org'>write</a> 1 < 2",
            "text/html",
        )
    )
    assert parsed.words.decode() == "Fish & chips for €5 the menuwrite 1 < 2"
    [link], [picture] = parsed.links, parsed.pictures
    assert (link.label, link.host, link.domain) == ("the menu", "shop.example.com", "example.com")
    assert (link.obscured, link.has_port, link.path) == (True, True, "/Menu?a&copy=1")
    assert (picture.url, picture.domain) == ("http://192.0.2.1/A.png", "")
    assert parsed.raw_text.startswith("<h1>Fish &amp; chips")


def test_plain_text_keeps_its_angle_brackets_and_gives_links():
    text = "<b>&amp;</b> (https://example.org/a) and www.example.net."
    parsed = parse_message(build_message(text))
    assert (parsed.text, parsed.link_domains) == (text, {"example.org", "example.net"})


@pytest.mark.parametrize(
    ("disposition", "name"),
    [
        ('attachment; filename="a \\"b\\"; c.pdf"', 'a "b"; c.pdf'),
        ("attachment; filename*=koi8-r'ru'%C4%C1.pdf", "да.pdf"),
        ("attachment;\n filename*1=.exe;\n filename*0*=utf-8''caf%C3%A9", "café.exe"),
        (f'inline; filename="=?utf-8?b?{encode_base64("да.pdf")}?="', "да.pdf"),
        (f'attachment; filename="{"a" * 3000}.exe"', "a" * 996 + ".exe"),
        ("attachment", ""),
    ],
    ids=lambda value: value[:30],
)
def test_attachments_keep_their_type_and_name(disposition, name):
    attached = build_part("secret words", "application/pdf", content_disposition=disposition)
    parsed = parse_message(build_multipart("mixed", build_part("Hello"), attached))
    assert (parsed.text, list_attachments(parsed)) == ("Hello", [("application/pdf", name)])
    assert parsed.attachments[0].read_content(6) == b"secret"


def test_the_reader_is_shown_one_alternative_and_every_inline_part():
    related = build_nested(
        "related", build_part("<p>rich</p>", "text/html"), build_part("", "image/png"), boundary="deep"
    )
    attached = build_part("attached", content_disposition="attachment")
    parsed = parse_message(
        build_multipart(
            "mixed", build_nested("alternative", build_part("poor"), related), build_part("footer"), attached
        )
    )
    assert parsed.words == b"rich footer"
    assert parsed.outline[:4] == ["multipart/mixed", "multipart/alternative", "text/plain", "multipart/related"]
    assert get_findings(parsed) == set()


def test_an_empty_html_alternative_falls_back_to_the_text():
    assert (
        parse_message(build_multipart("alternative", build_part("Hello"), build_part("", "text/html"))).text == "Hello"
    )


@pytest.mark.parametrize("encoding", ["7bit", "base64"])
def test_an_attached_message_is_read_but_not_its_headers(encoding):
    inner = "Subject: inner\nContent-Type: text/html\n\n<p>forwarded</p>"
    enclosed = build_part(
        encode_base64(inner) if encoding == "base64" else inner, "message/rfc822", content_transfer_encoding=encoding
    )
    parsed = parse_message(build_multipart("mixed", build_part("see below"), enclosed))
    assert (parsed.subject, parsed.words) == ("Hello", b"see below forwarded")


def test_a_digest_holds_messages():
    assert (
        parse_message(build_multipart("digest", "\nSubject: one\n\nfirst", "\nSubject: two\n\nsecond")).words
        == b"first second"
    )


@pytest.mark.parametrize(
    ("boundary", "body", "words", "findings"),
    [
        ("b", "preamble\n--b \t\n\none\n--bb\n--b--\nepilogue", b"one --bb", set()),
        ('"a:b"', "--a:b\nContent-Type: text/plain\n--a:b\n\none\n--a:b--", b"one", set()),
        ("b", "--b\n--b\none\n--b--", b"one", set()),
        ("b", "--b\nstray line\nContent-Transfer-Encoding: base64\n\nb25l\n--b--", b"one", set()),
        ("b", "--b\n\none\n--b\n\ntwo", b"one two", {"MULTIPART_UNCLOSED"}),
        ("b", "one\n--other\ntwo", b"one --other two", {"BOUNDARY_MISSING", "MULTIPART_UNCLOSED"}),
        ('""', "one\n--\ntwo", b"one -- two", {"BOUNDARY_MISSING", "MULTIPART_UNCLOSED"}),
        ("b", "--b\nContent-Type: multipart/mixed; boundary=c\n\n--c\n\none\n--b\n\ntwo\n--b--", b"one two", set()),
    ],
)
def test_boundaries(boundary, body, words, findings):
    parsed = parse_message(build_message(body, f"multipart/mixed; boundary={boundary}"))
    assert (parsed.words, get_findings(parsed)) == (words, findings)


WORDS = st.lists(st.sampled_from(["hello", "привет", "会議", "a=b", "From", "--", ".", "<b>", "\n"]), min_size=1)


@given(WORDS, WORDS, st.sampled_from(["8bit", "base64", "quoted-printable"]), st.binary(max_size=50))
def test_what_the_standard_library_writes_is_read_back(subject, text, encoding, attachment):
    written = EmailMessage()
    written["Subject"] = " ".join(" ".join(subject).split())
    written.set_content(" ".join(text), cte=encoding)
    written.add_attachment(attachment, "application", "pdf", filename="отчёт.pdf")
    parsed = parse_message(written.as_bytes())
    assert parsed.subject.replace(" ", "") == "".join(subject).replace("\n", "")
    assert parsed.words.decode().split() == " ".join(text).split()
    assert list_attachments(parsed) == [("application/pdf", "отчёт.pdf")]
