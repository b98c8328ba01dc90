"""The online learner. Its result depends only on the model, the traffic sample and the ordered list of reports.

At checkpoints, which depend only on the number of reports, it fits from scratch. Between them it takes a few steps
for each report. So a process that starts late, or that drops a withdrawn report, gets the same weights.
"""

from collections import defaultdict
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from filterd.feedback.fingerprint import hash_sender
from filterd.feedback.online.consensus import Consensus, Support, Vote
from filterd.feedback.online.origins import Origins
from filterd.feedback.online.solver import LinearSvm
from filterd.feedback.online.thresholds import compute_quarantine_margin, compute_threshold_offset
from filterd.model.file_format import ModelMetadata
from filterd.model.references import MessageFeatures, ReferenceExample
from filterd.store.learning.records import TrafficExample

# Target margins over the tag threshold, by is_spam. Ham gets the wider one, since a false positive costs more.
_REPORT_MARGINS = {True: 10.0, False: 35.0}
_BACKGROUND_MARGINS = {True: 10.0, False: 22.0}
_MIN_SPAM_MARGIN_SHARE = 0.4
_PRIOR_HAM = 5
_SPAM_PER_HAM = 2
_MAX_ALPHA = 100.0
_MAX_USER_EFFECT = 4.0  # on any score, of all the reports of one user that nobody else confirms
_TRAFFIC_ALPHA = 5.0
_MIN_TRAFFIC_MARGIN = 3.0  # verdicts nearer to the threshold are too often wrong
_TRAINING_SIZE_SCALE = 150
_PRIOR_REPORTS = 20
_MINORITY_EVIDENCE = 0.1
_STARTER_BUDGET = 0.0025

_EPOCHS = 3
_REHEARSAL_STEPS = 40
_REHEARSAL_STRIDE = 7919  # a prime, so that consecutive steps visit unrelated examples
_MAX_CHECKPOINT_INTERVAL = 128


class ReportedExample(NamedTuple):
    features: MessageFeatures
    fingerprint: bytes


type ExampleLoader = Callable[[Sequence[str]], Mapping[str, ReportedExample]]


def _find_checkpoint(report_count: int) -> int:
    interval = min(1 << max((report_count // 8).bit_length() - 1, 0), _MAX_CHECKPOINT_INTERVAL)
    return report_count - report_count % interval


class OnlineLearner:
    """`load_examples` returns reported messages by identity, without those that cannot be learnt."""

    def __init__(
        self,
        model: ModelMetadata,
        references: Sequence[ReferenceExample],
        traffic: Sequence[TrafficExample],
        load_examples: ExampleLoader,
    ) -> None:
        self._references, self._traffic = references, traffic
        # The starter's training mail is not the site's, and its budget is for any site's mail.
        self._training_size = 0 if model.starter else model.training.ham + model.training.spam
        self._training_ham = 0 if model.starter else model.training.ham
        self._report_margins = _REPORT_MARGINS
        self._budget = _STARTER_BUDGET if model.starter else model.training.budget
        self._load_examples = load_examples
        self._consensus = Consensus()
        self._vote_count = self._rehearsal_position = 0
        self._reported: dict[str, tuple[int, Vote, Support]] = {}  # by identity, with the index in `svm`
        self._traffic_indexes: defaultdict[Hashable, list[int]] = defaultdict(list)
        self._ham_margins: dict[str, float] = {}  # held-out, by identity
        self._minority_keys: set[Hashable] = set()
        self.svm: LinearSvm | None = None
        self.threshold_offset = 0.0
        self.origins = Origins()

    @property
    def report_count(self) -> int:
        return len(self._reported)

    def add_votes(self, votes: Sequence[Vote]) -> None:
        """The result is the same however the votes are divided among calls."""
        if not votes:
            return
        batch_size = _find_checkpoint(self._vote_count + len(votes)) - self._vote_count
        if batch_size > 0 or self.svm is None:
            for vote in votes[:batch_size]:
                self._consensus.add_vote(vote)
            self._fit_from_scratch()
        for vote in votes[max(batch_size, 0) :]:
            for identity in self._consensus.add_vote(vote):
                self._update_example(identity)
        self._vote_count += len(votes)

    def get_quarantine_margin(self) -> float | None:
        spam_count = sum(vote.is_spam for _, vote, _ in self._reported.values())
        return compute_quarantine_margin(list(self._ham_margins.values()), spam_count)

    def _fit_from_scratch(self) -> None:
        selected = list(self._consensus.select_examples())
        loaded = self._load_examples([vote.identity for vote, _ in selected])
        selected = [(vote, support) for vote, support in selected if vote.identity in loaded]
        contradicted = {key for vote, support in selected for key in _list_contradicted_keys(vote, support)}
        traffic = [
            example
            for example in self._traffic
            if abs(example.margin) >= _MIN_TRAFFIC_MARGIN
            and example.identity not in self._consensus
            and contradicted.isdisjoint(_list_traffic_keys(example))
        ]
        documents = [reference.features.buckets for reference in self._references]
        documents += [example.features.buckets for example in traffic]
        svm = self.svm = LinearSvm(documents + [loaded[vote.identity].features.buckets for vote, _ in selected])

        gain = self._compute_gain([support for _, support in selected])
        self._set_report_margins([vote for vote, _ in selected], traffic)
        self._add_background(svm, traffic, gain)
        self._add_reports(svm, selected, loaded)
        if selected:
            rng = np.random.default_rng(0)
            for _ in range(_EPOCHS):
                svm.optimize_examples(rng.permutation(len(svm)).tolist())
        self._rehearsal_position = 0
        self._calibrate_thresholds(svm, loaded, gain)

    def _compute_gain(self, supports: Sequence[Support]) -> float:
        """How far the references and the traffic are relearnt, from 0 to 1. At 0 they are only held in place.

        Without reports, reinforcing the model's own verdicts would entrench its errors. A model with much training
        mail needs many reports before it is worth correcting throughout.
        """
        evidence = sum(1 if support is Support.SITE else _MINORITY_EVIDENCE for support in supports)
        return evidence / (evidence + _PRIOR_REPORTS + (self._training_size / _TRAINING_SIZE_SCALE) ** 2)

    def _set_report_margins(self, votes: Sequence[Vote], traffic: Sequence[TrafficExample]) -> None:
        """Spam reports also raise whatever all of the site's mail has in common, unless its ham lowers that again."""
        spam_count = sum(vote.is_spam for vote in votes)
        ham_count = _PRIOR_HAM + self._training_ham + len(votes) - spam_count
        ham_count += sum(not example.is_spam for example in traffic)
        spam_share = max(ham_count / (ham_count + spam_count / _SPAM_PER_HAM), _MIN_SPAM_MARGIN_SHARE)
        self._report_margins = _REPORT_MARGINS | {True: spam_share * _REPORT_MARGINS[True]}

    def _add_background(self, svm: LinearSvm, traffic: Sequence[TrafficExample], gain: float) -> None:
        def add_example(features: MessageFeatures, is_spam: bool, max_alpha: float) -> int:
            shortfall = _compute_shortfall(features, is_spam, _BACKGROUND_MARGINS)
            return svm.add_example(features.buckets, is_spam, min(shortfall, gain * shortfall), max_alpha)

        for reference in self._references:
            add_example(reference.features, reference.is_spam, _MAX_ALPHA)
        self._traffic_indexes.clear()
        for example in traffic:
            index = add_example(example.features, example.is_spam, _TRAFFIC_ALPHA)
            for key in _list_traffic_keys(example):
                self._traffic_indexes[key].append(index)

    def _add_reports(
        self, svm: LinearSvm, selected: Sequence[tuple[Vote, Support]], loaded: Mapping[str, ReportedExample]
    ) -> None:
        self._reported.clear()
        self._minority_keys.clear()
        self.origins = Origins()
        for vote, support in reversed(selected):
            self._add_report(svm, vote, support, loaded[vote.identity])
        minorities: defaultdict[tuple[str, bool], list[int]] = defaultdict(list)
        for index, vote, support in self._reported.values():
            if support is Support.MINORITY:
                minorities[vote.user, vote.is_spam].append(index)
        user_weights = self._consensus.compute_user_weights()
        for (user, _), indexes in minorities.items():
            svm.limit_joint_effect(indexes, user_weights[user] * _MAX_USER_EFFECT)

    def _calibrate_thresholds(self, svm: LinearSvm, loaded: Mapping[str, ReportedExample], gain: float) -> None:
        """Traffic was scored before it was learnt, so its margins are held-out ones."""
        self._ham_margins = {
            example.identity: example.margin for example in self._traffic if not self._is_spam(example)
        }
        self.threshold_offset = gain * compute_threshold_offset(list(self._ham_margins.values()), self._budget)
        for identity, (index, vote, support) in self._reported.items():
            if not vote.is_spam and support is Support.SITE:
                margin = loaded[identity].features.model_margin - svm.estimate_held_out_margin(index)
                self._ham_margins.setdefault(identity, margin)

    def _is_spam(self, example: TrafficExample) -> bool:
        if example.identity not in self._consensus:
            return example.is_spam
        vote, support = self._consensus.get_support(example.identity)
        # One user's ham reports must not raise the threshold for everyone.
        return vote.is_spam or (example.is_spam and support is not Support.SITE)

    def _update_example(self, identity: str) -> None:
        svm = self.svm
        assert svm is not None
        vote, support = self._consensus.get_support(identity)
        if previous := self._reported.get(identity):
            if (previous[1].is_spam, previous[2]) == (vote.is_spam, support):
                return
            svm.remove_example(self._reported.pop(identity)[0])
        if not support or (support is Support.MINORITY and self._minority_keys & _get_minority_keys(vote)):
            return
        for key in (identity, *_list_contradicted_keys(vote, support)):
            for index in self._traffic_indexes.pop(key, ()):
                svm.remove_example(index)
        if example := self._load_examples([identity]).get(identity):
            index = self._add_report(svm, vote, support, example)
            steps = range(self._rehearsal_position, self._rehearsal_position + _REHEARSAL_STEPS)
            self._rehearsal_position = steps.stop
            svm.optimize_examples([index, *(step * _REHEARSAL_STRIDE % len(svm) for step in steps), index])

    def _add_report(self, svm: LinearSvm, vote: Vote, support: Support, example: ReportedExample) -> int:
        features, fingerprint = example
        target = _compute_shortfall(features, vote.is_spam, self._report_margins)
        index = svm.add_example(features.buckets, vote.is_spam, target, self._get_max_alpha(vote, support))
        self._reported[vote.identity] = (index, vote, support)
        if support is Support.MINORITY:
            self._minority_keys |= _get_minority_keys(vote)
        else:
            self.origins.add_report(vote.is_spam, fingerprint)
        return index

    def _get_max_alpha(self, vote: Vote, support: Support) -> float:
        if support is Support.SITE:
            return _MAX_ALPHA
        return _MAX_USER_EFFECT / self._consensus.vote_counts[vote.user]  # until `limit_joint_effect` measures it


def _compute_shortfall(features: MessageFeatures, is_spam: bool, margins: Mapping[bool, float]) -> float:
    return margins[is_spam] - (features.model_margin if is_spam else -features.model_margin)


def _get_minority_keys(vote: Vote) -> set[Hashable]:
    return {(vote.user, vote.sender), (vote.user, vote.template)}


def _list_traffic_keys(example: TrafficExample) -> tuple[Hashable, ...]:
    return example.identity, (example.is_spam, example.sender), (example.is_spam, example.template)


def _list_contradicted_keys(vote: Vote, support: Support) -> tuple[Hashable, ...]:
    """Copies that nobody corrected, perhaps because nobody read them, must not cancel a report."""
    if support is not Support.SITE:
        return ()
    return (not vote.is_spam, vote.sender and hash_sender(vote.sender[0])), (not vote.is_spam, vote.template)
