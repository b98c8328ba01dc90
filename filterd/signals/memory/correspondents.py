"""Learning correspondents from outbound mail, and recognizing their answers."""

import re
from collections.abc import Iterable
from itertools import batched
lazy from email.utils import getaddresses

from filterd.common.addresses import get_address_domain, normalize_address
from filterd.common.domains import MAX_DOMAIN_LENGTH, get_registrable_domain, is_same_or_subdomain
from filterd.config.settings import Settings
from filterd.features.phishing.domains import is_free_mail
from filterd.mail.headers.results import find_body_offset
from filterd.mail.message import Message, parse_message
from filterd.signals.memory.keys import compute_correspondent_key, compute_thread_key
from filterd.store.clock import get_time
from filterd.store.records import SECONDS_PER_DAY
lazy from filterd.store.store import Store

CORRESPONDENT_DAYS = 365
THREAD_DAYS = 90

_MESSAGE_ID = re.compile(r"<([^<>\s]{1,500}+)>")
_RECIPIENT_FIELD = re.compile(rb"(?im)^(?:to|b?cc)[ \t]*:(.*+(?:\n[ \t].*+)*+)")
_MAX_COMMENTS = 200
_MAX_REFERENCES = 10
_SEED_BATCH_MESSAGES = 1000
_AUTOMATIC_FIELD = re.compile(rb"(?im)^x-(?:autoreply|autorespond|autoresponder|vacation)[ \t]*:")
_AUTOMATIC_SUBJECT = re.compile(
    r"(?i)(?:auto(?:matic|matische)?[ -]?(?:reply|response|antwort)|auto:|out of (?:the )?office|abwesenheitsnotiz"
    r"|réponse automatique|respuesta automática|risposta automatica|resposta automática|automatisch antwoord)"
)


def compute_reply_keys(message: Message) -> list[int]:
    """Return the keys of the threads that `message` continues, for its sender's domain."""
    headers = message.headers
    if "in-reply-to" not in headers and "references" not in headers:
        return []
    message_ids = _parse_message_ids(headers.get("in-reply-to", ""))[:1]
    message_ids += _parse_message_ids(headers.get("references", "")[-4000:])[-_MAX_REFERENCES:]
    return [compute_thread_key(message_id, message.sender_domain) for message_id in dict.fromkeys(message_ids)]


def _parse_message_ids(value: str) -> list[str]:
    return _MESSAGE_ID.findall(value) or value.split()[:1]


def is_automatic(message: Message) -> bool:
    """A stranger can trigger such mail, so its recipient is not a correspondent."""
    headers, raw = message.headers, message.trace.raw
    return (
        not headers.get("auto-submitted", "no").lower().startswith("no")
        or headers.get("precedence", "").lower() in ("auto_reply", "bulk", "junk", "list")
        or "multipart/report" in headers.get("content-type", "").lower()
        or message.sender.partition("@")[0] in ("", "mailer-daemon")
        or _AUTOMATIC_SUBJECT.match(message.subject) is not None
        or _AUTOMATIC_FIELD.search(raw, 0, find_body_offset(raw)) is not None
    )


def compute_expiry_times(
    message: Message, recipients: Iterable[str], own_domains: Iterable[str], sent_at: float
) -> dict[int, float]:
    """Return the keys that an outbound message creates, each with the time at which it expires."""
    if is_automatic(message):
        return {}
    own_domains = tuple(own_domains)
    # Forged mail from the site's own domain must not count as an answer. A free mail provider is not the site.
    if not own_domains and not is_free_mail(message.sender_domain):
        own_domains = (message.sender_domain,)
    message_ids = _parse_message_ids(message.headers.get("message-id", ""))[:1]
    expiry_times = {}
    for address in recipients:
        host = get_address_domain(address)[-MAX_DOMAIN_LENGTH:]
        if host and not any(is_same_or_subdomain(host, domain) for domain in own_domains):
            expiry_times[compute_correspondent_key(address)] = sent_at + CORRESPONDENT_DAYS * SECONDS_PER_DAY
            for message_id in message_ids:
                key = compute_thread_key(message_id, get_registrable_domain(host))
                expiry_times[key] = sent_at + THREAD_DAYS * SECONDS_PER_DAY
    return expiry_times


def seed_correspondents(store: Store, settings: Settings, raws: Iterable[bytes]) -> int:
    """Remember the recipients of sent messages as of their dates. Return the number of messages that had any."""
    now, message_count = get_time(), 0
    headers = (raw[: find_body_offset(raw)] for raw in raws)
    for batch in batched(headers, _SEED_BATCH_MESSAGES, strict=False):
        latest_times: dict[int, float] = {}
        for header in batch:
            message = parse_message(header)
            sent_at = min(message.arrival or now, now)
            expiry_times = compute_expiry_times(message, _parse_recipients(header), settings.site.domains, sent_at)
            unexpired = {key: expires_at for key, expires_at in expiry_times.items() if expires_at > now}
            message_count += bool(unexpired)
            for key, expires_at in unexpired.items():
                latest_times[key] = max(expires_at, latest_times.get(key, 0))
        store.senders.add_correspondents(latest_times)
    return message_count


def _parse_recipients(header: bytes) -> list[str]:
    values = [" ".join(value.decode(errors="replace").split()) for value in _RECIPIENT_FIELD.findall(header)]
    # Deeply nested comments exhaust the parser's stack.
    values = [value for value in values if value.count("(") < _MAX_COMMENTS]
    return [normalize_address(address) for _, address in getaddresses(values, strict=False)]
