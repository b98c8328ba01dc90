import pytest

from filterd.common.domains import decode_domain, get_registrable_domain, is_same_or_subdomain, normalize_domain


@pytest.mark.parametrize(
    ("host", "expected"),
    [
        ("mail.example.co.uk", "example.co.uk"),
        ("mail.example.com.", "example.com"),
        ("a..www.example.com", "example.com"),
        ("a.b.github.io", "b.github.io"),
        ("www.bank.xn--55qx5d.cn", "bank.xn--55qx5d.cn"),
        ("www.bank.公司.cn", "bank.公司.cn"),
        ("a.city.kobe.jp", "city.kobe.jp"),
        ("a.b.unknown", "b.unknown"),
        ("co.uk", "co.uk"),
        ("", ""),
    ],
)
def test_get_registrable_domain(host, expected):
    assert get_registrable_domain(host) == expected


@pytest.mark.parametrize(
    ("domain", "expected"),
    [
        ("faß.de", "xn--fa-hia.de"),
        ("_dmarc.BÜCHER.example.", "_dmarc.xn--bcher-kva.example"),
        ("ｅxample。org", "example.org"),
        ("☃.Example", "☃.example"),
    ],
)
def test_normalize_domain(domain, expected):
    assert normalize_domain(domain) == expected


def test_decode_domain_keeps_invalid_labels():
    assert decode_domain("xn--a.xn--fa-hia.de") == "xn--a.faß.de"


def test_subdomain_test_respects_label_boundaries():
    assert is_same_or_subdomain("example.org", "example.org")
    assert is_same_or_subdomain("a.example.org", "example.org")
    assert not is_same_or_subdomain("notexample.org", "example.org")
    assert not is_same_or_subdomain("", "")
