"""Rebuild filterd/model/public_references.bin: hashed mail for the online learner, where a model has none."""

import random
from collections.abc import Collection
from pathlib import Path

from benchmarks.build_starter import is_spam_source, read_repaired_message
from benchmarks.corpora import create_parser, list_files
from filterd.features.buckets import get_view_buckets
from filterd.mail.message import parse_message
from filterd.model.references import MessageFeatures, ReferenceExample, serialize_references

# Only sources whose terms allow redistribution, with the number of messages from each.
_SOURCES = {
    "spamassassin/ham": 80,
    "modern/ham/circuit-maintenance": 8,
    "modern/ham/shipping-notices": 12,
    "modern/ham/sisimai-bounces": 16,
    "modern/ham/templates": 20,
    "recent/ham/flights": 6,
    "recent/ham/freecodecamp": 6,
    "recent/ham/japannet-bank": 4,
    "recent/ham/markup-optin": 20,
    "recent/ham/template-allauth": 8,
    "recent/ham/template-keycloak": 8,
    "recent/ham/unyt": 4,
    "recent/ham/us-government": 8,
    "spamassassin/spam": 30,
    "modern/spam/cw-l": 30,
    "modern/spam/glitchyzorua": 10,
    "recent/spam/madsen": 15,
    "recent/spam/trevor229": 15,
}
_TYPICAL_MARGINS = {
    False: -5.0,
    True: 5.0,
}  # by is_spam; the file serves every model, so it cannot hold any one model's scores


def build_public_references(corpora: Path, excluded: Collection[str] = ()) -> list[ReferenceExample]:
    """`excluded` names corpora to leave out, for an out-of-sample replay of them."""
    references = []
    for name, count in _SOURCES.items():
        if name.partition("/")[0] not in excluded:
            is_spam = is_spam_source(name)
            for path in random.Random(0).sample(list_files(corpora / name), count):
                buckets = get_view_buckets(parse_message(read_repaired_message(path)))
                references.append(ReferenceExample(MessageFeatures(buckets, _TYPICAL_MARGINS[is_spam]), is_spam))
    return references


def main() -> None:
    content = serialize_references(build_public_references(create_parser(__doc__).parse_args().corpora))
    output = Path(__file__).parent.parent / "filterd/model/public_references.bin"
    output.write_bytes(content)
    print(f"{output}: {len(content):,} bytes")


if __name__ == "__main__":
    main()
