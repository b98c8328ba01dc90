"""The URL that a redirector or link rewriter leads to, read from the link itself. Nothing is fetched."""

import base64
import binascii
import re
from urllib.parse import unquote

from msgspec.structs import replace

from filterd.mail.links import Link, parse_link

_MAX_DEPTH = 5
_EMBEDDED_URL = re.compile(r"(?i)([=/?#*_])(?:https?|ftp)(?::[/\\]|%(?:25)*+3a|:%2f)")
_BASE64_URL = re.compile(r"aHR0c[DH][\w+-]{10,}+", re.ASCII)  # "http" in base64
_PROOFPOINT_V2_URL = re.compile(r"[?&]u=(https?-3A[^&]*+)")
_FROM_PROOFPOINT_V2 = str.maketrans("-_", "%/")
# AMP caches, and parameters that are named as a target and whose value has no scheme.
_SCHEMELESS_URL = re.compile(
    r"(?:^/(?:amp|c|v)/(?:s/)?|[?&](?:url|redirect|redirect_ur[il]|target|dest|destination|goto|domain)=(?://|%2[fF]%2[fF])?)"
    r"((?:[a-z0-9-]++\.)++(?!(?:html?|php|aspx?|jsp|png|jpg|gif|pdf)\b)[a-z]{2,24}+(?:[/%][^&]*+)?)(?:&|$)"
)
_TRANSLATION_PROXY = ".translate.goog"


def find_redirect_targets(link: Link) -> list[Link]:
    """The chain of URLs embedded in `link`, outermost first, each with the same label.

    Any site can embed any URL, so a target is one more destination of the message and never replaces `link`.
    """
    targets: list[Link] = []
    while len(targets) < _MAX_DEPTH and (url := _extract_url(link)):
        if not (target := parse_link(url, link.label)) or "." not in target.host:
            break
        link = replace(target, wrapper=link.host)
        targets.append(link)
    return targets


def _extract_url(link: Link) -> str:
    path = link.path
    if link.host.endswith(_TRANSLATION_PROXY):
        parts = link.host.removesuffix(_TRANSLATION_PROXY).split("--")
        return "https://" + "-".join(part.replace("-", ".") for part in parts) + path
    if len(path) < 12:
        return ""
    if "-3A" in path and (match := _PROOFPOINT_V2_URL.search(path)):
        return unquote(match[1].translate(_FROM_PROOFPOINT_V2))
    if "tp" in path.lower() and (match := _EMBEDDED_URL.search(path)):
        url = path[match.end(1) :].partition("__;")[0]
        if "%" in match[0]:
            url = url.partition("&" if match[1] == "=" else "/")[0]
            return unquote(unquote(url) if "%25" in match[0] else url)
        return unquote(url.partition("&")[0]) if match[1] == "=" and "?" not in url.partition("&")[0] else url
    if "aHR0c" in path and (match := _BASE64_URL.search(path)):
        digits = match[0].replace("+", "-")
        try:
            data = base64.urlsafe_b64decode(digits[: len(digits) - (len(digits) % 4 == 1)] + "==")
        except binascii.Error:
            return ""
        return re.split(rb"[^!-~]", data, maxsplit=1)[0].decode()
    match = _SCHEMELESS_URL.search(path) if "." in path else None
    return "https://" + unquote(match[1]) if match else ""
