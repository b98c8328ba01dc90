"""Training and scoring in this process, for the accuracy benchmarks."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from filterd.model.file_format import Model, deserialize_model, serialize_model
from filterd.model.scan import SPAM_SCORE, scan_message
from filterd.training.algorithms import DEFAULT_BUDGET
from filterd.training.build import build_model
from filterd.training.examples import LabelledMessage, read_examples
from filterd.training.stack.learner import StackLearner

Mail = Sequence[tuple[Path, bool]]


def train_model(mail: Mail) -> Model:
    learner = StackLearner()
    dataset = read_examples(
        (LabelledMessage(str(path), path.read_bytes(), spam) for path, spam in mail), learner.extract_row
    )
    metadata, fit = build_model(dataset.examples, learner, "stack", DEFAULT_BUDGET)
    return deserialize_model(serialize_model(metadata, fit.parameters), "benchmark")


def measure_tag_rate(messages: Iterable[bytes], model: Model) -> float:
    verdicts = [scan_message(raw, model).score >= SPAM_SCORE for raw in messages]
    return sum(verdicts) / len(verdicts)


def read_class(mail: Mail, spam: bool) -> list[bytes]:
    return [path.read_bytes() for path, is_spam in mail if is_spam == spam]
