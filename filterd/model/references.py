"""Reference examples: hashed training messages that the online learner rehearses, so that reports do not undo them."""

import io
import zipfile
from collections.abc import Sequence
from compression import zstd
from importlib import resources
from typing import NamedTuple

import msgspec
import numpy as np

from filterd.features.buckets import Buckets
from filterd.model.file_format import Model, ModelError
from filterd.model.repository import ModelRepository

MEMBER_NAME = "references.bin"


class MessageFeatures(NamedTuple):
    buckets: Buckets
    model_margin: float  # the model's confidence minus its tag threshold


class ReferenceExample(NamedTuple):
    features: MessageFeatures  # with a held-out margin
    is_spam: bool


def serialize_references(examples: Sequence[ReferenceExample]) -> bytes:
    """Sorted buckets are stored as differences, which compress to a third of their size."""
    rows = [
        (np.diff(np.sort(features.buckets), prepend=0).astype("<u4").tobytes(), features.model_margin, is_spam)
        for features, is_spam in examples
    ]
    return zstd.compress(msgspec.msgpack.encode(rows))


def deserialize_references(content: bytes) -> list[ReferenceExample]:
    rows = msgspec.msgpack.decode(zstd.decompress(content), type=list[tuple[bytes, float, bool]])
    return [
        ReferenceExample(MessageFeatures(np.frombuffer(gaps, "<u4").cumsum(dtype=np.uint32), margin), is_spam)
        for gaps, margin, is_spam in rows
    ]


def append_references(model_content: bytes, examples: Sequence[ReferenceExample]) -> bytes:
    """Return the model file with `examples` added. They are no part of the model's id."""
    file = io.BytesIO(model_content)
    with zipfile.ZipFile(file, "a") as archive:
        archive.writestr(MEMBER_NAME, serialize_references(examples))
    return file.getvalue()


def load_references(repository: ModelRepository, model: Model) -> list[ReferenceExample]:
    """The model's own examples or, if it has none, the bundled sample of public mail."""
    if not model.is_starter:
        try:
            with zipfile.ZipFile(io.BytesIO(repository.read_model(model.id))) as archive:
                if MEMBER_NAME in archive.namelist():
                    return deserialize_references(archive.read(MEMBER_NAME))
        except (OSError, zipfile.BadZipFile, zstd.ZstdError, msgspec.DecodeError) as error:
            raise ModelError(f"the reference examples of model {model.id} cannot be read: {error}") from error
    return load_public_references()


def load_public_references() -> list[ReferenceExample]:
    return deserialize_references(resources.files("filterd.model").joinpath("public_references.bin").read_bytes())
