"""The cost of spam that is labelled as ham, as it is when it lies in inboxes. Results are pooled over the folds."""

import random
from collections import Counter
from dataclasses import replace

import numpy as np

from benchmarks.corpora import create_parser, list_shuffled_files
from filterd.features.indicators import extract_indicators
from filterd.mail.message import parse_message
from filterd.model.file_format import deserialize_model, serialize_model
from filterd.model.scan import SPAM_SCORE, score_message
from filterd.training.algorithms import DEFAULT_BUDGET, TrainingOptions, create_learner
from filterd.training.build import fit_examples, summarize_fit
from filterd.training.examples import INDIRECT, Example, LabelledMessage, get_labels, read_examples

FOLD_COUNT = 5
# The fraction of the ham that is spam, and the fraction of the real ham that is unread. None means no flags.
CASES = {"clean": (0.0, None), "1%": (0.01, None), "5%": (0.05, None), "5%, unread": (0.05, 0.2), "10%": (0.1, None)}


def mislabel_spam(examples: list[Example], fraction: float, unread_fraction: float | None) -> list[Example]:
    generator, labels = random.Random(0), get_labels(examples)
    moved = set(generator.sample(np.flatnonzero(labels).tolist(), round((~labels).sum() * fraction / (1 - fraction))))
    result = []
    for index, example in enumerate(examples):
        if index in moved:
            example = replace(example, is_spam=False, name="moved")
        if unread_fraction and not example.is_spam and (index in moved or generator.random() < unread_fraction):
            example = replace(example, rank=INDIRECT)
        result.append(example)
    return result


def main() -> None:
    parser = create_parser(__doc__)
    parser.add_argument("--corpus", default="spamassassin")
    parser.add_argument("--folds", type=int, default=FOLD_COUNT, help="how many of the five folds to run")
    parser.add_argument("--cases", nargs="+", default=CASES, choices=CASES)
    arguments = parser.parse_args()
    mail = list_shuffled_files(arguments.corpora / arguments.corpus)
    learner = create_learner("stack", TrainingOptions())
    totals = {name: Counter[str]() for name in arguments.cases}
    for fold in range(arguments.folds):
        training = (item for index, item in enumerate(mail) if index % FOLD_COUNT != fold)
        labelled = (LabelledMessage(str(path), path.read_bytes(), is_spam) for path, is_spam in training)
        examples = read_examples(labelled, learner.extract_row).examples
        tests = [(parse_message(path.read_bytes()), is_spam) for path, is_spam in mail[fold::FOLD_COUNT]]
        for name, counts in totals.items():
            marked, fit = fit_examples(mislabel_spam(examples, *CASES[name]), learner)
            metadata = summarize_fit(marked, fit, "stack", DEFAULT_BUDGET)
            model = deserialize_model(
                serialize_model(metadata, fit.apply_threshold(metadata.tag_threshold).parameters), name
            )
            for message, is_spam in tests:
                is_tagged = score_message(message, extract_indicators(message), model).score >= SPAM_SCORE
                counts.update({"spam" if is_spam else "ham": 1, "caught" if is_spam else "tagged": is_tagged})
            for example in marked:
                is_moved = example.name == "moved"
                counts.update({"moved": is_moved, "listed" if is_moved else "listed ham": example.is_suspect})
    print(f"{'spam among ham':16}{'caught':9}{'ham tagged':14}{'spam listed':14}ham listed")
    for name, counts in totals.items():
        tagged, listed = f"{counts['tagged']} of {counts['ham']}", f"{counts['listed']} of {counts['moved']}"
        print(f"{name:16}{counts['caught'] / counts['spam']:<9.1%}{tagged:14}{listed:14}{counts['listed ham']}")


if __name__ == "__main__":
    main()
