import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from filterd.delivery.defang import defang_text


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("x@www.evil.example", "x[@]www[.]evil[.]example"),
        ("Pay at 192.0.2.7/pay", "Pay at 192[.]0[.]2[.]7/pay"),
        ("http://3221225991/", "http[:]//32[]2122[]5991/"),
        ("https://[2001:db8::1]/", "https[:]//[2001[:]db8[::]1]/"),
        ("evil。example a-.x1 пример.рф", "evil[。]example a-[.]x1 пример[.]рф"),
        ("tel:911 mailto:root", "tel[:]911 mailto[:]root"),
        (r"\\server\share", r"[\\]server[\]share"),
        ("Call +1 (800) 555-0100", "Call +1[ (]800[) ]555[-]0100"),
    ],
)
def test_link_separators_are_bracketed(text, expected):
    assert defang_text(text) == expected


@pytest.mark.parametrize("text", ["Re: lunch at 12:30?", "Invoice of 2026-01-31 for $1,250.00.", "Für euch... Danke."])
def test_ordinary_text_is_unchanged(text):
    assert defang_text(text) == text


@given(st.text("ab1.:@/\\ 。[]"))
def test_no_host_name_scheme_or_address_remains(text):
    assert not re.search(r"\w[.。:@][a-z]|[a-z][.。:@]\w|\d\.\d+\.\d|://|\\\\\w", defang_text(text))
