import io
import math
import pickle
import zipfile

import msgspec
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from filterd.model import registry
from filterd.model.active import ActiveModel, load_active_model
from filterd.model.file_format import FORMAT_VERSION, ModelError, deserialize_model
from filterd.model.repository import DirectoryModelRepository
from filterd.model.scan import Scan, scan_message
from testkit.samples import build_spam


@pytest.fixture(scope="module")
def content(trained_state):
    return next((trained_state / "models").glob("*.model")).read_bytes()


def rewrite_model(content, metadata=None, **members):
    result = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(content)) as old, zipfile.ZipFile(result, "w") as new:
        description = msgspec.json.decode(old.read("model.json"))
        description["card"] |= metadata or {}
        for name in old.namelist():
            data = msgspec.json.encode(description) if name == "model.json" else old.read(name)
            new.writestr(name, members.get(name.removesuffix(".npy"), data))
    return result.getvalue()


def serialize_array(array):
    file = io.BytesIO()
    np.save(file, array)
    return file.getvalue()


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda content: content[: len(content) // 2], "not a zip file"),
        (lambda content: pickle.dumps({"a": 1}), "not a zip file"),
        (lambda content: rewrite_model(content, {"format_version": FORMAT_VERSION + 1}), "this release reads format"),
        (lambda content: rewrite_model(content, {"id": "a\r\nBcc: b"}), "letters and digits"),
        (lambda content: rewrite_model(content, blend=serialize_array(np.array([print], object))), "allow_pickle"),
        (lambda content: rewrite_model(content, intercepts=serialize_array(np.full(7, np.nan))), "not a number"),
        (lambda content: rewrite_model(content, intercepts=serialize_array(np.full(7, -1.6e262))), "huge"),
        (lambda content: rewrite_model(content, {"tag_threshold": 1e308}), "huge"),
        (
            lambda content: rewrite_model(content, table=serialize_array(np.full((7, 1 << 17), -1, np.int8))),
            "do not fit",
        ),
        (lambda content: rewrite_model(content, table=serialize_array(np.zeros(3))), "do not fit"),
        (lambda content: rewrite_model(content, left=serialize_array(np.zeros(3, int))), "inconsistent"),
    ],
)
def test_invalid_file_is_rejected_with_its_cause(content, damage, cause):
    with pytest.raises(ModelError, match=cause):
        deserialize_model(damage(content), "bad")


def test_a_flipped_bit_is_refused_or_harmless(content):
    expected = scan_message(build_spam(), deserialize_model(content, "good")).confidence
    for position in range(0, len(content), len(content) // 25):
        damaged = bytearray(content)
        damaged[position] ^= 4
        try:
            model = deserialize_model(bytes(damaged), "bad")
        except ModelError:
            continue
        assert scan_message(build_spam(), model).confidence == expected


def test_a_score_that_is_not_a_number_is_an_error(content, monkeypatch):
    model = deserialize_model(content, "good")
    monkeypatch.setattr(model.scorer, "score_message", lambda *_: (math.nan, (), ()))
    with pytest.raises(ModelError, match="is damaged"):
        scan_message(build_spam(), model)


def test_incompatible_feature_version_disables_quarantine(content):
    scanned = scan_message(build_spam(), deserialize_model(rewrite_model(content, {"feature_version": 0}), "old"))
    assert scanned.score >= 5
    assert scanned.quarantine_threshold == math.inf


def test_a_model_of_feature_version_1_still_quarantines(content):
    model = deserialize_model(rewrite_model(content, {"feature_version": 1, "quarantine_threshold": 9.0}), "released")
    assert not model.is_outdated
    assert scan_message(build_spam(), model).quarantine_threshold == 9.0


@given(st.floats(-50, 50), st.floats(0, 20))
def test_the_score_is_five_or_more_exactly_from_the_threshold(confidence, threshold):
    score = Scan(None, "", confidence, threshold, math.inf, (), ()).score
    assert (score >= 5) == (confidence >= threshold)
    assert score == pytest.approx(max(0, 5 + confidence - threshold) - 0.05, abs=0.0501)


@pytest.fixture
def repository(tmp_path, content):
    repository = DirectoryModelRepository(tmp_path / "models")
    for number in range(8):
        repository.write_model(f"m{number}", rewrite_model(content, {"id": f"m{number}", "created": number + 1}))
    return repository


def test_a_daemon_keeps_its_model_when_the_new_one_is_damaged(repository):
    active_model = ActiveModel(repository)
    assert active_model.model.is_starter
    registry.activate_model(repository, "m0")
    assert active_model.reload_model()
    registry.activate_model(repository, "m1")
    repository.write_model("m1", b"damaged")
    with pytest.raises(ModelError):
        active_model.reload_model()
    assert not active_model.reload_model()
    assert active_model.model.id == ActiveModel(repository).model.id == "m0"


def test_rollback_skips_corrupt_models_and_ends_at_the_starter(repository):
    for model_id in ("m0", "m1", "m2"):
        registry.activate_model(repository, model_id)
    repository.write_model("m1", b"damaged")
    with pytest.raises(ModelError):
        registry.activate_model(repository, "m1")
    assert [registry.roll_back_model(repository), registry.roll_back_model(repository)] == ["m0", "starter"]
    assert load_active_model(repository).is_starter
    with pytest.raises(ModelError, match="no model came before"):
        registry.roll_back_model(repository)


def test_pruning_keeps_the_newest_and_what_a_rollback_can_reach(repository):
    registry.activate_model(repository, "m0")
    registry.activate_model(repository, "m7")
    registry.prune_models(repository)
    assert repository.list_ids() == ["m0", "m3", "m4", "m5", "m6", "m7"]
    with pytest.raises(ModelError, match="several models"):
        registry.resolve_model_id(repository, "m")
