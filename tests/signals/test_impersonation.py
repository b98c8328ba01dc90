import pytest
from hypothesis import given
from hypothesis import strategies as st

from filterd.common.envelope import Envelope, encode_client
from filterd.common.reloadable import Reloadable
from filterd.common.signals import Signals
from filterd.config.settings import Settings
from filterd.config.site import SiteSettings
from filterd.mail.message import parse_message
from filterd.signals.lookalikes import OwnDomains, ProtectedNames, differs_by_one_edit
from filterd.signals.memory.keys import compute_correspondent_key
from filterd.signals.sender import SenderChecks
from filterd.store.senders.levels import Level
from testkit.samples import build_message

NAMES = ("Margaret Hale", "Dr. Jürgen van Müller", "Payroll", "王小明")
SITE = SiteSettings(domains=("example.org",), protected_names=NAMES, trusted_relays=("203.0.113.25/32",))
SETTINGS = Settings(site=SITE, authserv_id="mx")
KNOWN_KEYS = {compute_correspondent_key(address) for address in ("margaret@home.example", "a@examples.org")}
CALENDAR = {"content_type": "text/calendar; method=REPLY"}
CEO = "Margaret Hale <margaret@example.org>"


def find_indicators(author, body="Hello.", client="198.51.100.7", **headers):
    def get_levels(keys):
        return [Level.KNOWN if key in KNOWN_KEYS else Level.UNKNOWN for key in keys]

    message, signals = parse_message(build_message(body, from_=author, **headers), SETTINGS.trust), Signals()
    envelope = Envelope(b"", (), client=encode_client(client.encode(), b"")) if client else None
    SenderChecks(Reloadable(SETTINGS), get_levels).add_signals(message, envelope, signals)
    assert signals.evidence.keys() == signals.indicators.keys()
    return set(signals.indicators)


@pytest.mark.parametrize(
    "display_name",
    [
        "Margaret Hale",
        "HALE, Margaret",
        "Margaret J. Hale (CEO)",
        "MargaretHale",
        "margaret.hale@example.org",
        "M a r g a r e t  H a l e",
        "Mаrgаrеt Hаlе",
        "𝐌𝐚𝐫𝐠𝐚𝐫𝐞𝐭 𝐇𝐚𝐥𝐞",
        "Mar\u200bgaret Ha\u00adle",
        "Márgarèt HaIe",
        "Marg4ret Ha1e!",
        "Margret Hale",
        "\u202eelaH teragraM",
        "Jurgen Mueller",
        "PAYROLL",
        "王小明",
    ],
)
def test_protected_name_is_found_in_any_disguise(display_name):
    assert ProtectedNames(NAMES).find_name(display_name)


@pytest.mark.parametrize(
    "display_name",
    ["Margaret", "Margaret Haley", "Margaret Hall", "Margaret Whale", "Robin Hale", "Acme Payroll", "Dr. Müller", ""],
)
def test_other_names_are_not_protected(display_name):
    assert not ProtectedNames(NAMES).find_name(display_name)


@pytest.mark.parametrize(
    "host",
    [
        "examp1e.example",
        "exarnple.org",
        "xn--exmple-4nf.org",
        "exmaple.org",
        "exampel.com",
        "example.orq",
        "example.top",
        "example-org.com",
        "ex-ample.com",
        "example-payroll.com",
        "example.org.secure.example",
    ],
)
def test_lookalike_domain_is_found(host):
    assert OwnDomains(("example.org",)).find_imitated(host)[0] == "example.org"


@pytest.mark.parametrize(
    ("own_domain", "host"),
    [
        *(("example.org", host) for host in ("example.org", "a.example.org", "example.com", "sample.org", "")),
        ("example.org", "example-bakery.com"),
        ("mail.example.org", "example.org"),
        ("example.de", "example.dk"),
        ("abc.com", "abd.com"),
        ("acme.com", "acne.com"),
    ],
)
def test_unrelated_domain_is_no_lookalike(own_domain, host):
    assert not OwnDomains((own_domain,)).find_imitated(host)


@given(st.text("ab", max_size=5), st.text("ab", max_size=5))
def test_one_edit_matches_the_definition(first, second):
    splits = [(first[:index], first[index:]) for index in range(len(first) + 1)]
    edits = {head + new + tail[skip:] for head, tail in splits for new in ("", "a", "b") for skip in (0, 1)}
    edits |= {head + tail[1::-1] + tail[2:] for head, tail in splits}
    assert differs_by_one_edit(first, second) == (second in edits - {first})


@pytest.mark.parametrize(
    ("author", "options", "expected"),
    [
        ("Margaret Hale <office@example.com>", {}, "PROTECTED_NAME"),
        ("=?utf-8?b?TWFyZ2FyZXQgSGFsZQ==?= <office@example.com>", {}, "PROTECTED_NAME"),
        ("margaret.hale@example.com", {}, "PROTECTED_NAME"),
        ("Margaret Hale", {}, "PROTECTED_NAME"),
        ("Margaret Hale <a@example.com>", {"reply_to": "margaret@example.org"}, "PROTECTED_NAME"),
        ("Margaret Hale <margaret@home.example>", {"reply_to": "other@home.example"}, "PROTECTED_NAME"),
        ("Margaret Hale <margaret@home.example>", {"authentication_results": "mx; spf=fail"}, "PROTECTED_NAME"),
        ("Margaret Hale <a@google.com>", {"reply_to": "a@example.com"}, "PROTECTED_NAME"),
        ("Margaret Hale <a@google.com>", {"body": "https://sites.google.com/view/a"}, "PROTECTED_NAME"),
        ("a@examp1e.example", {}, "LOOKALIKE_DOMAIN"),
        ("a@example.com", {"reply_to": "a@exmaple.org"}, "LOOKALIKE_DOMAIN"),
        ("a@example.com", {"body": "https://login.examp1e.org/"}, "LOOKALIKE_DOMAIN"),
        (CEO, {"reply_to": "a@example.com"}, "OWN_DOMAIN_SPOOFED"),
        (CEO, {"reply_to": "margaret@example.org, a@example.com"}, "OWN_DOMAIN_SPOOFED"),
        (CEO, {"reply_to": "a@example.com", "client": None}, "OWN_DOMAIN_SPOOFED"),
        (CEO, {"reply_to": "a@example.com", "client": "127.0.0.1"}, "OWN_DOMAIN_SPOOFED"),
        (
            CEO,
            {"reply_to": "a@example.com", "received": "from a ([192.0.2.1]) by mx with ESMTPSA"},
            "OWN_DOMAIN_SPOOFED",
        ),
        ("admin@it.example.org", {"body": "https://example.net/login"}, "OWN_DOMAIN_SPOOFED"),
        ("www@example.org", {"reply_to": "a@example.com"}, "OWN_DOMAIN_SPOOFED"),
    ],
)
def test_impersonation_is_detected(author, options, expected):
    assert find_indicators(author, **options) == {expected}


@pytest.mark.parametrize(
    ("author", "options"),
    [
        (CEO, {"body": "https://wiki.example.org/ and http://10.0.0.1/"}),
        (CEO, {"reply_to": "a@example.com", "authentication_results": "mx; dkim=pass header.d=example.org"}),
        (CEO, {"reply_to": "a@example.com", "client": "203.0.113.25"}),
        (CEO, {"body": "https://calendar.google.com/event", **CALENDAR}),
        ("alerts@example.org", {"body": "https://example.net/", "client": "10.0.0.5"}),
        ("alerts@example.org", {"body": "https://example.net/", "received": "from a (web.example.org [198.51.100.7])"}),
        (CEO, {"reply_to": "a@example.com", "received": "from a (unknown [198.51.100.7]) by mx with ESMTPSA"}),
        ("Margaret Hale <margaret@home.example>", {}),
        ("a@examples.org", {}),
        ("Margaret Hale (Google Calendar) <calendar@google.com>", {"reply_to": "margaret@example.org"}),
        ("Margaret Hale <calendar@service.example>", {"reply_to": "margaret@example.org", **CALENDAR}),
        ("example.org contact form <wordpress@hosting.example>", {"reply_to": "dana@example.com"}),
        ("wordpress@example.org", {"reply_to": "dana@example.com", "body": "Email: Dana@example.com"}),
    ],
)
def test_legitimate_mail_is_not_flagged(author, options):
    assert find_indicators(author, **options) == set()


FRAGMENTS = [
    "@",
    ".",
    "<",
    ">",
    '"',
    "(",
    " ",
    "xn--",
    "example.org",
    "Margaret Hale",
    "\u202e",
    "\u200d",
    "ß",
    "[::1]",
]
HEADER_TEXT = st.lists(st.sampled_from(FRAGMENTS) | st.characters(codec="utf-8"), max_size=12).map("".join)


@given(HEADER_TEXT, HEADER_TEXT, HEADER_TEXT)
def test_any_header_text_is_checked_without_an_error(author, reply_to, host):
    indicators = find_indicators(author, f"https://{host}/", reply_to=reply_to, in_reply_to=host)
    assert indicators <= {"PROTECTED_NAME", "LOOKALIKE_DOMAIN", "OWN_DOMAIN_SPOOFED"}
