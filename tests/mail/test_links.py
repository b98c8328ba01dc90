import pytest

from filterd.mail.links import parse_link
from filterd.mail.message import parse_message
from filterd.mail.text.destinations import find_urls
from testkit.samples import build_message


@pytest.mark.parametrize(
    ("url", "host", "domain", "obscured"),
    [
        (" HTTPS://Shop.Example.com./a", "shop.example.com", "example.com", False),
        ("https://example.org@example.net/", "example.net", "example.net", True),
        ("https://example.net\\@example.org/", "example.net", "example.net", False),
        ("https://example.net?a@example.org", "example.net", "example.net", False),
        ("http:\\\\%65xample.net", "example.net", "example.net", True),
        ("ht\ntps://exam\tple.net/", "example.net", "example.net", False),
        ("//example.net/", "example.net", "example.net", False),
        ("http://0xc0.0.2.1:80/", "0xc0.0.2.1", "", False),
        ("http://[2001:db8::1]/", "[2001:db8::1]", "", False),
    ],
)
def test_a_link_leads_where_a_browser_would_go(url, host, domain, obscured):
    link = parse_link(url)
    assert (link.host, link.domain, link.obscured) == (host, domain, obscured)


@pytest.mark.parametrize("url", ["mailto:a@example.org", "#top", "cid:1", ""])
def test_what_leads_to_no_site_is_no_link(url):
    assert parse_link(url) is None


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("https://a.example", ["https://a.example"]),
        ("WWW.A.EXAMPLE", ["http://WWW.A.EXAMPLE"]),
        ("See www.a.example, or (HTTP://www.b.example/x).", ["http://www.a.example", "HTTP://www.b.example/x"]),
        ("<http://[2001:db8::1]/x>", ["http://[2001:db8::1]/x"]),
        ("file:///etc ann@www.example.org http:// www.", []),
    ],
)
def test_urls_in_text_keep_their_scheme_and_order(text, expected):
    assert find_urls(text) == expected


@pytest.mark.parametrize(
    "html",
    [
        '<a href="#top">x</a> http://a.example',
        '<a href="#top">http://a.example</a>',
        '<a href="http://a.example">http://label.example</a>',
        '<a href="http&colon;//a&period;example">x</a>',
        '<form action="http://a.example"></form>',
        '<button formaction="http://a.example">Go</button>',
        '<img src="http://image.example" usemap=#m><map name=m><area href="http://a.example"></map>',
        """<meta http-equiv=Refresh content="0; URL='http://a.example'">""",
        '<iframe src="http://a.example"></iframe>',
        '<svg><a xlink:href="http://a.example">x</a></svg>',
        '<base href="http://a.example"><link href="http://style.example"><a href="pay">x</a>',
    ],
)
def test_every_kind_of_destination_is_a_link(html):
    assert [link.host for link in parse_message(build_message(html, "text/html")).links] == ["a.example"]


def test_bare_urls_are_found_beside_anchors():
    parsed = parse_message(
        build_message('<a href="http://a.example">x</a> www.b.example <a href="tel:+15550100">y</a>', "text/html")
    )
    assert [link.host for link in parsed.links] == ["a.example", "www.b.example"]
    assert parsed.other_targets == ["tel:+15550100"]
    assert not parsed.is_truncated


@pytest.mark.parametrize("text", ["word " * 30_000, " ".join(f"www.h{index}.example" for index in range(300))])
def test_a_message_with_unread_destinations_is_marked_truncated(text):
    assert parse_message(build_message(text)).is_truncated


@pytest.mark.parametrize("content_type", ["text/plain; charset=utf-8", "text/html; charset=utf-8"])
def test_a_bare_url_keeps_its_confusable_letters(content_type):
    parsed = parse_message(build_message("“https://bücher.example/” or https://еxample.org/", content_type))
    assert [link.url for link in parsed.links] == ["https://bücher.example/", "https://еxample.org/"]
    assert [link.host[:4] for link in parsed.links] == ["xn--", "xn--"]


def test_a_url_after_the_text_limit_is_found():
    parsed = parse_message(build_message("word " * 10_000 + "Cl1ck www.a.example"))
    assert [link.host for link in parsed.links] == ["www.a.example"]
    assert parsed.folded_remainder.endswith(b"word click www.a.example")


@pytest.mark.parametrize(
    "url",
    [
        "https://www.google.com/url?q=https%3A%2F%2Fa.example%2Fpay&sa=D",
        "https://www.google.com/url?sa=D&q=https://a.example/pay&usg=1",
        "https://www.google.com/amp/s/a.example/pay",
        "https://eur01.safelinks.protection.outlook.com/?url=https%3A%2F%2Fr.example%2F%3Fu%3Dhttps%253A%252F%252Fa.example%252Fpay&data=1",
        "https://urldefense.proofpoint.com/v2/url?u=https-3A__a.example_pay&d=1",
        "https://urldefense.com/v3/__https://a.example/pay__;!!abc$",
        "https://www.bing.com/ck/a?p=1&u=a1aHR0cHM6Ly9hLmV4YW1wbGUvcGF5&ntb=1",
        "https://abc.r.us-east-1.awstrack.me/L0/https:%2F%2Fa.example%2Fpay/1/0100",
        "https://a-example.translate.goog/pay",
        "https://shop.example/out?redirect=a.example/pay",
    ],
)
def test_the_target_of_a_redirector_is_found(url):
    parsed = parse_message(build_message(f'<a href="{url.replace("&", "&amp;")}">Pay</a>', "text/html"))
    target = parsed.redirect_targets[-1]
    assert (target.url, target.label) == ("https://a.example/pay", "Pay")
    assert parsed.redirect_targets[0].wrapper == parsed.links[0].host
    assert [link.url for link in parsed.links] == [url]


@pytest.mark.parametrize("path", ["docs/http-caching", "search?q=example.org", "view?url=index.html", "c/v1.2/notes"])
def test_an_ordinary_link_has_no_redirect_target(path):
    assert not parse_message(build_message(f"https://a.example/{path}")).redirect_targets


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Help: +1 (808) 555-0100.", ["18085550100"]),
        ("808.555.0100 or 020 7946 0000", ["8085550100", "02079460000"]),
        ("+1 8O8~555~O1OO", ["18085550100"]),
        ("＋１ ８０８ ５５５ ０１００", ["18085550100"]),
        ("Call 8085550100 today", ["8085550100"]),
        ('<a href="tel:%2B1-808-555-0100">Help</a>', ["18085550100"]),
        ("Order 112-1234567-1234567, invoice 8085550100, ID-808-555-0100", []),
        ("Call on 2025-01-06 10:00 or 06.01.2025 10 about 203.0.113.254 and $123456789.00", []),
    ],
)
def test_phone_numbers(text, expected):
    assert parse_message(build_message(text, "text/html; charset=utf-8")).phone_numbers == expected
