"""Error rates of the default model and of bogofilter, on the same splits of the public corpora."""

import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from sklearn.metrics import roc_auc_score

from benchmarks.corpora import create_parser, list_labelled_files, list_shuffled_files
from benchmarks.models import Mail, train_model
from filterd.mail.message import parse_message
from filterd.model.scan import SPAM_SCORE, scan_message

FOLDS = 10
_BOGOFILTER_CUTOFF = 0.99  # its default

# For each message: the log-odds or what stands for them, whether it is tagged, and whether it is held.
Results = list[tuple[float, bool, bool]]


def split_into_folds(corpus: Path) -> Iterator[tuple[Mail, Mail]]:
    mail = sorted(list_shuffled_files(corpus, seed=3), key=lambda item: item[1])
    for fold in range(FOLDS):
        yield sorted(item for index, item in enumerate(mail) if index % FOLDS != fold), mail[fold::FOLDS]


def split_by_time(corpus: Path) -> Iterator[tuple[Mail, Mail]]:
    mail = sorted(list_labelled_files(corpus), key=lambda item: parse_message(item[0].read_bytes()).arrival or 0)
    ham, spam = ([item for item in mail if item[1] == label] for label in (False, True))
    yield ham[: len(ham) // 2] + spam[: len(spam) // 2], ham[len(ham) // 2 :] + spam[len(spam) // 2 :]


def run_filterd(training: Mail, test: Mail) -> Results:
    model = train_model(training)
    scans = (scan_message(path.read_bytes(), model) for path, _ in test)
    return [(it.confidence, it.score >= SPAM_SCORE, it.confidence >= it.quarantine_threshold) for it in scans]


def run_bogofilter(training: Mail, test: Mail) -> Results:
    with tempfile.TemporaryDirectory() as directory:

        def run_command(flag: str, mail: Mail) -> list[str]:
            names = "".join(f"{path}\n" for path, _ in mail)
            command = ["bogofilter", "-C", "-d", directory, "-b", flag]
            return subprocess.run(command, input=names, capture_output=True, text=True).stdout.splitlines()

        for flag, label in (("-n", False), ("-s", True)):
            run_command(flag, [item for item in training if item[1] == label])
        scores = [float(line.split()[-1]) for line in run_command("-TT", test)]
    assert len(scores) == len(test)
    return [(score, score >= _BOGOFILTER_CUTOFF, False) for score in scores]


def format_row(labels: np.ndarray, results: Results, even_odds: float) -> list[str]:
    scores, tagged, held = map(np.array, zip(*results, strict=True))
    ham = np.sort(scores[~labels])[::-1]
    rates = (
        *((scores[labels] <= ham[int(len(ham) * rate)]).mean() for rate in (0.001, 0.0025)),
        ((scores > even_odds) == labels).mean(),
        tagged[~labels].mean(),
        1 - tagged[labels].mean(),
        held[~labels].mean(),
        held[labels].mean(),
    )
    return [f"{100 * (1 - roc_auc_score(labels, scores)):.4f}", *(f"{100 * rate:.2f}" for rate in rates)]


def main() -> None:
    corpora = create_parser(__doc__).parse_args().corpora
    print("| Test | Filter | 1-AUC | FNR@0.1 | FNR@0.25 | Accuracy | FPR | FNR | Ham held | Spam held |")
    print("|---" * 10 + "|")
    for name, splits in (
        ("`spamassassin`, ten folds", list(split_into_folds(corpora / "spamassassin"))),
        ("`lingspam`, ten folds", list(split_into_folds(corpora / "lingspam"))),
        ("`spamassassin`, newer half", list(split_by_time(corpora / "spamassassin"))),
    ):
        labels = np.array([spam for _, test in splits for _, spam in test])
        for filter_name, run_filter, even_odds in (("filterd", run_filterd, 0.0), ("bogofilter", run_bogofilter, 0.5)):
            results = [result for split in splits for result in run_filter(*split)]
            print("|", " | ".join([name, filter_name, *format_row(labels, results, even_odds)]), "|", flush=True)


if __name__ == "__main__":
    main()
