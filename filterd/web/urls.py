"""Relative URLs. All pages are siblings, so a proxy may serve them under any path prefix."""

import re
from urllib.parse import urlencode

_PAGE_URL = re.compile(r"(?:\./|history|quarantine|message|reports|lists|health)(?:\?[!-~]{0,4000})?")


def build_url(path: str, /, **parameters: object) -> str:
    """Parameters without a value are omitted."""
    return f"{path}?{urlencode({name: value for name, value in parameters.items() if value})}".removesuffix("?")


def validate_return_url(url: str, default: str = "./") -> str:
    """Return `url` if it is one of the administrator's pages, so that no link can redirect to another site."""
    return url if _PAGE_URL.fullmatch(url) else default
