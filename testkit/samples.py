"""Synthetic mail for tests. The same number always gives the same message, with CRLF line ends."""

import random
from datetime import UTC, datetime, timedelta
from email.utils import format_datetime

GTUBE = "XJS*C4JDBQADN1.NSBN3*2IDNEN*GTUBE-STANDARD-ANTI-UBE-TEST-EMAIL*C.34X"

HAM_WORDS = """agenda budget meeting minutes review draft patch release garden recipe train timetable library seminar
chapter invoice printer holiday weekend football choir rehearsal kitchen bicycle report figures question answer thanks
tomorrow morning afternoon notes branch compiler window backup lecture museum picnic""".split()  # noqa: SIM905
SPAM_WORDS = """viagra winner lottery prize claim casino jackpot bonus cheap pills discount guaranteed millions urgent
inheritance beneficiary bitcoin profit exclusive miracle slimming replica watches unclaimed congratulations cash
instant approval loan limited offer risk free click deal""".split()  # noqa: SIM905
COMMON_WORDS = "the a of to and for you we this with on is will please your our now today".split()  # noqa: SIM905


def _generate_text(generator, words, count):
    chosen = [generator.choice(words if generator.random() < 0.6 else COMMON_WORDS) for _ in range(count)]
    return "\n".join(" ".join(chosen[start : start + 9]) for start in range(0, count, 9))


def build_message(body="Hello.", content_type="text/plain; charset=utf-8", **headers):
    """Keyword arguments are headers: `reply_to=` gives Reply-To, and None leaves one out."""
    fields = {"from": "sender@example.org", "to": "user@example.com", "subject": "Hello", "content_type": content_type}
    fields |= {name.rstrip("_"): value for name, value in headers.items()}
    head = "".join(
        f"{name.replace('_', '-').title()}: {value}\n" for name, value in fields.items() if value is not None
    )
    return f"{head}\n{body}\n".replace("\n", "\r\n").encode()


def _build_numbered_message(number, kind, words, domain, **headers):
    generator = random.Random(f"{kind} {number}")
    fields = {
        "from": f"{generator.choice(words)}@{domain}",
        "subject": _generate_text(generator, words, 4),
        "date": format_datetime(datetime(2025, 1, 1, tzinfo=UTC) + timedelta(hours=number)),
        "message_id": f"<{number}.{generator.getrandbits(40):x}@{domain}>",
    }
    return build_message(_generate_text(generator, words, generator.randrange(40, 120)), **fields | headers)


def build_ham(number=0, **headers):
    return _build_numbered_message(number, "ham", HAM_WORDS, "example.org", **headers)


def build_spam(number=0, **headers):
    return _build_numbered_message(number, "spam", SPAM_WORDS, "example.net", **headers)


def write_sample_directories(directory, ham_count=60, spam_count=60, first=0):
    """Fill `directory`/ham and `directory`/spam, and return both."""
    for label, build, count in (("ham", build_ham, ham_count), ("spam", build_spam, spam_count)):
        (directory / label).mkdir(parents=True, exist_ok=True)
        for number in range(first, first + count):
            (directory / label / f"{number:05}.eml").write_bytes(build(number))
    return directory / "ham", directory / "spam"
