"""Each algorithm's CPU time to train and to scan a message, and what rules add to a scan."""

import os
import random
import string
import time
from collections.abc import Callable, Sequence
from pathlib import Path

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

from benchmarks.corpora import create_parser, list_shuffled_files
from filterd.features.rules import Rule, RuleSet
from filterd.mail.message import parse_message
from filterd.model.file_format import deserialize_model, serialize_model
from filterd.model.scan import scan_message
from filterd.training.algorithms import ALGORITHMS, DEFAULT_BUDGET, TrainingOptions, create_learner
from filterd.training.build import build_model
from filterd.training.examples import LabelledMessage, read_examples
from filterd.training.rules import read_rules

SCANNED = 500
EXAMPLE_RULES = Path(__file__).parent.parent / "deploy/rules/example.yaml"


def get_cpu_seconds() -> float:
    """Of this process and its finished workers."""
    return sum(os.times()[:4])


def measure_microseconds(work: Callable[..., object], items: Sequence[object], *more: object) -> float:
    passes = []
    for _ in range(2):
        start = time.process_time()
        for item in items:
            work(item, *more)
        passes.append(time.process_time() - start)
    return 1e6 * min(passes) / len(items)


def time_algorithms(algorithms: Sequence[str], training: list[LabelledMessage], scanned: list[bytes]) -> None:
    print(
        f"{len(training):,} training messages\n| Algorithm | Train, CPU s | Model, MB | Scan, µs |\n|---|---|---|---|"
    )
    for algorithm in algorithms:
        learner, start = create_learner(algorithm, TrainingOptions()), get_cpu_seconds()
        metadata, fit = build_model(
            read_examples(training, learner.extract_row).examples, learner, algorithm, DEFAULT_BUDGET
        )
        content, spent = serialize_model(metadata, fit.parameters), get_cpu_seconds() - start
        each = measure_microseconds(scan_message, scanned, deserialize_model(content, algorithm))
        print(f"| {algorithm} | {spent:.1f} | {len(content) / 1e6:.2f} | {each:.0f} |", flush=True)


def time_rules(scanned: list[bytes]) -> None:
    rng, messages = random.Random(0), [parse_message(raw) for raw in scanned]
    words = sorted({word for message in messages for word in message.folded.decode().split() if word.isalpha()})
    words = [word for word in words if len(word) > 3 and set(word) <= set(string.ascii_lowercase)]
    phrases = {f"R{n}": Rule(body=r"\b{}\W+{}\b".format(*rng.sample(words, 2))) for n in range(1000)}
    worst_case = parse_message(b"\n" + bytes(rng.choices(b"ab", k=40_000)))
    print("\n| Rules | µs a message |\n|---|---|")
    for name, rules, mail in (
        ("The example file", read_rules(EXAMPLE_RULES), messages),
        ("1,000 pairs of words from the mail", RuleSet(phrases), messages),
        ("raw_body: a.{100}\\d, on 40 kB of a and b", RuleSet({"R": Rule(raw_body=r"a.{100}\d")}), [worst_case]),
    ):
        print(f"| {name} | {measure_microseconds(rules.find_hits, mail, {}):.0f} |")


def main() -> None:
    parser = create_parser(__doc__)
    parser.add_argument("--messages", type=int, default=2000, help="how many to train on; there are about 10,400")
    parser.add_argument("--algorithm", action="append", choices=ALGORITHMS)
    arguments = parser.parse_args()
    mail = list_shuffled_files(arguments.corpora / "spamassassin")
    scanned = [path.read_bytes() for path, _ in mail[:SCANNED]]
    mail = (
        mail[SCANNED:]
        + list_shuffled_files(arguments.corpora / "csdmc2010")
        + list_shuffled_files(arguments.corpora / "lingspam")
    )
    training = [LabelledMessage(str(path), path.read_bytes(), is_spam) for path, is_spam in mail[: arguments.messages]]
    time_algorithms(arguments.algorithm or ALGORITHMS, training, scanned)
    time_rules(scanned)


if __name__ == "__main__":
    main()
