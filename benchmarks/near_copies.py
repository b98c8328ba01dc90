"""How far a report reaches: to a message's near-copies, and not to unrelated mail."""

import email.encoders
import email.errors
import email.policy
import random
import re
import time

from benchmarks.corpora import create_parser, list_shuffled_files
from filterd.feedback.corrections import Corrections
from filterd.feedback.fingerprint import Fingerprint
from filterd.mail.message import Message, parse_message
from filterd.store.records import Label, ReportRecord

_NAMES = ["Ann", "Bob Li", "Carmen de la Cruz", "Dmitri Ivanov", "Ms Eleanor Fitzgerald", "Oluwaseun"]
_LINK = re.compile(rb"""https?://[^\s"'<>/]+/[^\s"'<>]*""")
_AFTER_BODY_TAG = re.compile(rb"(?is)(?:.*?<body[^>]*>)?")


def personalise_message(raw: bytes, name: str, rng: random.Random) -> bytes:
    """The message as sent to one person: their address and name, another date, and a tracking token in each link."""
    message = email.message_from_bytes(raw, policy=email.policy.compat32)
    timestamp = time.gmtime(rng.uniform(1.6e9, 1.8e9))
    token = "".join(rng.choices("abcdefghijklmnopqrstuvwxyzABCDEF0123456789", k=24))
    fields = {
        "To": f"{name.split()[-1].lower()}@example.org",
        "Date": time.strftime("%a, %d %b %Y %H:%M:%S +0000", timestamp),
        "Message-ID": f"<{token}@example.net>",
    }
    for field, value in fields.items():
        del message[field]
        message[field] = value
    greeting = f"Dear {name},\n{time.strftime('%A %d %B %Y', timestamp)}\n".encode()
    for part in message.walk():
        if part.get_content_maintype() == "text" and isinstance(body := part.get_payload(decode=True), bytes):
            body = _LINK.sub(rb"\g<0>?t=" + token.encode(), body)
            start = _AFTER_BODY_TAG.match(body).end()
            part.set_payload(body[:start] + greeting + body[start:] + f"\nSent to {fields['To']}\n".encode())
            del part["Content-Transfer-Encoding"]
            email.encoders.encode_base64(part)
    return message.as_bytes()


def build_corrections(messages: list[Message], label: Label) -> Corrections:
    return Corrections(
        ReportRecord(message.identity, "", label, revision, 0, Fingerprint.from_message(message).serialize())
        for revision, message in enumerate(messages)
    )


def is_covered(corrections: Corrections, message: Message) -> bool:
    return corrections.find_matches(message).get_correction(None) is not None


def is_unrelated(message: Message, others: list[set[bytes]]) -> bool:
    """A test that owes nothing to the fingerprint: under half of the whole vocabulary is shared with any other."""
    words = set(message.folded.split())
    return all(2 * len(words & vocabulary) < len(words | vocabulary) for vocabulary in others)


def format_proportion(count: int, total: int) -> str:
    return f"{count:,} of {total:,} ({count / total:.2%})"


def measure_coverage(mail: list[tuple[bytes, bool]], copies: int) -> None:
    rng = random.Random(0)
    decoded = {True: [], False: []}
    for raw, is_spam in mail:
        decoded[is_spam].append(parse_message(raw))
    for label, is_spam in (("spam", True), ("ham", False)):
        pairs = []
        for raw in [raw for raw, kind in mail if kind == is_spam][:copies]:
            try:
                pairs.append([parse_message(personalise_message(raw, name, rng)) for name in rng.sample(_NAMES, 2)])
            except UnicodeError, email.errors.MessageError:
                continue  # the email package cannot write it back
        corrections = build_corrections([first for first, _ in pairs], label)
        covered = sum(is_covered(corrections, second) for _, second in pairs)
        print(f"  near-copies of reported {label} that are corrected: {format_proportion(covered, len(pairs))}")
        corrections, opposite = build_corrections(decoded[is_spam], label), decoded[not is_spam]
        wrong = sum(is_covered(corrections, message) for message in opposite)
        print(f"  all {label} reported; mail of the other class touched: {format_proportion(wrong, len(opposite))}")
    for name, messages in (("spam", decoded[True]), ("ham", decoded[False])):
        first, second = messages[::2], messages[1::2]
        corrections, vocabularies = build_corrections(first, "spam"), [set(message.folded.split()) for message in first]
        touched = [message for message in second if is_covered(corrections, message)]
        unrelated = sum(is_unrelated(message, vocabularies) for message in touched)
        print(
            f"  half the {name} reported as spam; the rest touched: {format_proportion(len(touched), len(second))}",
            end="",
        )
        print(f", of which unrelated: {unrelated}")


def main() -> None:
    parser = create_parser(__doc__)
    parser.add_argument("--copies", type=int, default=1000, help="near-copies to make of each class")
    arguments = parser.parse_args()
    for corpus in ("spamassassin", "modern"):
        print(corpus)
        measure_coverage(
            [(path.read_bytes(), spam) for path, spam in list_shuffled_files(arguments.corpora / corpus)],
            arguments.copies,
        )


if __name__ == "__main__":
    main()
