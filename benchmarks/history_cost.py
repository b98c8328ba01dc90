"""What the history and the look-up among reports add to a message, in CPU time over all threads."""

import statistics
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from benchmarks.corpora import create_parser, list_shuffled_files
from filterd.common.envelope import Envelope, Recipient
from filterd.config.settings import Settings
from filterd.feedback.corrections import Corrections
from filterd.model.active import load_starter_model
from filterd.model.scan import Scan, scan_message
from filterd.pipeline.classifier import compute_verdict
from filterd.pipeline.history_record import build_verdict_record
from filterd.store import open_store
from filterd.store.records import generate_id
from filterd.store.writer import HistoryWriter
from testkit.stored_mail import submit_report

_ENVELOPE = Envelope(b"sender@example.com", (Recipient(b"user@example.org"),))
_ROUNDS = 5


def measure_microseconds(work: Callable[[], object], count: int) -> float:
    def measure_once() -> float:
        started = time.process_time()
        work()
        return (time.process_time() - started) / count * 1e6

    return statistics.median(measure_once() for _ in range(_ROUNDS))


def measure_overhead(corpus: Path, messages: int, reports: int, settings: Settings) -> None:
    mail = [(path.read_bytes(), is_spam) for path, is_spam in list_shuffled_files(corpus)[: messages + reports]]
    store, model, corrections = open_store(settings), load_starter_model(), Corrections()
    for number, (raw, is_spam) in enumerate(mail[messages:]):
        submit_report(store, raw, "spam" if is_spam else "ham", "user@example.org" if number % 10 == 0 else None)
    corrections.reload_reports(store)
    scans: list[Scan] = [scan_message(raw, model) for raw, _ in mail[:messages]]
    verdicts = [compute_verdict(each, _ENVELOPE, settings.policy, Corrections()) for each in scans]

    def measure_lookup(selected_scans: list[Scan]) -> float:
        def measure_verdicts(known: Corrections) -> float:
            return measure_microseconds(
                lambda: [compute_verdict(one, _ENVELOPE, settings.policy, known) for one in selected_scans],
                len(selected_scans),
            )

        return measure_verdicts(corrections) - measure_verdicts(Corrections())

    def write_history() -> None:
        writer = HistoryWriter(lambda: store, print)
        for verdict in verdicts:
            verdict.id = generate_id()
            writer.add(build_verdict_record(verdict, _ENVELOPE))
        writer.close()

    uncovered = [each for each in scans if compute_verdict(each, _ENVELOPE, settings.policy, corrections).by_model]
    history = measure_microseconds(write_history, messages)
    print(f"{corpus.name}: history {history:.0f} µs a message; look-up among {reports:,} reports", end=" ")
    print(f"{measure_lookup(scans):.0f} µs, or {measure_lookup(uncovered):.0f} µs for {len(uncovered):,} uncovered")
    store.close()


def main() -> None:
    parser = create_parser(__doc__)
    parser.add_argument("--messages", type=int, default=1000, help="in one batch of history")
    parser.add_argument("--reports", type=int, default=200)
    parser.add_argument("--store", metavar="URL", help="a scratch PostgreSQL database, in place of SQLite")
    arguments = parser.parse_args()
    for corpus in ("spamassassin", "modern"):
        with tempfile.TemporaryDirectory() as state:
            settings = Settings(state=Path(state), store=arguments.store)
            measure_overhead(arguments.corpora / corpus, arguments.messages, arguments.reports, settings)


if __name__ == "__main__":
    main()
