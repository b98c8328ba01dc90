"""Publishing, activating and pruning the models in a repository."""

from contextlib import suppress

from filterd.common.errors import FilterdError
from filterd.model.active import load_model
from filterd.model.file_format import STARTER_ID, ModelError, ModelMetadata, read_metadata
from filterd.model.repository import ModelRepository

_MAX_ACTIVATIONS = 5
_MAX_RECENT_MODELS = 5


def list_metadata(repository: ModelRepository) -> dict[str, ModelMetadata | None]:
    """Each model's metadata, newest first. A damaged model has none, and comes last."""
    metadata_by_id: dict[str, ModelMetadata | None] = dict.fromkeys(repository.list_ids())
    for model_id in metadata_by_id:
        with suppress(FilterdError, FileNotFoundError):
            metadata_by_id[model_id] = read_metadata(repository.read_model(model_id), model_id)
    return dict(sorted(metadata_by_id.items(), key=lambda item: -item[1].created if item[1] else 0))


def get_active_id(repository: ModelRepository) -> str:
    return next(reversed(repository.get_activations()), STARTER_ID)


def resolve_model_id(repository: ModelRepository, prefix: str) -> str:
    """The id that starts with `prefix`."""
    prefix = prefix.strip().lower()
    if prefix.startswith(STARTER_ID):
        return STARTER_ID
    matches = [model_id for model_id in repository.list_ids() if prefix and model_id.lower().startswith(prefix)]
    if len(matches) != 1:
        count = "several models" if matches else "no model"
        raise ModelError(f"{prefix!r} names {count}; `filterd model list` shows their ids")
    return matches[0]


def activate_model(repository: ModelRepository, model_id: str) -> None:
    load_model(repository, model_id)  # reject an invalid model before a daemon tries to load it
    earlier = [other for other in repository.get_activations() if other != model_id]
    repository.set_activations([*earlier, model_id][-_MAX_ACTIVATIONS:])


def roll_back_model(repository: ModelRepository) -> str:
    """Return to the last model that was active and still loads, and give its id."""
    activations = repository.get_activations()[:-1]
    while activations:
        try:
            load_model(repository, activations[-1])
        except ModelError:
            activations.pop()
        else:
            break
    if not activations and get_active_id(repository) == STARTER_ID:
        raise ModelError("the starter model is active, and no model came before it")
    repository.set_activations(activations)
    return get_active_id(repository)


def prune_models(repository: ModelRepository) -> None:
    """Keep the newest few, and those that a rollback can reach."""
    activated_ids = set(repository.get_activations())
    for model_id in list(list_metadata(repository))[_MAX_RECENT_MODELS:]:
        if model_id not in activated_ids:
            repository.remove_model(model_id)
