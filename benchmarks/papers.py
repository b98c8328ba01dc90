"""The tables of docs/papers.md: Table 2 of Akehurst et al., and Rios and Zha's forest, SVM and Bayes over time."""

import os
from bisect import bisect_right
from pathlib import Path

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

import numpy as np

from benchmarks.algorithms import EXAMPLE_RULES
from benchmarks.corpora import create_parser, list_shuffled_files
from filterd.common.trust import NO_TRUST
from filterd.evaluation.cross_validation import assign_stratified_folds
from filterd.evaluation.metrics import compute_rates
from filterd.evaluation.runner import EvaluationRunner
from filterd.evaluation.timeline import count_sets, evaluate_time_indexed
from filterd.training.algorithms import DEFAULT_BUDGET, TrainingOptions, create_learner
from filterd.training.examples import LabelledMessage, get_labels, read_examples
from filterd.training.parallel import map_parallel
from filterd.training.vector.learner import VectorLearner
from filterd.training.vector.vocabulary import Corpus

FOLDS = 10
# Name, algorithm, words only, differential selection, and the number of words that the paper gives for the row.
TABLE_2 = (
    ("Boosting", "boosting", False, False, 500),
    ("Boosting (diff sel)", "boosting", False, True, 500),
    ("Boosting (words only)", "boosting", True, False, 500),
    ("Boosting (words only, diff sel)", "boosting", True, True, 10),
    ("SVM", "svm-rbf", False, False, 500),
    ("SVM (diff sel)", "svm-rbf", False, True, 500),
    ("SVM (words only)", "svm-rbf", True, False, 50),
    ("SVM (words only, diff sel)", "svm-rbf", True, True, 25),
    # Not in the paper: these tell the effect of dropping the indicators from that of using few words.
    ("Boosting (words only, diff sel)", "boosting", True, True, 500),
    ("SVM (words only, diff sel)", "svm-rbf", True, True, 500),
)


def print_table_2(mail: list[LabelledMessage]) -> None:
    """As in the paper, a verdict is the sign of the uncalibrated output."""
    print("| Row | Words | FNR | FPR | Precision | Recall | Accuracy | 95% interval |\n" + "|---" * 8 + "|")
    datasets = {}
    for name, algorithm, words_only, differential, words in TABLE_2:
        selection = "differential" if differential else "frequency"
        learner = create_learner(
            algorithm, TrainingOptions(words=words, words_only=words_only, word_selection=selection)
        )
        if words_only not in datasets:
            datasets[words_only] = read_examples(mail, learner.extract_row).examples
        labels = get_labels(datasets[words_only])
        corpus, folds = (
            Corpus([example.row for example in datasets[words_only]], labels),
            assign_stratified_folds(labels, FOLDS),
        )
        jobs = ((learner, corpus, labels, np.ones(len(labels)), folds != fold) for fold in range(FOLDS))
        flagged = np.zeros_like(labels)
        for fold, (_, outputs) in enumerate(map_parallel(VectorLearner.train, jobs)):
            flagged[folds == fold] = outputs > 0
        rates = compute_rates(flagged, labels)
        cells = [
            f"{100 * rate.value:.1f}" for rate in (rates.fnr, rates.fpr, rates.precision, rates.recall, rates.accuracy)
        ]
        interval = f"{100 * rates.accuracy.low:.1f}–{100 * rates.accuracy.high:.1f}"
        print(f"| {name} | {words} | {' | '.join(cells)} | {interval} |", flush=True)


def print_time_indexed_table(mail: list[LabelledMessage], **flags: object) -> None:
    runner = EvaluationRunner(
        {name: create_learner(name, TrainingOptions(**flags)) for name in ("forest", "svm", "bayes")}, DEFAULT_BUDGET
    )
    examples = runner.read_dataset(mail, NO_TRUST).examples
    timeline = evaluate_time_indexed(runner, examples, count_sets(get_labels(examples), None))
    print(f"{len(timeline.sets)} sets of {timeline.sets[0].ham.count} ham and {timeline.sets[0].spam.count} spam")
    print("| FPR | Ahead | Pairs | Forest | SVM | Bayes |\n" + "|---" * 6 + "|")
    for level in sorted({bisect_right(timeline.fpr, rate) - 1 for rate in (0.0025, 0.01)}):
        for results in zip(*timeline.algorithms.values(), strict=True):
            cells = [
                " / ".join(f"{100 * curve[level]:.0f}" for curve in (each.median, each.pessimistic, each.minimum))
                for each in results
            ]
            print(
                f"| {timeline.fpr[level]:.2%} | {results[0].k} | {results[0].pairs} | {' | '.join(cells)} |", flush=True
            )


def main() -> None:
    parser = create_parser(__doc__)
    parser.add_argument("--full", action="store_true", help="use all the mail, and not 800 messages of each corpus")
    arguments = parser.parse_args()

    def load_corpus(corpus: Path) -> list[LabelledMessage]:
        files = sorted(list_shuffled_files(corpus)[: None if arguments.full else 800])
        return [LabelledMessage(str(path), path.read_bytes(), is_spam) for path, is_spam in files]

    spamassassin = load_corpus(arguments.corpora / "spamassassin")
    print("Table 2, SpamAssassin")
    print_table_2(spamassassin)
    print("\nTable 2, Ling-Spam")
    print_table_2(load_corpus(arguments.corpora / "lingspam"))
    print("\nOver time, on rules and indicators")
    print_time_indexed_table(spamassassin, words=0, rules=str(EXAMPLE_RULES))
    print("\nOver time, on indicators and words")
    print_time_indexed_table(spamassassin)


if __name__ == "__main__":
    main()
