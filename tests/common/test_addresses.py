import pytest
from hypothesis import given
from hypothesis import strategies as st

from filterd.common.addresses import get_address_domain, normalize_address


@pytest.mark.parametrize(
    ("address", "expected"),
    [
        (" <Ann@Example.ORG.> ", "ann@example.org"),
        ('"ann"@example.org', "ann@example.org"),
        ("ann@Bücher.example", "ann@xn--bcher-kva.example"),
        ("ann@bu\u0308cher.example".encode(), "ann@xn--bcher-kva.example"),
        ("ann@faß.de", "ann@xn--fa-hia.de"),
        ("Jo\u0308rg", "jörg"),
        (b"", ""),
    ],
)
def test_normalize_address(address, expected):
    assert normalize_address(address) == expected


@given(st.binary() | st.text())
def test_normalize_address_accepts_any_input(address):
    assert not any("A" <= character <= "Z" for character in normalize_address(address))


def test_get_address_domain():
    assert [get_address_domain(text) for text in ("a@b@example.org", "ann", "")] == ["example.org", "", ""]
