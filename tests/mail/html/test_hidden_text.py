"""Text that the reader cannot see is kept apart, and text that the reader can see never is."""

import pytest

from filterd.mail import limits
from filterd.mail.message import parse_message
from testkit.samples import build_message
from tests.mail.builders import build_multipart, build_part

HAM = "minutes of the garden committee"
SPAM = "claim your prize"

HIDING_STYLES = """
    display:none
    DISPLAY : NONE !IMPORTANT
    display:block;display:none
    display:none!important;display:block
    display:none;display:nonsense
    display:/*shown*/none
    \\64 isplay:n\\6f ne
    d\\isplay:none
    &#100;isplay&colon;none
    font-family:'a;b';display:none
    visibility:hidden
    visibility:collapse
    content-visibility:hidden
    opacity:0
    opacity:.01
    opacity:0%
    filter:opacity(0)
    font-size:0
    font-size:1px
    font-size:0.0em
    font-size:1%
    font-size:.5pt
    font-size:0.01rem
    font-size:calc(0px)
    font:0/0 a
    font:bold 1px Arial
    color:white
    color:#FFF
    color:#fefefe
    color:#ffff
    color:#00000000
    color:rgb(255,255,255)
    color:rgb(255 255 255)
    color:rgb(100%,100%,100%)
    color:rgb(999,999,999)
    color:rgba(0,0,0,0)
    color:rgb(0 0 0 / 1%)
    color:hsl(0,0%,100%)
    color:hsla(120deg,50%,50%,0)
    color:transparent
    color:snow
    color:white;color:nonsense
    -webkit-text-fill-color:transparent
    background:black
    background-color:#010101
    color:#c00;background:#c00
    color:navy;background:none no-repeat navy
    color:red;background-color:currentcolor
    color:white;background:rgba(0,0,0,0)
    height:0;overflow:hidden
    max-height:0px;overflow-y:hidden
    width:0;overflow:clip
    position:absolute;left:-9999px
    position:fixed;top:-100em
    position:absolute;right:9999px
    position:absolute;clip:rect(0,0,0,0)
    clip-path:inset(100%)
    text-indent:-9999px
    margin-left:-5000px
    transform:scale(0)
    transform:scale(1,0)
    translate:-9999px
    zoom:0.01
    height:0;contain:paint
    clip-path:polygon(0 0,0 0,0 0)
    font-size:calc(2px*3 - 6px)
    font-size:min(1px,20px)
    --a:none;display:var(--a)
    display:var(--undefined,none)
    --a:var(--b);--b:0;opacity:var(--a)
    --a:none!important;--a:block;display:var(--a)
    --a:255;color:rgb(var(--a),var(--a),var(--a))
    transform:translateX(-9999px)
""".strip().split("\n    ")

HIDING_MARKUP = [
    *(f'<div style="{style}">TEXT</div>' for style in HIDING_STYLES),
    "<div hidden>TEXT</div>",
    "<DIV STYLE=display:none>TEXT</DIV>",
    "<div/style='display:none'>TEXT</div>",
    '<div title=">" style="display:none">TEXT</div>',
    '<div style="display:none" style="display:block">TEXT</div>',
    "<div " + " ".join(f"a{number}=1" for number in range(500)) + " hidden>TEXT</div>",
    '<div style="' + "a:b;" * 5000 + 'display:none">TEXT</div>',
    "<template>TEXT</template>",
    "<noembed>TEXT</noembed>",
    "<dialog>TEXT</dialog>",
    "<font color=white>TEXT</font>",
    "<font color=FFFFFF>TEXT</font>",
    '<font color="#fffff">TEXT</font>',
    "<table bgcolor=black><tr><td>TEXT</td></tr></table>",
    '<table><tr><td bgcolor="#336699"><font color="#336699">TEXT</table>',
    '<div style="font-size:0"><span style="font-size:2em">TEXT</span></div>',
    '<div style="font-size:30%"><div style="font-size:30%">TEXT</div></div>',
    '<div style="display:none"><p style="display:block">TEXT</p></div>',
    '<div style="color:#fff"><a href="x" style="color:inherit">TEXT</a></div>',
    "<span><div hidden></span>TEXT</div></span>",
    "<div hidden><table><tr><td></div>TEXT</td></tr></table></div>",
    "<p><font color=white></p>TEXT</font>",
    "<p hidden>TEXT<div></div>",
    "<ul><li hidden>TEXT<li></ul>",
    "<div hidden>" + "<span>" * 200 + "TEXT</div>",
    "<div>" * 1000 + "<div hidden>TEXT</div>",
    '<style>.a{display:none}</style><div class="b a">TEXT</div>',
    "<div id=a>TEXT</div><style>#a { color: #fff }</style>",
    "<style>h6, address {font-size:0}</style><address>TEXT</address>",
    '<style>div.a.b{display:none}</style><div class="a b">TEXT</div>',
    "<style>div > .a{display:none}</style><div><p class=a>TEXT</p></div>",
    "<style><!-- /* } */ .a{display:none} --></style><p class=a>TEXT</p>",
    "<style>@import 'x'; @media screen{.a{display:none}}</style><p class=a>TEXT</p>",
    "<style>@media (min-width:1px){.a{display:none}}</style><p class=a>TEXT</p>",
    "<style>.a{display:none} @media (max-width:1px){.a{display:block}}</style><p class=a>TEXT</p>",
    "<style>.a{display:none} @media print{.a{display:block}}</style><p class=a>TEXT</p>",
    '<style>.a{display:none!important}</style><p class=a style="display:block">TEXT</p>',
    "<style>#b{color:white} .a{color:black}</style><p class=a id=b>TEXT</p>",
    '<style>.a{height:0}</style><p class=a style="overflow:hidden">TEXT</p>',
    "<style>.w p.n{display:none}</style><div class=w><div><p class=n>TEXT</p></div></div>",
    "<style>.footer b{color:white}</style><p class=footer><b>TEXT</b></p>",
    "<style>[data-a$='B}' i]{display:none}</style><p data-a='ab}'>TEXT</p>",
    "<style>hr + p:not(.a){font-size:0}</style><hr><p>TEXT</p>",
    "<style>body > div:has(> i){display:none}</style><div>TEXT<i></i></div>",
    "<style>table > tbody > tr > td{display:none}</style><table><td>TEXT</table>",
    "<style>.a\\:b{display:none}</style><p class=a:b>TEXT</p>",
    "<style>.A{display:none}</style><p class=a>TEXT</p>",
    "<!DOCTYPE html><style>.a{display:none} .A{display:block}</style><p class=a>TEXT</p>",
    "<style>.a{display:none} .a,:bogus{display:block}</style><p class=a>TEXT</p>",
    "<style>div{color:black; & > p{display:none}}</style><div><p>TEXT</p></div>",
    "<style>@supports (display:flex){@layer a{p{display:none}}}</style><p>TEXT</p>",
    "<style>@media not print{@media (width >= 1em){p{display:none}}}</style><p>TEXT</p>",
    "<style>:root{--a:#fff} p{color:var(--a)}</style><div><p>TEXT</p></div>",
    "<details>TEXT</details>",
    "<details><summary></summary><p>TEXT</p></details>",
    "<details><summary></summary><summary>TEXT</summary></details>",
    '<div style="height:4px;overflow:hidden">TEXT</div>',
    "<div popover>TEXT</div>",
]

SHOWING_MARKUP = [
    "<details open>TEXT</details>",
    "<details><summary><b>TEXT</b></summary></details>",
    "<style>.a > p, hr + p, [a=b]{display:none}</style><div class=a><div><p a=c>TEXT</p></div></div><hr>",
    "<!DOCTYPE html><style>.A{display:none}</style><p class=a>TEXT</p>",
    "<style>p, :bogus{display:none}</style><p>TEXT</p>",
    "<style>p::before{display:none}</style><p>TEXT</p>",
    "<style media=print>p{display:none}</style><p>TEXT</p>",
    "<style type=text/plain>p{display:none}</style><p>TEXT</p>",
    "<style>:root{--a:none} p{--a:block;display:var(--a)}</style><p>TEXT</p>",
    '<p style="display:none;display:var(--undefined)">TEXT</p>',
    '<p style="--a:var(--a);--A:none;display:var(--a)">TEXT</p>',
    '<div style="height:20px;overflow:hidden">TEXT</div>',
    "<td hidden>TEXT</td>",
    "<table hidden>TEXT</table>",
    "<table hidden><tr><p>TEXT</p></table>",
    '<div style="display:none;display:block">TEXT</div>',
    "<div style=\"font-family:'a;display:none;'\">TEXT</div>",
    '<div style="background:url(a;display:none;)">TEXT</div>',
    '<div style="/*;display:none;*/">TEXT</div>',
    '<div title="style=display:none hidden">TEXT</div>',
    '<div data-style="display:none" aria-hidden="true">TEXT</div>',
    '<div style="mso-hide:all;line-height:0;border-color:white">TEXT</div>',
    '<div style="font-size:calc(1px + 15px)">TEXT</div>',
    '<div style="font-size:-1px">TEXT</div>',
    '<div style="height:0">TEXT</div>',
    '<div style="left:-9999px">TEXT</div>',
    '<div style="opacity:0.6">TEXT</div>',
    '<div style="color:#999">TEXT</div>',
    '<div style="background:rgba(0,0,0,.12)">TEXT</div>',
    '<div style="color:white;background:#06c">TEXT</div>',
    '<div style="color:white;background:linear-gradient(red,blue)">TEXT</div>',
    '<div style="font-size:0"><p style="font-size:14px">TEXT</p></div>',
    '<div style="font-size:0"><font size=3>TEXT</font></div>',
    '<div style="visibility:hidden"><p style="visibility:visible">TEXT</p></div>',
    '<font color=white><a href="x">TEXT</a></font>',
    "<table bgcolor=black><tr><td><font color=white>TEXT</table>",
    "<table><tr><td><font color=white><td>TEXT</table>",
    "<font color=white><div></font>TEXT</div>",
    '<style>.a{display:none}</style><p class=a style="display:block">TEXT</p>',
    "<style>.a{display:none} .a{display:block}</style><p class=a>TEXT</p>",
    "<style>.a.b, .a:hover, .absent .a {display:none}</style><p class=a>TEXT</p>",
    "<style>@media print{p{display:none}}</style><p>TEXT</p>",
    "<style>@media (prefers-color-scheme:dark){p{color:white}}</style><p>TEXT</p>",
    "<style>@media (max-width:480px){.a{display:none}}</style><p class=a>TEXT</p>",
    "<style>.a{display:none} @media (max-width:600px){.a{display:block}}</style><p class=a>TEXT</p>",
    "<style>.footer b{color:white}</style><b>TEXT</b><p class=footer></p>",
    "<style>.a{background:navy}</style><p class=a><font color=white>TEXT</font></p>",
]


def parse_html(body):
    return parse_message(build_message(body, "text/html"))


def format_test_id(markup):
    return markup[:90]


@pytest.mark.parametrize("markup", HIDING_MARKUP, ids=format_test_id)
def test_hidden_text_is_kept_apart(markup):
    parsed = parse_html(markup.replace("TEXT", HAM) + SPAM)
    assert (parsed.text, parsed.hidden_text) == (SPAM, HAM)
    assert parsed.findings["HIDDEN_CHARACTERS"] == len(HAM)
    assert not parsed.findings["LIMIT_REACHED"]


@pytest.mark.parametrize("markup", SHOWING_MARKUP, ids=format_test_id)
def test_text_that_shows_is_not_taken_for_hidden(markup):
    parsed = parse_html(markup.replace("TEXT", SPAM))
    assert (parsed.text, parsed.hidden_text) == (SPAM, "")


@pytest.mark.parametrize(
    "style",
    [
        "height:16px;overflow:hidden",
        "max-height:1em;overflow:auto",
        "width:200px;white-space:nowrap;overflow:hidden",
    ],
)
def test_text_that_overflows_a_clipping_box_is_hidden(style):
    parsed = parse_html(f'<div style="{style}">{f"{HAM} " * 400}</div>{SPAM}')
    assert parsed.text.startswith(HAM[:15])
    assert parsed.words.endswith(SPAM.encode())
    assert len(parsed.words) < 500 < parsed.findings["HIDDEN_CHARACTERS"]


@pytest.mark.parametrize(
    "style",
    [
        "height:16px",
        "width:200px;overflow:hidden",
        "height:200px;overflow:auto",
        "height:100%;overflow:hidden",
        "height:3auto;overflow:hidden",
        "height:16px;overflow:hidden;display:inline",
    ],
)
def test_a_box_that_grows_or_scrolls_hides_nothing(style):
    assert not parse_html(f'<div style="{style}">{f"{HAM} " * 300}</div>').hidden_text


def test_markup_in_a_raw_text_element_hides_nothing():
    assert parse_html(f"<textarea><p hidden></textarea>{SPAM}").text == f"<p hidden>{SPAM}"


@pytest.mark.parametrize(("start", "visible", "hidden"), [("<b@x>", SPAM, HAM), ("<missing>", f"{HAM} {SPAM}", "")])
def test_multipart_related_displays_the_part_that_start_names(start, visible, hidden):
    parts = build_part(HAM, "text/html", content_id="<a@x>"), build_part(SPAM, "text/html", content_id="<b@x>")
    parsed = parse_message(build_multipart(f'related; start="{start}"', *parts))
    assert (parsed.words.decode(), parsed.hidden_text) == (visible, hidden)


@pytest.mark.parametrize("style", ["display:none", "color:#fff", "font-size:0"])
def test_more_hidden_text_than_is_read_does_not_push_the_spam_out(style):
    parsed = parse_html(f'<div style="{style}">' + f"<p>{HAM * 10}</p>\n" * 5000 + f"</div>{SPAM}")
    assert parsed.folded == SPAM.encode()
    assert parsed.findings["HIDDEN_CHARACTERS"] == limits.TEXT_CHARACTERS


@pytest.mark.parametrize(
    "markup",
    [
        "<!-- TEXT > TEXT -->",
        "<!-- TEXT --!>",
        "<title lang=en>TEXT <b>TEXT</b></title>",
        "<style>p > b {TEXT}</style>",
        "<STYLE type=text/css>TEXT</STYLE >",
        "<script>if (a < b && c > d) TEXT</script>",
        '<img alt="> TEXT">',
        '</b a="> TEXT">',
        "<?xml TEXT?>",
    ],
)
def test_what_is_no_text_is_left_out(markup):
    assert parse_html(markup.replace("TEXT", HAM) + SPAM).text == SPAM


@pytest.mark.parametrize(
    "filler", ["<div hidden>x</div>", '<span style="font-size:0">x</span>', "<font color=#fff>x</font>"]
)
def test_hidden_letters_inside_a_word_leave_it_whole(filler):
    assert parse_html(f"Vi{filler}agra").folded == b"viagra"


@pytest.mark.parametrize("tag", ['<b=">', '<b =">', '<b a=b=">', '<b a="b"=">', '<b a=\xa0">'])
def test_a_quote_that_opens_no_value_consumes_no_text(tag):
    assert parse_message(build_message(f'<i title=">">{tag}{SPAM}"', "text/html; charset=utf-8")).text == f'{SPAM}"'


def test_hidden_whitespace_still_separates_words():
    assert (
        parse_html("<font color=white><font color=red>one</font> <font color=red>two</font></font>").words == b"one two"
    )


def test_links_that_are_not_drawn_do_not_count():
    parsed = parse_html(
        '<div hidden><a href="https://example.org/">notes</a></div>'
        '<div style="font-size:0"><a href="https://example.net/"><img src="https://example.net/a.png"></a></div>'
    )
    assert [link.host for link in parsed.links] == ["example.net"]


def test_a_newsletters_preview_text_is_small_and_not_reported():
    preview = "This week: bulbs and seeds"
    parsed = parse_html(
        f'<div style="display:none;max-height:0">{preview}{"&#847;&zwnj;&nbsp;&shy;" * 300}</div><p>{HAM}</p>'
    )
    assert parsed.text == HAM
    assert {name for name, count in parsed.findings.items() if count} == {"HIDDEN_CHARACTERS", "HTML_TAGS"}
    assert parsed.findings["HIDDEN_CHARACTERS"] == len(preview)
