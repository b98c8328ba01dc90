"""Where models are kept, and the record of which one is active."""

from collections.abc import Sequence
from pathlib import Path
from typing import Protocol

from filterd.common.files import create_private_directory, write_atomically


class ModelRepository(Protocol):
    """Every change is atomic. Calls block, and raise FilterdError or OSError."""

    def list_ids(self) -> list[str]: ...

    def read_model(self, model_id: str) -> bytes: ...

    def write_model(self, model_id: str, content: bytes) -> None: ...

    def remove_model(self, model_id: str) -> None: ...

    def get_activations(self) -> list[str]:
        """The ids that were made active, in order. The last one is active now."""

    def set_activations(self, ids: Sequence[str]) -> None: ...


class DirectoryModelRepository:
    """`ID.model` files, and a file `active` with one id a line."""

    def __init__(self, directory: Path) -> None:
        self._directory = directory

    def list_ids(self) -> list[str]:
        try:
            # Path.glob() would return nothing for an unreadable directory.
            return sorted(path.stem for path in self._directory.iterdir() if path.suffix == ".model")
        except FileNotFoundError:
            return []

    def read_model(self, model_id: str) -> bytes:
        return self._get_path(model_id).read_bytes()

    def write_model(self, model_id: str, content: bytes) -> None:
        self._write_file(self._get_path(model_id), content)

    def remove_model(self, model_id: str) -> None:
        self._get_path(model_id).unlink(missing_ok=True)

    def get_activations(self) -> list[str]:
        try:
            return (self._directory / "active").read_text("utf-8-sig", "replace").split()
        except FileNotFoundError:
            return []

    def set_activations(self, ids: Sequence[str]) -> None:
        self._write_file(self._directory / "active", "".join(f"{model_id}\n" for model_id in ids).encode())

    def _get_path(self, model_id: str) -> Path:
        return self._directory / f"{Path(model_id).name}.model"

    def _write_file(self, path: Path, content: bytes) -> None:
        create_private_directory(self._directory.parent)
        create_private_directory(self._directory)
        write_atomically(path, content)
