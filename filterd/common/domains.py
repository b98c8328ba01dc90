"""Domain names: the normalized form that is compared, and the registrable domain."""

from functools import cache, lru_cache

lazy import idna
lazy from publicsuffixlist import PublicSuffixList

MAX_DOMAIN_LENGTH = 253
_MAX_LABEL_LENGTH = 63


def normalize_domain(domain: str) -> str:
    """Return `domain` in lower case, without a trailing dot, and with Unicode labels as IDNA2008 A-labels.

    A label that IDNA2008 rejects is only lower-cased, so it never equals a valid label.
    """
    if domain.isascii() or len(domain) > MAX_DOMAIN_LENGTH:
        return domain.lower().rstrip(".")
    return ".".join(map(_encode_label, domain.split("."))).rstrip(".")


@lru_cache(maxsize=1024)
def _encode_label(label: str) -> str:
    try:
        return (
            label.lower()
            if label.isascii() or len(label) > _MAX_LABEL_LENGTH
            else idna.encode(label, uts46=True).decode()
        )
    except UnicodeError:
        return label.lower()


def decode_domain(domain: str) -> str:
    """Return a normalized `domain` as a mail client displays it: valid A-labels become Unicode."""
    return ".".join(map(_decode_label, domain.split("."))) if "xn--" in domain else domain


def _decode_label(label: str) -> str:
    try:
        return idna.decode(label)
    except UnicodeError:
        return label


@cache
def load_suffix_list(accept_encoded_idn: bool = False) -> PublicSuffixList:
    """Load the Public Suffix List. The A-label rules double the load time, and few hosts need them."""
    return PublicSuffixList(accept_encoded_idn=accept_encoded_idn)


@lru_cache(maxsize=4096)
def get_registrable_domain(host: str) -> str:
    """Return `example.co.uk` for `mail.example.co.uk`. `host` is in lower case; a public suffix is returned as is."""
    if host.count(".") < 2 and not host.startswith(".") and not host.endswith("."):
        return host
    suffix_list = load_suffix_list(True) if "xn--" in host else load_suffix_list()
    domain: str | None = suffix_list.privatesuffix(host.rpartition("..")[2].lstrip("."))
    return domain or host.removesuffix(".")


def is_same_or_subdomain(domain: str, parent: str) -> bool:
    """Whether normalized `domain` is `parent` or is below it."""
    return bool(parent) and (domain == parent or domain.endswith("." + parent))
