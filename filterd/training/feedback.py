"""What the store adds to a training: reports, held spam, and which labels are filterd's own predictions."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import islice

import numpy as np
from numpy.typing import NDArray

from filterd.feedback.online.consensus import Consensus, Support, Vote
from filterd.model.file_format import STARTER_ID, Provenance
from filterd.store.records import VerdictRecord
from filterd.training.examples import ADMINISTRATOR, FOLDER, INDIRECT, USER, Example, LabelledMessage
lazy from filterd.store.store import Store

# Errors are concentrated among low-confidence predictions, so training on those would reinforce them.
CONFIDENT_WEIGHT = 0.5
UNCERTAIN_WEIGHT = 0.001
_MIN_CONFIDENT_SPAM = 6.0
_MAX_CONFIDENT_HAM = 1.0  # set any lower, and the model never learns the good mail that looks most like spam
USER_WEIGHT = 0.5
MAX_WEIGHT_PER_USER = 20.0
_MAX_HELD_MESSAGES = 5000


def read_reported_messages(store: Store) -> Iterator[LabelledMessage]:
    consensus, counts = Consensus(), Counter[str]()
    for record in store.learning.reader.iterate_reports():
        consensus.add_vote(Vote.from_report(record))
        counts[record.user] += 1
    for report in store.reports.iterate_reported_messages():
        name = f"the report on {report.identity}"
        vote, support = consensus.get_support(report.identity) if report.identity in consensus else (None, None)
        if report.user and vote and support is Support.SITE:
            if vote.is_spam == report.spam:  # otherwise this user is outvoted
                yield LabelledMessage(name, report.raw, report.spam, rank=USER)
        elif report.user:
            weight = min(USER_WEIGHT, MAX_WEIGHT_PER_USER / max(counts[report.user], 1))
            yield LabelledMessage(name, report.raw, report.spam, weight, trusted=False, rank=USER)
        else:
            yield LabelledMessage(name, report.raw, report.spam, rank=ADMINISTRATOR)


def read_held_messages(store: Store) -> Iterator[LabelledMessage]:
    for raw in islice(store.quarantine.iterate_raw_messages(), _MAX_HELD_MESSAGES):
        yield LabelledMessage("a held message", raw, True, CONFIDENT_WEIGHT, trusted=False, rank=INDIRECT)


def compute_identity_keys(examples: Sequence[Example]) -> NDArray[np.uint64]:
    return np.array([int(example.identity[:16], 16) for example in examples], np.uint64)


def add_stored_signals(examples: Sequence[Example], verdicts: Mapping[str, VerdictRecord]) -> list[Example]:
    """Add the indicators that each message had at delivery. A blocklist that is asked later would leak the label."""
    result = list(examples)
    for index, example in enumerate(examples):
        if (verdict := verdicts.get(example.identity)) and verdict.signals:
            row = example.row._replace(indicators=example.row.indicators | verdict.signals)
            result[index] = replace(example, row=row, signals=verdict.signals)
    return result


def find_self_labelled(
    examples: Sequence[Example], verdicts: Mapping[str, VerdictRecord], previous: Provenance
) -> Provenance:
    """Find the examples whose label is only filterd's prediction. `previous` covers verdicts that have expired.

    Ham counts only if its confidence was high: otherwise its recipient left it in the inbox, which confirms the label.
    """
    keys = compute_identity_keys(examples)
    sure, unsure = np.isin(keys, previous.sure), np.isin(keys, previous.unsure)
    forced = np.isin(keys, previous.forced)
    for index, example in enumerate(examples):
        verdict = verdicts.get(example.identity)
        if example.rank > FOLDER:
            sure[index] = unsure[index] = forced[index] = False
        elif verdict and not verdict.by_model:
            forced[index] = verdict.action != "deliver" if example.is_spam else _is_forced_delivery(verdict)
        elif verdict and (verdict.action != "deliver") == example.is_spam:
            if example.is_spam:
                (sure if verdict.confidence >= _MIN_CONFIDENT_SPAM else unsure)[index] = True
            else:
                # The starter misses so much that nobody trains on an inbox without clearing it first.
                unsure[index] = verdict.confidence > _MAX_CONFIDENT_HAM and not verdict.model.startswith(STARTER_ID)
    return Provenance(keys[~forced], keys[sure & ~unsure], keys[unsure], keys[forced])


def _is_forced_delivery(verdict: VerdictRecord) -> bool:
    """Allowed mail and replies are much of a site's ham, and the model would have delivered most of it anyway."""
    is_model_score = "ALLOWED" in verdict.tests or "REPLY_TO_OUTBOUND" in verdict.tests
    return verdict.action == "deliver" and not (is_model_score and verdict.confidence <= _MAX_CONFIDENT_HAM)


def discount_self_labelled(examples: Sequence[Example], provenance: Provenance) -> list[Example]:
    """Reduce the weight of the labels that filterd gave, and drop the forced ones."""
    forced = set(provenance.forced.tolist())
    weights = dict.fromkeys(provenance.sure.tolist(), CONFIDENT_WEIGHT) | dict.fromkeys(
        provenance.unsure.tolist(), UNCERTAIN_WEIGHT
    )
    return [
        replace(example, weight=weights[key], trusted=False) if key in weights else example
        for example, key in zip(examples, compute_identity_keys(examples).tolist(), strict=True)
        if key not in forced
    ]
