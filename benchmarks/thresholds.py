"""Does the threshold keep the false-positive budget when the training mail is scarce, lopsided or mislabelled?"""

import random
from collections.abc import Callable

import numpy as np

from benchmarks.corpora import create_parser, list_shuffled_files
from benchmarks.models import Mail, read_class, train_model
from filterd.model.scan import scan_message

FOLDS = 5


def _limit_classes(ham: int, spam: int) -> Callable[[Mail], Mail]:
    return lambda mail: [item for item in mail if not item[1]][:ham] + [item for item in mail if item[1]][:spam]


def _flip_labels(mail: Mail) -> Mail:
    wrong = set(random.Random(len(mail)).sample(range(len(mail)), len(mail) // 100))
    return [(path, spam != (index in wrong)) for index, (path, spam) in enumerate(mail)]


CASES: dict[str, Callable[[Mail], Mail]] = {
    "all there is": list,
    "200 ham, 200 spam": _limit_classes(200, 200),
    "375 ham, 1,500 spam": _limit_classes(375, 1500),
    "1% of labels wrong": _flip_labels,
}


def main() -> None:
    mail = list_shuffled_files(create_parser(__doc__).parse_args().corpora / "spamassassin", seed=1)
    print(f"{'training mail':22}{'threshold':14}{'ham tagged':16}{'spam missed (range)':26}ham held")
    for name, choose in CASES.items():
        thresholds, tagged, held, missed = [], [], [], []
        for fold in range(FOLDS):
            rest = [item for index, item in enumerate(mail) if index % FOLDS != fold]
            model = train_model(choose(random.Random(fold).sample(rest, len(rest))))
            ham, spam = (
                np.array([scan_message(raw, model).confidence for raw in read_class(mail[fold::FOLDS], s)])
                for s in (0, 1)
            )
            thresholds.append(model.metadata.tag_threshold)
            tagged += list(ham >= thresholds[-1])
            held += list(ham >= model.quarantine_threshold)
            missed.append(np.mean(spam < thresholds[-1]))
        columns = (
            f"{min(thresholds):.1f} to {max(thresholds):.1f}".ljust(14),
            f"{np.mean(tagged):.2%} ({sum(tagged)})".ljust(16),
            f"{np.mean(missed):.1%} ({min(missed):.1%} to {max(missed):.1%})".ljust(26),
        )
        print(f"{name:22}{''.join(columns)}{sum(held)}", flush=True)


if __name__ == "__main__":
    main()
