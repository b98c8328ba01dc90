"""Messages built to take time or memory. Each factory gives one of about `size` bytes.

The tests read small ones, and benchmarks/costly_mail.py times large ones.
"""

import base64
from collections.abc import Callable
from itertools import count, islice

HTML = "Content-Type: text/html; charset=utf-8\n\n"
MIXED = "Content-Type: multipart/mixed; boundary=b\n\n"
LOREM = "lorem ipsum dolor sit amet "

MessageFactory = Callable[[int], bytes]


def repeat_unit(before: str, unit: str, after: str = "") -> MessageFactory:
    """`unit` over and over. Each `{n}` in it gets a new number, which defeats caches."""

    def build(size: int) -> bytes:
        times = size // len(unit.encode(errors="surrogateescape"))
        if "{n}" in unit:
            middle = "".join(unit.replace("{n}", f"{number:x}") for number in islice(count(), times))[:size]
        else:
            middle = unit * times
        return (before + middle + after).encode(errors="surrogateescape")

    return build


def repeat_in_parts(head: str, unit: str, parts: int = 900) -> MessageFactory:
    """Spread over many parts, in case a limit holds for each alone."""
    return lambda size: MIXED.encode() + (b"\n--b\n" + repeat_unit(head, unit)(size // parts)) * parts


def repeat_in_headers(unit: str, start: str = "") -> MessageFactory:
    names = ("From", "Subject", "To", "Reply-To", "Content-Type", "Content-Disposition", "Date", "Message-ID")
    return lambda size: b"".join(repeat_unit(f"{name}: {start}", unit, "\n")(min(size // 8, 64_000)) for name in names)


def nest_in_base64(size: int) -> bytes:
    raw = repeat_unit("\n", LOREM)(min(size // 4, 1_000_000))
    for _ in range(4):
        raw = b"Content-Type: message/rfc822\nContent-Transfer-Encoding: base64\n\n" + base64.encodebytes(raw)
    return raw


def _format_encoding_header(encoding: str) -> str:
    return f"Content-Transfer-Encoding: {encoding}\n\n"


def _format_charset_header(name: str) -> str:
    return f"Content-Type: text/plain; charset={name}\n\n"


_MANY_CLASSES = "".join(f"<p class='a c{number}'>x</p>" for number in range(10_000))
_LONG_RULE = "<style>.a{" + "top:0;" * 10_000 + "}</style>"

COSTLY: dict[str, MessageFactory] = {
    # Lines
    "one long line": repeat_unit("\n", "a"),
    "one long line of words": repeat_unit("\n", LOREM),
    "line feeds": repeat_unit("\n", "\n", "a"),
    "bare carriage returns": repeat_unit("\n", "\r\r\n", "a"),
    "CRLF": repeat_unit("\n", "\r\n", "a"),
    "line feeds in a part": repeat_unit(MIXED + "--b\n", "\n", "a"),
    "NUL bytes": repeat_unit("\n", "\0"),
    "quoted From lines": repeat_unit("\n", ">From \n"),
    "quote marks": repeat_unit("\n>From \n", ">"),
    "mbox separators": repeat_unit("", "From \n"),
    "broken long lines": repeat_unit("\n", " " + "a" * 997 + "\n"),
    # Headers
    "short headers": repeat_unit("", "a:\n"),
    "distinct headers": repeat_unit("", "x-{n}: a\n"),
    "continuation lines": repeat_unit("Subject: a\n", " a\n"),
    "Received lines": repeat_unit("", "Received: from " + "(a{n} " * 150 + "\n"),
    "Authentication-Results": repeat_unit(
        "", "Authentication-Results: mx; " + "spf=pass header.d=a{n}.b (); " * 300 + "\n"
    ),
    "unfinished encoded words": repeat_in_headers("=?a "),
    "encoded words": repeat_in_headers("=?{n}?b?a?="),
    "quotes in headers": repeat_in_headers('"\\'),
    "brackets in headers": repeat_in_headers("<("),
    "at signs in headers": repeat_in_headers("a@"),
    "parameters": repeat_in_headers(";a{n}*0*=%", "text/plain"),
    "accents in headers": repeat_in_headers("\u0301\u0316"),
    # Parts
    "nested multiparts": repeat_unit("", "Content-Type: multipart/mixed; boundary={n}\n\n--{n}\n"),
    "nested messages": lambda size: b"Content-Type: message/rfc822\n\n" * 250 + repeat_unit("\n", LOREM)(size),
    "nested messages in base64": nest_in_base64,
    "empty parts": repeat_unit(MIXED, "--b\n"),
    "false boundaries": repeat_unit(MIXED, "--{n}\n"),
    "parts with dashed header lines": repeat_unit(
        MIXED, "--b\nContent-Type: multipart/a; boundary=c\n--c:\n\n" + "--c\n" * 9
    ),
    "nested parts with dashed header lines": repeat_unit(
        "".join(f"Content-Type: multipart/a; boundary={n}\n--x:\n\n--{n}\n" for n in range(49)), "\n-"
    ),
    "parts without a blank line": repeat_in_parts("", "a\n"),
    "parts full of headers": repeat_in_parts("", "a:\n"),
    "parts with stray header lines": repeat_unit(MIXED + "--b\n", "a\n" * 4000 + "Content-Type: a\n\n--b\n"),
    "parts with long names": repeat_in_parts("Content-Type: a/b; name=", "=?a?q?{n}?="),
    "parts of tags": repeat_in_parts(HTML, "<a b={n}>"),
    "parts of one tag": repeat_in_parts(HTML + "<p ", "a{n} "),
    "parts of entities": repeat_in_parts(HTML, "&x{n}"),
    "parts of look-alikes": repeat_in_parts("\n", "aа\u200b"),
    "alternatives": repeat_unit("Content-Type: multipart/alternative; boundary=b\n\n", "--b\n\nabc\n"),
    # Encodings
    "base64 padding": repeat_unit(_format_encoding_header("base64"), "aa="),
    "base64 padding in parts": repeat_in_parts(_format_encoding_header("base64"), "aa="),
    "base64 noise": repeat_unit(_format_encoding_header("base64"), "a!"),
    "uuencoded lines": repeat_unit(_format_encoding_header("x-uuencode"), "!AA\n"),
    "soft breaks": repeat_unit(_format_encoding_header("quoted-printable"), "= \n"),
    "equals signs and spaces": repeat_unit(_format_encoding_header("quoted-printable") + "=", " ", "a"),
    **{
        f"bad {name}": repeat_unit(_format_charset_header(name), "\udcff\udc81\udcd8\x1b")
        for name in ("utf-8", "utf-16", "utf-7", "big5")
    },
    "unmapped bytes": repeat_unit(_format_charset_header("windows-1252"), "\udc81"),
    "unmapped bytes in long lines": repeat_unit(_format_charset_header("utf-8"), "\udc81" * 998 + "\r\n "),
    "punycode": repeat_unit(_format_charset_header("punycode"), "a"),
    # Text
    "a pile of accents": repeat_unit("\na", "\u0301\u0316"),
    "a pile of Tibetan vowels": repeat_unit("\na\u0301", "\u0f73"),
    "every character": lambda size: ("\n" + "".join(map(chr, range(0x10000, 0x110000))) * 5)[: size // 4].encode(),
    "ligatures": repeat_unit("\n", "\ufdfa\u0301"),
    "zero-width characters": repeat_unit("\n", "\u200b"),
    "spaced letters": repeat_unit("\n", "a "),
    "separated letters": repeat_unit("\n", "a.b.c.d "),
    "marks before a word's end": repeat_unit("\na.b.c.d a.b.c.d a.b.c.d ", "(a.b"),
    "addresses": repeat_unit("\n", "http://a{n}.b/ www."),
    # HTML
    "nested tags": repeat_unit(HTML, "<div>"),
    "unclosed formatting": lambda size: repeat_unit(HTML, "<b a={n}>")(min(size // 2, 8000)) + b"<p>x" * (size // 8),
    "stray end tags": repeat_unit(HTML + "<b>" * 250, "</i>"),
    "misnested end tags": repeat_unit(HTML, "<div>" + "<span>" * 250 + "</div>"),
    "carried-over formatting": repeat_unit(HTML + "<font color=red>" * 12, "<p><font color=blue>"),
    "text hidden and shown in turn": repeat_unit(HTML, "<b hidden>a</b>b"),
    "links": repeat_unit(HTML, "<a href=http://a{n}.b>a"),
    "long links": repeat_unit(HTML, "<a href=http://{n}" + "0" * 250 + "x>"),
    "angle brackets": repeat_unit(HTML, "<"),
    "unclosed tags": repeat_unit(HTML, "<a "),
    "unclosed quotes": repeat_unit(HTML, "<a b='>"),
    "one unclosed quote, last": repeat_unit(HTML, "<p style='top:{n};color:#{n};font:{n}px'>", "<a b='>"),
    "unclosed comments": repeat_unit(HTML, "<!-- >"),
    "unclosed style sheets": repeat_unit(HTML, "<style><"),
    "meta tags": repeat_unit("Content-Type: text/html\n\n", "<meta "),
    "attributes": repeat_unit(HTML, "<p " + "a{n} " * 1000 + ">"),
    "classes": repeat_unit(HTML, "<p class='" + "a{n} " * 1000 + "'>"),
    "inline pictures": repeat_unit(HTML + "<img src='", "base64,"),
    "one huge picture": repeat_unit(
        "Content-Type: text/html\n" + _format_encoding_header("quoted-printable"), "=41" * 17 + "= \n"
    ),
    "parts of huge pictures": repeat_in_parts(
        "Content-Type: text/html\n" + _format_encoding_header("quoted-printable"), "=41" * 17 + "= \n", 25
    ),
    "entities": repeat_unit(HTML, "&#x{n};"),
    "unknown entities, hidden": repeat_unit(HTML + "<p hidden>", "&" + "\u200b" * 3 + "&x{n}"),
    "blank entities": repeat_unit(HTML, "&#32;&#x200b;"),
    "a long number": repeat_unit(HTML + "&#", "9"),
    "split words": repeat_unit(HTML, "a\1"),
    # CSS
    "declarations": lambda size: repeat_unit(HTML + "<p style='", "color:rgb({n},1,1);", "'><a b='>")(
        min(size, 490_000)
    ),
    "short declarations": lambda size: repeat_unit(HTML + "<p style='", "top:{n};", "'><a b='>")(min(size, 490_000)),
    "colour names": repeat_unit(HTML, "<p style='color:{n} " + "z " * 90 + "'>"),
    "font sizes": repeat_unit(HTML, "<p style='font:{n}q " + "z " * 90 + "'>"),
    "margins": repeat_unit(HTML, "<p style='margin:{n} " + "1 " * 90 + "'>"),
    "unclosed CSS comments": repeat_unit(HTML, "<p style='{n}" + "/* url(" * 1000 + "'>"),
    "CSS escapes": repeat_unit(HTML, "<p style='{n}" + "\\z" * 1000 + "'>"),
    "braces": repeat_unit(HTML + "<style>", "{"),
    "media queries": repeat_unit(HTML + "<style>", "@media (min-width:{n}),a,b,c,d,e,f,g,h{}"),
    "selectors": repeat_unit(HTML + _MANY_CLASSES + "<style>", ".c{n},", "p{color:red}</style>"),
    "rules for every tag": repeat_unit(HTML + _MANY_CLASSES + "<style>", ".a{color:#{n}}"),
    "empty rules for every tag": repeat_unit(HTML + _MANY_CLASSES + "<style>" + "p," * 90_000 + "p{}</style>", " "),
    "one long rule for every tag": repeat_unit(HTML + _LONG_RULE, "<p class=a id={n}>"),
    "descendant selectors": repeat_unit(HTML + "<style>i " + "b " * 30 + "{top:0}</style><i></i>", "<b>"),
    "sibling selectors": repeat_unit(HTML + "<style>:nth-child(2n of :nth-child(2n)) ~ * ~ *{top:0}</style>", "<p>"),
    "relative selectors": repeat_unit(HTML + "<style>:has(:has(:has(~ i))){top:0}</style>", "<b>"),
    "attribute selectors": repeat_unit(HTML + "<p a='" + "a " * 100_000 + "'><style>", "[a~=b{n} i]{top:0}"),
    "complex selectors": repeat_unit(HTML + "<p><style>", "p:not(:is(.a{n}>a,[a],:first-child)){top:0}"),
    "nested rules": repeat_unit(HTML + "<p><style>", "p,p{top:0;"),
    "class lists": repeat_unit(HTML + "<style>.z.a,.z{top:0}</style><p class='a z " + "b " * 900 + "'>", "<p class=z>"),
    "expanding variables": repeat_unit(
        HTML, "<p style='--a:" + "var(--b)" * 50 + ";--b:" + "var(--a)" * 50 + ";top:var(--a){n}'>"
    ),
    "inherited variables": repeat_unit(HTML, "<b style='--a{n}:0'>"),
    "math functions": repeat_unit(HTML, "<p style='top:" + "calc(1 + 1*1) " * 13 + "{n}'>"),
    "clipped boxes": repeat_unit(HTML, "<div style='height:9px;overflow:hidden'>word "),
    "table cells outside rows": repeat_unit(HTML + "<table><td>", "<span>" * 250 + "<tbody>"),
    "body tags": repeat_unit(HTML, "<body a{n}='" + "a" * 50_000 + "'>"),
    "conditional comments": repeat_unit(HTML, "<!--[if mso]><a href=a{n} " + "a " * 5000 + "><![endif]-->"),
    "style attributes": repeat_unit(HTML, "<style a{n} " + "a=&amp; " * 5000 + "></style>"),
    "base URL": repeat_unit(HTML + "<base href=http://a.b/" + "a/" * 900 + ">", "<a href=" + "../" * 600 + "{n}>"),
    "nested redirects": repeat_unit("\n", "http://a{n}.b/" + "?u=http://a.b/" * 140 + " "),
    "phone numbers": repeat_unit("\n", "123456789 a "),
    "related parts": repeat_unit(
        "Content-Type: multipart/related; boundary=b; start=a\n\n--b\nContent-ID: a\n\ntext\n--b\n" + HTML,
        "<p a={n}>&x{n}",
    ),
}
