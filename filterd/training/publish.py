"""One run of `filterd train`: read the mail, fit a candidate, compare it with the active model, and publish it."""

from collections.abc import Callable, Collection, Iterator
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass
from functools import partial
from itertools import chain
from typing import NamedTuple

import msgspec
import numpy as np

from filterd.common.errors import FilterdError
from filterd.config.settings import Settings
from filterd.model import registry
from filterd.model.active import load_active_model
from filterd.model.file_format import (
    Model,
    ModelError,
    ModelMetadata,
    Provenance,
    TrainingConfig,
    deserialize_model,
    read_provenance,
    serialize_model,
)
from filterd.model.references import append_references
from filterd.model.repository import ModelRepository
from filterd.signals.stored import restore_authentication
from filterd.sources.files import is_path
from filterd.sources.mailboxes import SkipCallback
from filterd.store import open_model_repository, open_store
from filterd.store.store import Store
from filterd.training import feedback
from filterd.training.algorithms import TrainingOptions, create_learner
from filterd.training.build import compute_thresholds, fit_examples, summarize_fit
from filterd.training.corpus import Corpus, open_corpus
from filterd.training.examples import Example, LabelledMessage, TrainingDataset, read_examples
from filterd.training.gate import Gate
from filterd.training.references import select_references
from filterd.training.retention import SpamRetention


@dataclass(frozen=True)
class TrainingRequest:
    config: TrainingConfig
    algorithm: str
    budget: float
    is_retraining: bool
    forget_expunged: bool


class TrainingResult(NamedTuple):
    metadata: ModelMetadata  # the model is active unless this has a `rejection_reason`
    suspects: list[tuple[float, Example]]  # with their confidences, highest first


def train_and_publish(
    settings: Settings,
    request: TrainingRequest,
    corpus: Corpus,
    on_skip: SkipCallback,
    on_read: Callable[[TrainingDataset], None],
) -> TrainingResult:
    config = request.config
    options = TrainingOptions.from_flags(config.flags)
    learner = create_learner(request.algorithm, options)
    with closing(open_store(settings)) as store:
        repository = store.models if settings.store else open_model_repository(settings)
        retention = SpamRetention(store.training_examples, _get_spam_sources(config), request.algorithm, options)
        retained = [] if request.forget_expunged else retention.load_examples()
        # Held spam is the active model's prediction, which a training from new paths should not inherit.
        held = feedback.read_held_messages(store) if request.is_retraining else ()
        mail = chain(corpus.read_messages(on_skip), feedback.read_reported_messages(store), held)
        restore_signals = partial(restore_authentication, settings) if settings.dns.enabled else None
        dataset = read_examples(
            mail, learner.extract_row, settings.trust, retained, corpus.message_count, restore_signals
        )
        previous = _read_active_provenance(repository)
        verdicts = store.history.get_first_verdicts(example.identity for example in dataset.examples)
        if not options.words_only:
            dataset.examples = feedback.add_stored_signals(dataset.examples, verdicts)
        provenance = feedback.find_self_labelled(dataset.examples, verdicts, previous)
        dataset.examples = feedback.discount_self_labelled(dataset.examples, provenance)
        dataset.forced += len(provenance.forced)
        on_read(dataset)

        examples, fit = fit_examples(dataset.examples, learner)
        metadata = summarize_fit(examples, fit, request.algorithm, request.budget)
        final_fit = fit.apply_threshold(metadata.tag_threshold)
        parameters = final_fit.parameters
        content = serialize_model(msgspec.structs.replace(metadata, training_config=config), parameters, provenance)
        candidate = deserialize_model(content, "just trained")
        metadata = candidate.metadata
        if active := _load_usable_model(repository):
            # Another budget is the administrator's choice, so the models are compared at the same one.
            budget = request.budget if active.is_starter else active.metadata.training.budget
            tag_threshold = compute_thresholds(examples, fit, budget).tag
            rejection_reason = Gate(active, candidate, settings.trust).find_rejection_reason(
                examples,
                fit.apply_threshold(tag_threshold).held_out >= tag_threshold,
                ~np.isin(provenance.seen, previous.seen),
                lambda names: _read_named_mail(corpus, store, names),
                _read_dropped_mail(settings, active.metadata.training_config, config),
            )
            if rejection_reason:
                metadata = msgspec.structs.replace(metadata, rejection_reason=rejection_reason)
                content = serialize_model(metadata, parameters, provenance)

        if references := select_references(examples, final_fit.held_out - metadata.tag_threshold):
            content = append_references(content, references)
        repository.write_model(metadata.id, content)
        if not metadata.rejection_reason:
            registry.activate_model(repository, metadata.id)
        # A rejected attempt with other sources must not displace the active model's retained spam.
        active_sources = _get_spam_sources(active.metadata.training_config) if active else None
        if not metadata.rejection_reason or active_sources == _get_spam_sources(config):
            retention.save_examples(examples)
        registry.prune_models(repository)
    suspects = [pair for pair in zip(fit.held_out.tolist(), examples, strict=True) if pair[1].is_suspect]
    return TrainingResult(metadata, sorted(suspects, key=lambda pair: -pair[0]))


def _get_spam_sources(config: TrainingConfig) -> set[str]:
    return {*config.spam, *config.mail_roots} - {"-"}


def _ignore_warning(text: str) -> None:
    """For mail that is read a second time."""


def _read_named_mail(corpus: Corpus, store: Store, names: Collection[str]) -> Iterator[LabelledMessage]:
    return chain(corpus.read_messages(_ignore_warning, names), feedback.read_reported_messages(store))


def _read_dropped_mail(
    settings: Settings, previous: TrainingConfig, current: TrainingConfig
) -> Iterator[LabelledMessage]:
    """Yield the mail of the local paths that only `previous` has, as far as they can still be read."""
    kept = {*current.spam, *current.ham, *current.mail_roots}
    spam, ham, roots = (
        [location for location in locations if location not in kept and is_path(location)]
        for locations in (previous.spam, previous.ham, previous.mail_roots)
    )
    dropped = msgspec.structs.replace(previous, spam=spam, ham=ham, mail_roots=roots)
    with suppress(FilterdError, OSError), ExitStack() as exit_stack:
        yield from open_corpus(dropped, settings.trust, _ignore_warning, exit_stack).read_messages(_ignore_warning)


def _load_usable_model(repository: ModelRepository) -> Model | None:
    try:
        return load_active_model(repository)
    except ModelError:  # any model is better than a damaged one
        return None


def _read_active_provenance(repository: ModelRepository) -> Provenance:
    model_id = registry.get_active_id(repository)
    try:
        return read_provenance(repository.read_model(model_id), model_id)
    except FilterdError, FileNotFoundError:  # the starter, or a damaged model
        return Provenance._make(np.zeros((len(Provenance._fields), 0), np.uint64))
