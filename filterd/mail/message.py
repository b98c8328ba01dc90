"""A message as its reader sees it. `parse_message` takes any bytes, never raises, and keeps to `limits`."""

import hashlib
import re
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import unquote

from filterd.common.addresses import get_address_domain
from filterd.common.stages import Stages, run_stages
from filterd.common.trust import NO_TRUST, TrustBoundary
from filterd.mail import limits
from filterd.mail.encoding.charsets import encode_header_bytes
from filterd.mail.encoding.lines import normalize_lines
from filterd.mail.encoding.transfer import decode_header_value
from filterd.mail.findings import Findings, create_findings
from filterd.mail.headers.addresses import Mailbox, parse_mailbox
from filterd.mail.headers.authentication import Authentication, read_authentication
from filterd.mail.headers.fields import HeaderBlock, strip_filter_tag
from filterd.mail.headers.received import Client, find_external_hop, get_arrival_time
from filterd.mail.headers.subject import strip_leading_tags, strip_subject_prefix
from filterd.mail.headers.trace import TraceFields
from filterd.mail.html.reader import HtmlReader
from filterd.mail.links import Link, has_scheme, parse_link
from filterd.mail.mime.body import TEXT_TYPES, has_differing_alternative, read_body, select_displayed_parts
from filterd.mail.mime.parts import Part, PartParser
from filterd.mail.redirects import find_redirect_targets
from filterd.mail.text.buffer import TextBuffer
from filterd.mail.text.confusables import normalize_confusables
from filterd.mail.text.deobfuscation import convert_to_lower_case, deobfuscate_words
from filterd.mail.text.destinations import find_phone_numbers, find_urls
from filterd.mail.whitespace import skip_whitespace

_MAX_SUBJECT_LENGTH = 1000
_PHONE_URL = re.compile("(?:tel|callto|sms):", re.IGNORECASE)
_UNAUTHENTICATED = Authentication()


@dataclass(slots=True)
class Message:
    identity: str  # the same wherever the message was delivered or stored
    headers: dict[str, str]  # the allowlisted ones, decoded, under lower-case names
    subject: str
    author: Mailbox
    authentication: Authentication
    client: Client | None  # at the external hop
    earlier_hops: list[bytes]
    top_received: bytes  # only for ordering training mail
    outline: list[str]  # the media types of all parts
    parts: list[Part]  # every leaf, in attached messages too
    attachments: list[Part]  # those that have a name, are not inline or are not text
    body_source: bytes  # the start of the parts that are shown, in UTF-8 but with their tags
    text: str
    hidden_text: str
    words: bytes  # the visible text in UTF-8, with single spaces
    folded: bytes  # the same in lower case, with obfuscated words restored
    folded_remainder: bytes  # the text after the limit on `folded`, in the same form; usually empty
    links: list[Link]
    other_targets: list[str]  # absolute URLs in the HTML that are not web links, such as `mailto:` and `tel:`
    is_truncated: bool  # a limit cut the text or the links, so the reader may see more
    pictures: list[Link]
    tags: dict[str, str]  # the source of each distinct HTML tag, with its name unless it is an end tag
    findings: Findings
    trace: TraceFields = field(compare=False, repr=False)
    view_buckets: Any = field(default=None, compare=False)  # the cache of `features.buckets.get_view_buckets`
    indicator_evidence: dict[str, str] | None = field(default=None, compare=False)  # set by `extract_indicators`
    # The attachment reader fills these.
    attachment_text: str = ""
    attachment_links: list[Link] = field(default_factory=list)
    attachment_evidence: dict[str, str] = field(default_factory=dict)

    @property
    def sender(self) -> str:
        return self.author.address

    @property
    def sender_domain(self) -> str:
        return self.author.domain

    @property
    def sender_verified(self) -> bool:
        return self.authentication.verified

    @property
    def raw_text(self) -> str:
        return self.body_source.decode(errors="ignore")[: limits.RAW_CHARACTERS]

    @property
    def link_domains(self) -> frozenset[str]:
        return frozenset(link.domain or link.host for link in self.links)

    @property
    def redirect_targets(self) -> list[Link]:
        """The URLs that redirectors and link rewriters in `links` lead to. Computed on each access."""
        return [target for link in self.links for target in find_redirect_targets(link)]

    @property
    def phone_numbers(self) -> list[str]:
        """As digits, from the subject, the visible text and `tel:` links. Computed on each access."""
        dialed = [f"tel {unquote(url.partition(':')[2])}" for url in self.other_targets if _PHONE_URL.match(url)]
        text = (self.words + b"\n" + self.folded_remainder).decode(errors="ignore")
        return find_phone_numbers("\n".join([normalize_confusables(self.subject, create_findings()), text, *dialed]))

    @property
    def arrival(self) -> int | None:
        return get_arrival_time(self.top_received, self.headers.get("date", ""))


def parse_message(raw: bytes, trust: TrustBoundary = NO_TRUST) -> Message:
    return run_stages(parse_in_stages(raw, trust))


def parse_in_stages(raw: bytes, trust: TrustBoundary) -> Stages[Message]:
    data = normalize_lines(raw)
    findings = create_findings()
    block = HeaderBlock(data, 0, len(data), findings)
    parser = PartParser(findings)
    parser.parse_parts(data, block)
    displayed = select_displayed_parts(parser.parts)
    for part in displayed:
        part.is_displayed = True
    charset = displayed[0].charset if displayed else ""
    yield

    headers = _decode_headers(block.fields, charset, findings, trust.subject_prefix)
    identity = _compute_identity(headers, data, block.body_start)
    if "subject" in headers:
        headers["subject"] = strip_leading_tags(headers["subject"])
    author = _parse_author(block.fields.get("from", ""), charset, findings)
    yield

    authentication = _UNAUTHENTICATED
    trace = TraceFields(raw, trust)
    if trust.authserv_id:
        # With two From or Subject fields, a signature may cover the one that is not displayed. Failures still count.
        from_domain = "" if "HEADER_REPEATED" in findings else get_address_domain(author.address)
        authentication = read_authentication(trace, trust.authserv_id, from_domain)
    client, earlier_hops = find_external_hop(trace.received, trust)
    yield

    body = yield from read_body(displayed, findings)
    html = body.html
    text = body.visible.get_text()
    words, remainder = body.visible.get_words()
    folded = fold_words(words, findings)
    if len(displayed) < len(parser.parts) and has_differing_alternative(parser.parts, displayed, folded):
        findings["ALTERNATIVES_DIFFER"] = 1
    hidden_text = _read_hidden_text(html, parser.parts, findings)
    yield

    labels = _collect_urls(body.visible.urls, html)
    links, other_targets = _parse_links(labels)
    if html:
        findings["HTML_TAGS"] = html.tag_count
    return Message(
        identity=identity,
        headers=headers,
        subject=headers.get("subject", ""),
        author=author,
        authentication=authentication,
        client=client,
        earlier_hops=earlier_hops,
        top_received=encode_header_bytes(trace.received[0]) if trace.received else b"",
        outline=parser.outline,
        parts=parser.parts,
        attachments=[
            part for part in parser.parts if part.name or not (part.is_inline and part.content_type.startswith("text/"))
        ],
        body_source=body.source,
        text=text,
        hidden_text=hidden_text,
        words=words,
        folded=folded,
        folded_remainder=fold_words(remainder, create_findings()) if remainder else b"",
        links=links,
        other_targets=other_targets,
        is_truncated=body.is_truncated or len(labels) >= limits.LINKS or "LIMIT_REACHED" in findings,
        pictures=_parse_image_links(html) if html else [],
        tags=html.tags if html else {},
        findings=findings,
        trace=trace,
    )


def parse_html_document(data: bytes, charset: str = "") -> Message:
    """Read an HTML or SVG file as the body of a message without other headers."""
    charset = charset if re.fullmatch(r"[\w.:-]{1,40}", charset, re.ASCII) else ""
    return parse_message(f'Content-Type: text/html; charset="{charset}"\n\n'.encode() + data)


def fold_words(words: bytes, findings: Findings) -> bytes:
    return deobfuscate_words(convert_to_lower_case(words), findings)


def fold_text(text: str, findings: Findings) -> bytes:
    """A header's text in the form of `Message.folded`."""
    return fold_words(b" ".join(normalize_confusables(text, findings).encode().split()), findings)


def _decode_headers(
    fields: dict[str, str], charset: str, findings: Findings, subject_prefix: str | None
) -> dict[str, str]:
    headers = fields.copy()
    values = "".join(fields.values())
    if "=?" in values or not values.isascii():
        for name, value in fields.items():
            if "=?" in value or not value.isascii():
                headers[name] = decode_header_value(value, charset, findings)
    subject = " ".join(headers.pop("subject", "").split())
    if subject_prefix:
        subject = strip_subject_prefix(subject, subject_prefix)
    if subject := strip_filter_tag(subject)[:_MAX_SUBJECT_LENGTH]:
        headers["subject"] = subject
    return headers


def _parse_author(value: str, charset: str, findings: Findings) -> Mailbox:
    if "=?" not in value:
        return parse_mailbox(decode_header_value(value, charset, findings))
    # Encoded words are masked while the address is found, or one could pose as it.
    name, address, domain = parse_mailbox(decode_header_value(value.replace("=?", "=\0?"), charset, findings))
    name = decode_header_value(
        name.replace("=\0?", "=?").encode().decode("ascii", "surrogateescape"), "utf-8", findings
    )
    return Mailbox(name.strip('" '), address.replace("\0", ""), domain)


def _collect_urls(bare_urls: list[str], html: HtmlReader | None) -> dict[str, str]:
    """Each URL with its label: those of the HTML elements, then `bare_urls`."""
    labels = html.links if html else {}
    if bare_urls:
        # A URL that is an anchor's label leads to that anchor's target.
        label_urls = (
            {url for target, label in html.labels if parse_link(target) for url in find_urls(label)} if html else ()
        )
        for url in bare_urls:
            if len(labels) < limits.LINKS and url not in label_urls:
                labels.setdefault(url, "")
    return labels


def _parse_links(labels: dict[str, str]) -> tuple[list[Link], list[str]]:
    links, other_targets = [], []
    for url, label in labels.items():
        if link := parse_link(url, label):
            links.append(link)
        elif has_scheme(url):
            other_targets.append(url)
    return links, other_targets


def _read_hidden_text(html: HtmlReader | None, parts: list[Part], findings: Findings) -> str:
    """The text that CSS hides, and that of the parts which a multipart/related has beside its root."""
    texts = html.hidden if html else []
    if resources := [part for part in parts if part.is_resource and part.content_type in TEXT_TYPES and not part.name]:
        texts = [*texts, run_stages(read_body(resources, create_findings())).visible.get_text()]
    if not texts:
        return ""
    hidden = TextBuffer(create_findings(), is_visible=False)
    hidden.add_text(" ".join(texts), is_html=True)
    findings["HIDDEN_CHARACTERS"] = len(hidden.get_words()[0])
    return hidden.get_text()


def _parse_image_links(html: HtmlReader) -> list[Link]:
    return list(filter(None, map(parse_link, list(dict.fromkeys(html.image_urls))[: limits.LINKS])))


def _compute_identity(headers: dict[str, str], data: bytes, body_start: int) -> str:
    # Mail servers keep the fields in their order, and Subject, which filters rewrite, is always last here.
    digest = hashlib.sha256("\n".join([*headers, *headers.values(), "\n"]).encode())
    digest.update(memoryview(data)[skip_whitespace(data, body_start) :])
    return digest.hexdigest()[:32]
