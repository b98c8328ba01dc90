"""Indicators from a message's subject and text, and from how its lure relates to its sender and destinations."""

import re
from collections.abc import Mapping

from filterd.common.stages import Stages
from filterd.features.phishing.brands import BRAND_PHRASES, is_brand_domain
from filterd.features.phishing.domains import contains_name, is_free_mail
from filterd.features.phishing.hit import Hit
from filterd.features.phishing.lexicon import BRAND_CONCEPT, Match, find_phrases, load_lexicon
from filterd.features.phishing.links import find_unrelated_destination
from filterd.features.phishing.lures import LURES, LureMatch, find_lures
from filterd.features.phishing.obfuscation import deobfuscate_line
from filterd.mail.findings import create_findings
from filterd.mail.headers.addresses import Mailbox
from filterd.mail.links import Link
from filterd.mail.message import Message, fold_text, fold_words
from filterd.mail.text.destinations import find_phone_numbers

# Legitimate senders write these too. What differs is the destination.
_CREDENTIAL_LURES = frozenset(("LURE_ACCOUNT", "LURE_MAILBOX", "LURE_DOCUMENT", "LURE_PARCEL"))
_TRANSACTIONAL_LURES = _CREDENTIAL_LURES | {"LURE_CALLBACK", "LURE_PRIZE", "LURE_GADGET"}
_IMPERSONATION_INDICATORS = ("BRAND_IMPERSONATED", "BRAND_NAMED", "NAME_POSES_AS_RECIPIENT", "NAME_POSES_AS_IT")
_ALIGNED_FACTOR = 0.5
_PICTURE_LURE_STRENGTH = 0.5
_ACTIVE_ATTACHMENT_INDICATORS = ("WEB_PAGE_ATTACHED", "QR_CODE_LINK", "RISKY_ATTACHMENT")
_BRANDED_LURES = _CREDENTIAL_LURES | {"LURE_CALLBACK", "LURE_PRIZE", "LURE_CRYPTO"}
# These ask for a reply. With many links, their phrases are more often news.
_LETTER_LURES = frozenset(("LURE_FORTUNE", "LURE_EXTORTION", "LURE_LOAN", "LURE_FAVOR", "LURE_SALES_PITCH"))
_MAX_LINKS_IN_LETTER = 5
_MAX_DOMAINS_IN_ADVERT = 7
_NEWSLETTER_FACTOR = 0.55
_DISGUISABLE_CONCEPTS = frozenset(("pills", "dating", "gambling", "prize", "threat", "verify", "ransom", "extortion"))
_MIN_DISGUISED_LENGTH = 4
_OPENING_BYTES = 200
_MAX_COVER_NOTE_BYTES = 150
_MAX_LEAFLET_CHARACTERS = 2500
_EXTRA_TEXT_CHARACTERS = 4000

_ODD_SPELLING = re.compile(rb"[-._*~^`+/|@$013457](?<=[a-z].)[a-z]")
_UPPERCASE_WORD = re.compile(r"[A-Z]{3,}+(?![\w-])")
_GENERIC_GREETING = re.compile(
    rb"dear (?:valued |esteemed )?(?:account|beloved|beneficiary|client|customer|e-?mail|friend|member|sir|user|winner)"
)
_GREETING_WITH_NAME = re.compile(rb"(?:dear|hello|hi|hey|attention|attn|hallo|ola|hola|bonjour)[ ,:]+([\w.+@-]*\w)")
_BILLING_WORD = re.compile(
    r"\b(?:order|invoice|receipt|payment|purchase|renewal|subscription|transaction|billing|rechnung|bestellung"
    r"|facture|commande|factura|fatura|pedido|pagamento)\b"
)
_INTERNATIONAL_NUMBER = re.compile(r"\+\d(?:[ ().-]{0,2}\d){7}")
_TIMESTAMP = re.compile(r"\d[/.-]\d\d?[/.-]\d{2,4},? \d\d?:\d\d:(?!00)\d\d")  # a scheduled time has no seconds
_WALLET_ADDRESS = re.compile(rb"\b(?:(?:bc|ltc)1[a-z0-9]{38,60}|[13LM][a-km-zA-HJ-NP-Z1-9]{25,33}|0x[0-9a-fA-F]{40})\b")
_ADDRESS_DOMAIN = re.compile(rb"@([a-z0-9.-]{3,40}\.[a-z]{2,6})")


def detect_wording_indicators(
    message: Message, recipient: Mailbox, destinations: list[Link], indicators: Mapping[str, float]
) -> Stages[list[Hit]]:
    subject, is_disguised = deobfuscate_line(message.subject)
    hits = [Hit("SUBJECT_DISGUISED", message.subject)] if is_disguised else []
    hits += _check_subject(subject, recipient, indicators)
    hits += _check_greeting(message, recipient)
    heading = f"{deobfuscate_line(message.author.name[:100])[0]} {subject}".lower().encode()
    folded_heading = fold_words(heading, create_findings()) if _ODD_SPELLING.search(heading) else heading
    texts = [folded_heading, message.folded, message.folded_remainder]
    if message.attachment_text:
        texts.append(fold_text(message.attachment_text[:_EXTRA_TEXT_CHARACTERS], create_findings()))
    if indicators.get("HIDDEN_TEXT"):  # clients differ in the CSS that they support, so some readers may see it
        texts.append(message.hidden_text[:_EXTRA_TEXT_CHARACTERS].encode().lower())
    yield

    matches = find_phrases(b" ".join(texts))
    yield

    lures = find_lures(matches)
    if "LURE_CALLBACK" in lures and not _has_phone_number(message):
        del lures["LURE_CALLBACK"]
    if lures:
        hits += _check_lures(message, recipient, destinations, lures, indicators)
    elif indicators.get("ONLY_PICTURES") and (
        destination := find_unrelated_destination(message, recipient, destinations)
    ):
        # The lure is in the image.
        hits.append(Hit("LURE_LEADS_ELSEWHERE", destination.evidence, _PICTURE_LURE_STRENGTH * destination.strength))
    if folded_heading != heading or indicators.get("LEET_WORDS") or indicators.get("WORDS_SPLIT_BY_MARKS"):
        folded_length = len(folded_heading) + len(message.folded) + 2
        hits += _check_disguised_phrases(
            heading, message, [match for match in matches if match[2] <= folded_length + 1]
        )
    # The decoder does not record which words had these characters, but no pharmacy writes this way.
    has_odd_letters = indicators.get("LOOK_ALIKE_LETTERS") or indicators.get("INVISIBLE_CHARACTERS")
    if "LURE_PILLS" in lures and (has_odd_letters or indicators.get("WORDS_SPLIT_BY_TAGS", 0) >= 3):
        hits.append(Hit("LURE_DISGUISED"))
    return hits


def _check_subject(subject: str, recipient: Mailbox, indicators: Mapping[str, float]) -> list[Hit]:
    hits = []
    lowered = subject.lower()
    if subject.isupper() and len(_UPPERCASE_WORD.findall(subject)) >= 3:
        hits.append(Hit("SUBJECT_SHOUTS", subject))
    if lowered.startswith("re:") and not indicators.get("IS_REPLY"):
        hits.append(Hit("REPLY_TO_NOTHING", subject))
    if "." in subject and recipient.domain in lowered:
        if contains_name(lowered, recipient.address):
            hits.append(Hit("SUBJECT_HAS_RECIPIENT", recipient.address))
        elif contains_name(lowered, recipient.domain):
            hits.append(Hit("SUBJECT_HAS_RECIPIENT", recipient.domain, 0.6))
    if indicators.get("ONLY_PICTURES") and (billing_word := _BILLING_WORD.search(lowered)):
        hits.append(Hit("BILL_AS_PICTURE", billing_word[0]))
    if ":" in subject and (timestamp := _TIMESTAMP.search(subject)):
        hits.append(Hit("SUBJECT_HAS_TIMESTAMP", timestamp[0]))
    return hits


def _check_greeting(message: Message, recipient: Mailbox) -> list[Hit]:
    if greeting := _GENERIC_GREETING.search(message.folded, 0, _OPENING_BYTES):
        return [Hit("GREETS_NOBODY", greeting[0].decode())]
    opening = message.words[:_OPENING_BYTES].lower()
    local_part = recipient.address.partition("@")[0].encode()
    if local_part and local_part in opening and (greeting := _GREETING_WITH_NAME.search(opening)):
        # A local part counts only as typed in the address: `Dear ann`, but not `Dear Ann`.
        written_name = message.words[greeting.start(1) : greeting.end(1)].decode()
        if recipient.address == written_name.lower() or recipient.address.startswith(written_name + "@"):
            return [Hit("GREETS_ADDRESS", greeting[0].decode())]
    return []


def _has_phone_number(message: Message) -> bool:
    text = message.attachment_text
    return bool(message.phone_numbers or find_phone_numbers(text) or _INTERNATIONAL_NUMBER.search(text + message.text))


def _check_lures(
    message: Message,
    recipient: Mailbox,
    destinations: list[Link],
    lures: dict[str, LureMatch],
    indicators: Mapping[str, float],
) -> list[Hit]:
    has_many_links = len(message.links) > _MAX_LINKS_IN_LETTER
    has_many_domains = has_many_links and len({link.domain for link in destinations}) > _MAX_DOMAINS_IN_ADVERT
    if any(map(indicators.get, _ACTIVE_ATTACHMENT_INDICATORS)):
        destination: Hit | None = Hit("", "the attachment")
    else:
        destination = find_unrelated_destination(message, recipient, destinations)
    # A sender that links to itself, under its own name, is most often a service writing to its customer.
    is_aligned = message.links and not any(map(indicators.get, _IMPERSONATION_INDICATORS))
    aligned_factor = max(destination.strength if destination else 0, _ALIGNED_FACTOR) if is_aligned else 1.0
    hits = []
    for name, (strength, phrases) in lures.items():
        points = LURES[name].points
        evidence = ", ".join([phrase for concept in phrases if concept in points for phrase in phrases[concept]])
        factor = _NEWSLETTER_FACTOR if (has_many_links if name in _LETTER_LURES else has_many_domains) else 1.0
        factor *= aligned_factor if name in _TRANSACTIONAL_LURES else 1.0
        hits.append(Hit(name, evidence.replace("*", ""), strength * factor))
    strongest = max(hits, key=lambda hit: hit.strength)
    credential_strength = max([hit.strength for hit in hits if hit.name in _CREDENTIAL_LURES], default=0.0)

    if is_free_mail(message.sender_domain) or (indicators.get("REPLY_TO_FREE_MAIL") and not message.links):
        hits.append(Hit("LURE_FROM_FREE_MAIL", message.sender, strongest.strength))
    if destination:
        strength = max(credential_strength, 0.6 * strongest.strength) * destination.strength
        hits.append(Hit("LURE_LEADS_ELSEWHERE", destination.evidence, strength))
    for name in _BRANDED_LURES.intersection(lures):
        brands = [BRAND_PHRASES[phrase] for phrase in lures[name].phrases.get(BRAND_CONCEPT, ())]
        if brands and not any(is_brand_domain(brand, message.sender_domain) for brand in brands):
            # A shop names its carrier and its payment service, and links to itself.
            factor = 1.0 if destination or not message.links else 0.4
            hits.append(Hit("LURE_NAMES_BRAND", brands[0], factor * lures[name].strength))
    if any("credentials" in lure.phrases for lure in lures.values()) and (destination or not message.links):
        hits.append(Hit("LURE_ASKS_FOR_PASSWORD"))
    if len(message.words) < _MAX_COVER_NOTE_BYTES and 0 < len(message.attachment_text) < _MAX_LEAFLET_CHARACTERS:
        # Contracts and invoices have the wording of these lures, so they count only with a link to follow.
        ignored = _LETTER_LURES | (_CREDENTIAL_LURES if not message.attachment_links else frozenset())
        if strengths := [lure.strength for name, lure in lures.items() if name not in ignored]:
            hits.append(Hit("LURE_IN_ATTACHMENT", message.attachment_text, max(strengths)))
    if not _LETTER_LURES.isdisjoint(lures) and not has_many_links:
        hits += _check_letter(message, recipient, lures)
    return hits


def _check_letter(message: Message, recipient: Mailbox, lures: dict[str, LureMatch]) -> list[Hit]:
    hits = []
    if "LURE_FORTUNE" in lures and lures["LURE_FORTUNE"].strength > 0.9 and not message.links:
        hits.append(Hit("LURE_INSISTENT"))
    if "LURE_EXTORTION" in lures and (wallet := _WALLET_ADDRESS.search(message.words)):
        hits.append(Hit("BITCOIN_ADDRESS", wallet[0].decode()))
    domains = {domain.decode() for domain in _ADDRESS_DOMAIN.findall(message.words.lower())}
    if contact_domains := sorted(filter(is_free_mail, domains - {message.sender_domain, recipient.domain})):
        hits.append(Hit("CONTACT_AT_FREE_MAIL", contact_domains[0]))
    return hits


def _check_disguised_phrases(heading: bytes, message: Message, matches: list[Match]) -> list[Hit]:
    """Find a phrase that appears only once digits and marks are undone, such as `v1agr@`."""
    lexicon = load_lexicon()
    written_text = b""
    for index in {match[0]: None for match in matches}:
        word, concept = lexicon.phrases[index].removesuffix("*"), lexicon.concepts[index]
        if concept not in _DISGUISABLE_CONCEPTS or not word.isalpha() or len(word) < _MIN_DISGUISED_LENGTH:
            continue
        written_text = written_text or heading + b" " + message.words.decode(errors="ignore").lower().encode()
        if word.encode() in written_text:
            continue
        if concept == "pills":
            return [Hit("LURE_DISGUISED", word), Hit("LURE_PILLS", word, 0.7)]
        if word.encode() not in written_text.replace(b" ", b""):  # shops set headings like W I N N E R
            return [Hit("LURE_DISGUISED", word)]
    return []
