"""A trained model and its file: a zip of NumPy arrays and one JSON description, never a pickle."""

import hashlib
import io
import math
import time
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

from filterd.common.errors import FilterdError
from filterd.features import COMPATIBLE_FEATURE_VERSIONS, FEATURE_VERSION
from filterd.features.indicators import extract_indicators
from filterd.mail.message import parse_message
from filterd.model.scorers.factory import create_scorer
from filterd.model.scorers.protocol import Parameters, Scorer
lazy from filterd.model.scorers.version1 import Version1Scorer

FORMAT_VERSION = 1
STARTER_ID = "starter"
_MAX_UNCOMPRESSED_BYTES = 512 * 1024 * 1024
_MIN_COMPRESSED_BYTES = 4 * 1024 * 1024
_MAX_MAGNITUDE = 60_000.0
_DESCRIPTION_NAME = "model.json"
_PROBE_MESSAGE = b"From: a@example.org\nSubject: Trial\nContent-Type: text/html\n\n<a href='http://example.org'>Hi</a>"


class ModelError(FilterdError):
    """A model cannot be used."""


class TrainingSummary(msgspec.Struct, frozen=True, kw_only=True):
    """What a model was trained on, and how it did on held-out mail."""

    ham: int
    spam: int
    budget: float  # the share of ham that may be tagged
    held_out_ham: int = 0
    held_out_spam: int = 0
    ham_tagged: int = 0
    spam_missed: int = 0
    spam_held: int = 0


class TrainingConfig(msgspec.Struct, frozen=True, kw_only=True):
    """What `filterd train` repeats when it is given no directories."""

    spam: list[str] = []
    ham: list[str] = []
    flags: dict[str, object] = {}
    mail_roots: list[str] = []
    max_messages: int | None = None  # of each class, from the mail roots


class ModelMetadata(msgspec.Struct, frozen=True, kw_only=True):
    format_version: int = FORMAT_VERSION
    feature_version: int = FEATURE_VERSION
    id: str = ""
    created: float = 0
    algorithm: str
    starter: bool = False
    tag_threshold: float
    quarantine_threshold: float | None  # None for a model that only tags
    training: TrainingSummary
    training_config: TrainingConfig = msgspec.field(name="recipe", default=TrainingConfig())
    rejection_reason: str = msgspec.field(name="objection", default="")  # why it was not activated when it was made


class Provenance(NamedTuple):
    """The training messages, by the first 64 bits of their identities. Only the next training reads it."""

    seen: NDArray[np.uint64]
    sure: NDArray[np.uint64]  # labelled by filterd alone, with confidence
    unsure: NDArray[np.uint64]  # and without
    forced: NDArray[np.uint64]  # excluded from training: a list, a report or GTUBE decided its directory


class _Description(msgspec.Struct):
    metadata: ModelMetadata = msgspec.field(name="card")
    scorer: str
    settings: dict[str, object]


class _Version(msgspec.Struct):
    format_version: int


class _VersionedDescription(msgspec.Struct):
    metadata: _Version = msgspec.field(name="card")


@dataclass(frozen=True)
class Model:
    metadata: ModelMetadata
    scorer: Scorer

    @property
    def id(self) -> str:
        return self.metadata.id

    @property
    def created(self) -> float:
        return self.metadata.created

    @property
    def algorithm(self) -> str:
        return self.metadata.algorithm

    @property
    def is_starter(self) -> bool:
        return self.metadata.starter

    @property
    def is_outdated(self) -> bool:
        """Whether the feature version is incompatible. Such a model tags, but never quarantines."""
        return self.metadata.feature_version not in COMPATIBLE_FEATURE_VERSIONS

    @property
    def quarantine_threshold(self) -> float:
        threshold = self.metadata.quarantine_threshold
        return math.inf if threshold is None or self.is_outdated else threshold


def serialize_model(metadata: ModelMetadata, parameters: Parameters, provenance: Provenance | None = None) -> bytes:
    """Return the file's bytes. The id is a hash of the parameters, so the same mail always gives the same id."""
    hashed_metadata = msgspec.structs.replace(
        metadata, id="", created=0, training_config=TrainingConfig(), rejection_reason=""
    )
    digest = hashlib.sha256(msgspec.json.encode(_Description(hashed_metadata, parameters.scorer, parameters.settings)))
    for array in parameters.arrays.values():
        digest.update(array.tobytes())
    model_id = (f"{STARTER_ID}-" if metadata.starter else "") + digest.hexdigest()[:12]
    metadata = msgspec.structs.replace(metadata, id=model_id, created=time.time())
    file = io.BytesIO()
    # Unpacking would take half the time that it takes to load the default model.
    is_large = sum(array.nbytes for array in parameters.arrays.values()) > _MIN_COMPRESSED_BYTES
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED if is_large else zipfile.ZIP_STORED) as archive:
        archive.writestr(
            _DESCRIPTION_NAME, msgspec.json.encode(_Description(metadata, parameters.scorer, parameters.settings))
        )
        for name, array in {**parameters.arrays, **(provenance._asdict() if provenance else {})}.items():
            with archive.open(f"{name}.npy", "w") as member:
                np.save(member, array, allow_pickle=False)
    return file.getvalue()


def deserialize_model(content: bytes, name: str) -> Model:
    """`name` is for error messages. The model is validated by scoring a probe message."""
    with _open_archive(content, name) as (archive, description):
        scorer = create_scorer(_read_parameters(archive, description))
        if description.metadata.feature_version == 1:
            scorer = Version1Scorer(scorer)
        probe = parse_message(_PROBE_MESSAGE)
        metadata = description.metadata
        numbers = (
            scorer.score_message(probe, extract_indicators(probe)).confidence,
            metadata.tag_threshold,
            metadata.quarantine_threshold or 0,
        )
        if not all(abs(number) < _MAX_MAGNITUDE for number in numbers):
            raise ValueError("a score or threshold is huge, or not a number")
        return Model(metadata, scorer)


def read_parameters(content: bytes, name: str) -> Parameters:
    with _open_archive(content, name) as (archive, description):
        return _read_parameters(archive, description)


def read_metadata(content: bytes, name: str) -> ModelMetadata:
    with _open_archive(content, name) as (_, description):
        return description.metadata


def read_provenance(content: bytes, name: str) -> Provenance:
    with _open_archive(content, name) as (archive, _):
        members = archive.namelist()
        empty_array = np.zeros(0, np.uint64)
        return Provenance(
            *(_read_array(archive, a) if f"{a}.npy" in members else empty_array for a in Provenance._fields)
        )


@contextmanager
def _open_archive(content: bytes, name: str) -> Iterator[tuple[zipfile.ZipFile, _Description]]:
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            yield archive, _read_description(archive)
    except Exception as error:  # zip, zlib, JSON and NumPy each have their own ways to fail on damaged bytes
        raise ModelError(f"model {name} cannot be used: {error}") from error


def _read_parameters(archive: zipfile.ZipFile, description: _Description) -> Parameters:
    names = [member.removesuffix(".npy") for member in archive.namelist() if member.endswith(".npy")]
    arrays = {name: _read_array(archive, name) for name in names if name not in Provenance._fields}
    return Parameters(description.scorer, description.settings, arrays)


def _read_array(archive: zipfile.ZipFile, name: str) -> NDArray[Any]:
    with archive.open(f"{name}.npy") as member:
        array = np.lib.format.read_array(member, allow_pickle=False)
        if member.read(1):  # reading to the end is also what checks the member's CRC
            raise ValueError(f"array {name} is longer than its header declares")
    # A tree marks its leaves with an infinite threshold.
    if array.dtype.kind == "f" and not np.all((np.abs(array) < _MAX_MAGNITUDE) | (name == "threshold") & (array > 0)):
        raise ValueError(f"array {name} has a value that is huge, or not a number")
    return array


def _read_description(archive: zipfile.ZipFile) -> _Description:
    if sum(member.file_size for member in archive.infolist()) > _MAX_UNCOMPRESSED_BYTES:
        raise ValueError(f"it unpacks to more than {_MAX_UNCOMPRESSED_BYTES >> 20} MB")
    text = archive.read(_DESCRIPTION_NAME)
    version = msgspec.json.decode(text, type=_VersionedDescription).metadata.format_version
    if version != FORMAT_VERSION:
        raise ValueError(f"it has format {version}, and this release reads format {FORMAT_VERSION}")
    description = msgspec.json.decode(text, type=_Description)
    if not (description.metadata.id.isascii() and description.metadata.id.replace("-", "").isalnum()):
        raise ValueError("its id is not made of letters and digits")
    return description
