"""How much of each source of recent mail is tagged by the starter model, and by a model trained on `spamassassin`.

The starter is measured on each source after being fitted without it. Sources are left out in three groups.
"""

import hashlib
from collections import Counter
from pathlib import Path

from benchmarks.build_starter import is_spam_source, load_training_sources, read_repaired_message
from benchmarks.corpora import create_parser, list_files, list_labelled_files
from benchmarks.models import train_model
from filterd.features.indicators import extract_indicators
from filterd.mail.message import parse_message
from filterd.model.active import load_starter_model
from filterd.model.file_format import Model, deserialize_model, serialize_model
from filterd.model.scan import score_message
from filterd.signals.attachments.reader import read_attachments
from filterd.training.starter import Source, fit_starter

_GROUP_COUNT = 3
_PHISHING = "modern/spam/phishing-pot"
_COLUMNS = ("starter held out", "starter shipped", "trained", "trained, held")


def is_sealed(path: Path) -> bool:
    """Whether `path` is in the half of the phishing that is not read while working on the indicators."""
    return hashlib.sha256(path.read_bytes()).digest()[0] % 2 == 1


def fit_held_out_models(sources: list[Source]) -> dict[str, Model]:
    """Return, for each recent source, a starter model that was fitted without it."""
    names = [source.name for source in sources if source.name.startswith(("modern", "recent"))]
    models = {}
    for group in (names[index::_GROUP_COUNT] for index in range(_GROUP_COUNT)):
        content = serialize_model(*fit_starter([source for source in sources if source.name not in group]))
        models |= dict.fromkeys(group, deserialize_model(content, "held out"))
    return models


def count_verdicts(paths: list[Path], models: tuple[Model, Model, Model]) -> Counter[str]:
    counts = Counter(total=len(paths))
    for path in paths:
        message = read_attachments(parse_message(read_repaired_message(path)))
        indicators = extract_indicators(message)
        scans = [score_message(message, indicators, model) for model in models]
        counts.update(
            name for name, scan in zip(_COLUMNS, scans, strict=False) if scan.confidence >= scan.tag_threshold
        )
        counts[_COLUMNS[-1]] += scans[-1].confidence >= scans[-1].quarantine_threshold
    return counts


def print_row(name: str, counts: Counter[str]) -> None:
    rates = "".join(f"{counts[column] / counts['total']:18.2%}" for column in _COLUMNS)
    print(f"{name:42}{counts['total']:6}{rates}", flush=True)


def main() -> None:
    parser = create_parser(__doc__)
    parser.add_argument("--sealed", action="store_true", help="also measure the sealed half of phishing-pot")
    arguments = parser.parse_args()
    corpora = arguments.corpora
    starter, trained = load_starter_model(), train_model(list_labelled_files(corpora / "spamassassin"))
    held_out_models = fit_held_out_models(load_training_sources(corpora))
    print(f"{'':48}" + "".join(f"{column:>18}" for column in _COLUMNS))
    totals: dict[str, Counter[str]] = {"all recent ham": Counter(), "recent adverts and fraud": Counter()}
    for directory in sorted([*corpora.glob("modern/*/*"), *corpora.glob("recent/*/*")]):
        name, paths = str(directory.relative_to(corpora)), list_files(directory)
        models = (held_out_models.get(name, starter), starter, trained)
        if name == _PHISHING:
            print_row(f"{name}, open half", count_verdicts([path for path in paths if not is_sealed(path)], models))
            if arguments.sealed:
                print_row(f"{name}, sealed half", count_verdicts(list(filter(is_sealed, paths)), models))
            continue
        print_row(name, counts := count_verdicts(paths, models))
        totals["recent adverts and fraud" if is_spam_source(name) else "all recent ham"].update(counts)
    for name, counts in totals.items():
        print_row(name, counts)


if __name__ == "__main__":
    main()
