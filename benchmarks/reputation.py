"""The effect of sender reputation on a replay that starts from the starter model.

The corpus predates DKIM, so a From counts as verified when the client's confirmed reverse name is in its domain.
"""

import asyncio
import tempfile
from collections import Counter
from contextlib import closing
from functools import partial
from pathlib import Path
from unittest.mock import patch

from benchmarks.corpora import create_parser, list_files
from filterd.common.domains import is_same_or_subdomain
from filterd.common.envelope import Envelope
from filterd.common.reloadable import Reloadable
from filterd.config.settings import Settings
from filterd.evaluation.replay import FALSE_POSITIVE_COST
from filterd.evaluation.replay_learner import ReplayLearner
from filterd.mail.headers.authentication import Authentication
from filterd.mail.message import parse_message
from filterd.model.active import load_starter_model
from filterd.model.references import load_public_references
from filterd.pipeline.classifier import MessageClassifier
from filterd.pipeline.history_record import build_verdict_record
from filterd.signals.memory.reputation import BAD_INDICATOR, GOOD_INDICATOR, label_verdict
from filterd.signals.sender import SenderChecks
from filterd.store import open_store
from filterd.store.read_only import open_query_runner
from filterd.store.records import NewReport, generate_id
from filterd.store.senders import repository
from filterd.store.senders.levels import query_levels


class ReverseNameChecks(SenderChecks):
    def add_signals(self, message, envelope, signals):
        if message.client and is_same_or_subdomain(message.client.name, message.sender_domain):
            message.authentication = Authentication(verified=True)
        super().add_signals(message, envelope, signals)


def read_stream(corpus):
    """Each class in arrival order, and the two interleaved evenly."""
    stream = []
    for label in ("ham", "spam"):
        raws = sorted(map(Path.read_bytes, list_files(corpus / label)), key=lambda raw: parse_message(raw).arrival or 0)
        stream += [(index / len(raws), label, raw) for index, raw in enumerate(raws)]
    return [(label, raw) for _, label, raw in sorted(stream)]


async def replay_stream(stream, settings, store, get_levels):
    """Every error is reported. Return the errors and the reputation indicators, by the message's label."""
    model, counts = load_starter_model(), Counter()
    learner = ReplayLearner(model.metadata, load_public_references())
    checks = ReverseNameChecks(Reloadable(settings), get_levels)
    classifier = MessageClassifier(Reloadable(settings), lambda: model, learner.corrections, sender_checks=checks)
    for label, raw in stream:
        verdict = await classifier.classify_message(raw, None)
        scan, is_error = verdict.scan, verdict.is_spam != (label == "spam")
        counts.update([(name, label) for name in scan.signals.indicators] + [("error", label)] * is_error)
        if (is_spam := label_verdict(scan)) is not None and scan.signals.sender_keys:
            store.senders.add_verdicts(dict.fromkeys(scan.signals.sender_keys, (not is_spam, is_spam)))
        learner.sample_verdict(verdict)
        if is_error:
            verdict.id = generate_id()
            store.history.write_verdicts([build_verdict_record(verdict, Envelope(b"", ()))])
            store.reports.add_reports([NewReport(scan.message.identity, b"", b"", "", "")], "", label)
            store.senders.apply_reports()
            learner.add_report(scan, label == "spam")
        learner.update_weights()
    return counts


def main():
    parser = create_parser(__doc__)
    parser.add_argument("--messages", type=int, help="replay only the start of the stream")
    arguments = parser.parse_args()
    stream = read_stream(arguments.corpora / "spamassassin")[: arguments.messages]
    print("| Reputation | False positives | Misses | Cost | Good: ham, spam | Bad: ham, spam |")
    for has_reputation in (False, True):
        with tempfile.TemporaryDirectory() as directory, patch.object(repository, "_HISTORY_DELAY_SECONDS", -1):
            settings = Settings(state=Path(directory))
            with closing(open_store(settings)) as store:
                store.check_writable()
                with open_query_runner(settings) as run_query:
                    get_levels = partial(query_levels, run_query) if has_reputation else lambda keys: [0] * len(keys)
                    counts = asyncio.run(replay_stream(stream, settings, store, get_levels))
        false_positives, misses = counts["error", "ham"], counts["error", "spam"]
        cells = [
            "on" if has_reputation else "off",
            false_positives,
            misses,
            FALSE_POSITIVE_COST * false_positives + misses,
        ]
        cells += [f"{counts[name, 'ham']}, {counts[name, 'spam']}" for name in (GOOD_INDICATOR, BAD_INDICATOR)]
        print("|", " | ".join(map(str, cells)), "|", flush=True)


if __name__ == "__main__":
    main()
