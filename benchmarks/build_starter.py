"""Rebuild models/starter.model from the corpora whose terms allow it."""

from collections.abc import Collection
from pathlib import Path

from benchmarks.corpora import create_parser, list_files
from filterd.mail.message import Message, parse_message
from filterd.model.file_format import deserialize_model, serialize_model
from filterd.training.starter import Source, fit_starter, vectorize_texts

TRAINING_SOURCES = (
    "spamassassin/ham",
    "modern/ham/circuit-maintenance",
    "modern/ham/shipping-notices",
    "modern/ham/sisimai-bounces",
    "modern/ham/templates",
    "recent/ham/flights",
    "recent/ham/freecodecamp",
    "recent/ham/japannet-bank",
    "recent/ham/markup-optin",
    "recent/ham/template-allauth",
    "recent/ham/template-keycloak",
    "recent/ham/unyt",
    "recent/ham/us-government",
    "spamassassin/spam",
    "modern/spam/cw-l",
    "modern/spam/glitchyzorua",
    "recent/spam/madsen",
    "recent/spam/trevor229",
)
# Model-written texts of the kinds that the corpora lack. Each line is `sender name | subject | body`.
_EXAMPLES_DIRECTORY = Path(__file__).with_name("starter_examples")
_EXAMPLES_WEIGHT = 2.0
# Collectors' alterations are undone, or they would raise indicators or hide them.
_REPLACEMENTS = {
    "cw-l": {b"hxxp": b"http", b"[.]": b"."},
    "glitchyzorua": {b"[removed]": b"removed@example.com"},
    "phishing-pot": {b"phishing@pot": b"phishing@pot.org", b"@pot.org.org": b"@pot.org"},
}


def read_repaired_message(path: Path) -> bytes:
    raw = path.read_bytes()
    for altered, original in _REPLACEMENTS.get(path.parent.name, {}).items():
        raw = raw.replace(altered, original)
    # Most messages in `recent` have reconstructed headers, without To.
    if path.parents[2].name == "recent" and "to" not in parse_message(raw).headers:
        raw = b"To: user@example.org\n" + raw
    return raw


def is_spam_source(name: str) -> bool:
    return "spam" in name.split("/")


def load_training_sources(corpora: Path, excluded: Collection[str] = ()) -> list[Source]:
    sources = []
    for name in TRAINING_SOURCES:
        if name.partition("/")[0] not in excluded:
            messages = [parse_message(read_repaired_message(path)) for path in list_files(corpora / name)]
            sources.append(Source(name, is_spam_source(name), vectorize_texts(messages)))
    for label in ("ham", "spam"):
        lines = (_EXAMPLES_DIRECTORY / f"{label}.txt").read_text(encoding="utf-8").splitlines()
        rows = vectorize_texts(list(map(_parse_example, lines)))
        sources.append(Source(f"examples/{label}", label == "spam", rows, _EXAMPLES_WEIGHT))
    return sources


def _parse_example(line: str) -> Message:
    _, subject, body = line.split(" | ")
    return parse_message(f"Subject: {subject}\nContent-Type: text/plain; charset=utf-8\n\n{body}".encode())


def main() -> None:
    parser = create_parser(__doc__)
    parser.add_argument("--output", type=Path, default=Path(__file__).parent.parent / "models" / "starter.model")
    parser.add_argument("--exclude", action="append", default=[], metavar="CORPUS", help="a corpus to leave out")
    arguments = parser.parse_args()
    content = serialize_model(*fit_starter(load_training_sources(arguments.corpora, arguments.exclude)))
    arguments.output.write_bytes(content)
    print(f"{deserialize_model(content, 'starter').id}: {arguments.output}, {len(content):,} bytes")


if __name__ == "__main__":
    main()
