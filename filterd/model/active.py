"""Loading the active model, and reloading it in a running daemon."""

import time
from pathlib import Path

from filterd.common.errors import FilterdError
from filterd.model.file_format import STARTER_ID, Model, ModelError, deserialize_model
from filterd.model.repository import ModelRepository

_RETRY_SECONDS = 1.5


def read_starter_file() -> bytes:
    package = Path(__file__).parent.parent
    # A wheel carries the `models` directory inside the package, and a checkout has it alongside.
    directory = package / "bundled" if (package / "bundled").is_dir() else package.parent / "models"
    return (directory / "starter.model").read_bytes()


def load_starter_model() -> Model:
    return deserialize_model(read_starter_file(), STARTER_ID)


def load_model(repository: ModelRepository, model_id: str) -> Model:
    if model_id.startswith(STARTER_ID):
        return load_starter_model()
    try:
        return deserialize_model(repository.read_model(model_id), model_id)
    except OSError as error:
        raise ModelError(f"model {model_id} cannot be read: {error}") from error


def load_active_model(repository: ModelRepository) -> Model:
    """For a command, which should stop rather than answer from another model than the active one."""
    activations = repository.get_activations()
    try:
        return load_model(repository, activations[-1]) if activations else load_starter_model()
    except ModelError as error:
        raise ModelError(f"{error}; run `filterd model rollback`, or train again") from error


class ActiveModel:
    """For a daemon, which must always have a model: the newest activation that loads, or else the starter."""

    def __init__(self, repository: ModelRepository) -> None:
        self._repository = repository
        self._loaded_id: str | None = None  # the activation behind `model`; None for the starter
        self._failed_id: str | None = None
        self._retry_at = 0.0
        self.model = self._load_newest_usable() or load_starter_model()

    def _load_newest_usable(self) -> Model | None:
        try:
            activations = self._repository.get_activations()
        except FilterdError, OSError:
            return None  # `reload_model` reports it
        for model_id in reversed(activations):
            try:
                model = load_model(self._repository, model_id)
            except FilterdError:
                continue
            self._loaded_id = model_id
            return model
        return None

    def reload_model(self) -> bool:
        """Load a newly activated model. Raises once for an invalid one, and leaves `model` unchanged."""
        try:
            target_id = next(reversed(self._repository.get_activations()), None)
        except OSError as error:
            raise ModelError(f"the active model cannot be looked up: {error}") from error
        if target_id == self._loaded_id or (
            target_id == self._failed_id is not None and time.monotonic() < self._retry_at
        ):
            return False
        try:
            self.model = load_model(self._repository, target_id) if target_id else load_starter_model()
        except ModelError:
            # Retry later: retraining on the same mail repairs the file under the same id.
            is_reported, self._failed_id = target_id == self._failed_id, target_id
            self._retry_at = time.monotonic() + _RETRY_SECONDS
            if is_reported:
                return False
            raise
        self._loaded_id, self._failed_id = target_id, None
        return True
