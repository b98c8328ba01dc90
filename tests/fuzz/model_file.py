"""The model file: a damaged one raises ModelError, or else it scores mail and explains itself.

A zip's checksums would stop nearly every change, so an input is either a whole file, or a choice of model followed by
edits to its members, which are then zipped again.
"""

import io
import math
import struct
import tempfile
import zipfile
from functools import cache
from pathlib import Path

from filterd.model.file_format import ModelError, deserialize_model
from filterd.model.scan import scan_message
from testkit.programs import ROOT, run_filterd
from testkit.samples import build_ham, build_spam, write_sample_directories

_STARTER = (ROOT / "models/starter.model").read_bytes()
_MODELS = ("starter", "stack", "boosting", "svm", "svm-rbf", "forest", "bayes")
_EDIT = struct.Struct("<BHBB")  # which member, where, how many bytes go, and the one that takes their place

SEEDS = [_STARTER, b"\0", b"\0" + _EDIT.pack(0, 40, 1, ord("9")), b"\0" + _EDIT.pack(1, 135, 1, 0x7F)]


@cache
def _read_members(model: str) -> dict[str, bytes]:
    content = _STARTER
    if model != "starter":
        with tempfile.TemporaryDirectory() as directory:
            hams, spams = write_sample_directories(Path(directory))
            run_filterd("train", "--state", f"{directory}/state", "--ham", hams, "--spam", spams, "--algorithm", model)
            content = next(Path(directory).rglob("*.model")).read_bytes()
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def _apply_edits(data: bytes) -> bytes:
    members = {name: bytearray(content) for name, content in _read_members(_MODELS[data[0] % len(_MODELS)]).items()}
    contents = list(members.values())
    for start in range(1, len(data) - _EDIT.size + 1, _EDIT.size):
        which, position, length, byte = _EDIT.unpack_from(data, start)
        content = contents[which % len(contents)]
        position %= len(content)
        content[position : position + length % 3] = [byte]
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return file.getvalue()


def check_input(data: bytes) -> None:
    try:
        model = deserialize_model(data if data[:2] in (b"", b"PK") else _apply_edits(data), "fuzzed")
    except ModelError:
        return
    for raw in (build_ham(), build_spam(reply_to="a@example.com"), b""):
        try:
            scanned = scan_message(raw, model)
        except ModelError:
            continue  # the daemon delivers it as unscanned
        assert math.isfinite(scanned.confidence)
        assert scanned.score >= 0
        model.scorer.compute_contributions(scanned.message, scanned.indicators)
