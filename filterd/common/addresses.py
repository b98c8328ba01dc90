"""The normalized form under which mail addresses are compared and stored."""

import unicodedata

from filterd.common.domains import normalize_domain


def normalize_address(address: str | bytes) -> str:
    """Return `address` in lower case and NFC, without angle brackets or quotes, and with a normalized domain.

    Text without an `@` is treated as a local part, such as a system user's name.
    """
    if isinstance(address, bytes):
        address = address.decode(errors="replace")
    address = address.strip(" \t\r\n<>")
    local_part, separator, domain = address.rpartition("@") if "@" in address else (address, "", "")
    return unicodedata.normalize("NFC", local_part.strip('"').lower()) + separator + normalize_domain(domain)


def get_address_domain(address: str) -> str:
    """Return the text after the last `@` of `address`, or an empty string if it has none."""
    return address.rpartition("@")[2] if "@" in address else ""
