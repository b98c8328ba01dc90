"""Every algorithm behind the interface of the default one."""

import json
import subprocess
import sys
from argparse import ArgumentParser

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from filterd.common.errors import FilterdError
from filterd.training.algorithms import (
    ALGORITHMS,
    TrainingOptions,
    add_learner_arguments,
    check_flags,
)
from testkit.daemon import Daemon
from testkit.mixed_mail import build_labelled_messages, build_mixed_message, parse_sample, train_model
from testkit.programs import ROOT, run_filterd
from testkit.samples import build_ham, build_message, build_spam, write_sample_directories
from testkit.sink import Sink
from testkit.waiting import wait_until

PAPERS = ALGORITHMS[1:]


@pytest.fixture(scope="module", params=PAPERS)
def model(request):
    return train_model(request.param, build_labelled_messages(150), trees=40)


def test_confidence_is_log_odds_on_new_mail(model):
    mail = build_labelled_messages(150, first=1000)
    confidences = np.array([model.scorer.score_message(*parse_sample(item.raw))[0] for item in mail])
    is_correct = (confidences > 0) == [item.is_spam for item in mail]
    assert is_correct.mean() > 0.85
    assert (1 / (1 + np.exp(-abs(confidences)))).mean() == pytest.approx(is_correct.mean(), abs=0.05)


@settings(max_examples=25)
@given(
    st.builds(build_mixed_message, st.integers(0, 9999), st.booleans())
    | st.binary()
    | st.builds(build_message, st.text())
)
def test_contributions_add_up_to_the_confidence(model, raw):
    confidence = model.scorer.score_message(*parse_sample(raw)).confidence
    assert sum(item.value for item in model.scorer.compute_contributions(*parse_sample(raw))) == pytest.approx(
        confidence, abs=1e-6
    )


def test_explanations_name_words_and_history_does_not(model):
    raw = build_spam()
    largest = max(
        (item for item in model.scorer.compute_contributions(*parse_sample(raw)) if item.kind == "words"),
        key=lambda i: i.value,
    )
    assert largest.value > 0
    assert (largest.name.removesuffix(" (absent)").encode() in raw.split()) != largest.name.endswith("(absent)")
    reasons = dict(model.scorer.score_message(*parse_sample(raw))[1])
    assert reasons["words"] > 0
    assert all(name in ("words", "headers") or name.isupper() for name in reasons)


def test_training_is_repeatable(model):
    assert train_model(model.algorithm, build_labelled_messages(150), trees=40).id == model.id


def test_daemon_reloads_each_algorithm_without_scikit_learn(tmp_path):
    ham, spam = write_sample_directories(tmp_path, 200, 60)
    with Sink() as sink, Daemon(tmp_path, relay=sink.port) as daemon:
        for number, algorithm in enumerate(PAPERS):
            tuning = ("--trees", 30) if algorithm == "forest" else ()
            rules = ROOT / "deploy/rules/example.yaml"
            daemon.run("train", "--algorithm", algorithm, "--ham", ham, "--spam", spam, "--rules", rules, *tuning)
            model_field = f"model={(daemon.state / 'models/active').read_text().split()[-1]}".encode()

            def relay_message(raw):
                assert daemon.send(raw)[0] == 250
                return sink.messages[-1].raw

            sent = iter(range(1000 * (number + 1), 1000 * (number + 2)))
            wait_until(lambda: model_field in relay_message(build_ham(next(sent))))  # noqa: B023
            assert b"X-Spam-Flag" not in sink.messages[-1].raw
            assert b"X-Spam-Flag: YES" in relay_message(build_spam(next(sent))), algorithm
    assert "wording" in run_filterd("explain", "--state", daemon.state, "-", stdin=build_spam(999)).stdout

    check = """if True:
        import sys, pathlib
        from filterd.model.file_format import deserialize_model
        print(len([deserialize_model(path.read_bytes(), "") for path in pathlib.Path(sys.argv[1]).glob("*.model")]))
        print({"sklearn", "scipy"} & set(sys.modules))"""
    done = subprocess.run([sys.executable, "-c", check, daemon.state / "models"], capture_output=True, text=True)
    assert done.stdout.split() == [str(len(PAPERS)), "set()"], done.stderr


def test_flags_serialize_to_json():
    parser = ArgumentParser()
    add_learner_arguments(parser)
    assert TrainingOptions.from_flags(vars(parser.parse_args([]))).to_flags() == {}
    arguments = parser.parse_args(["--words", "0", "--words-only", "--cost", "2.5", "--rules", "/r.yaml"])
    flags = TrainingOptions.from_flags(vars(arguments)).to_flags()
    assert json.loads(json.dumps(flags)) == {"words": 0, "words_only": True, "cost": 2.5, "rules": "/r.yaml"}


def test_a_flag_that_would_do_nothing_is_refused():
    check_flags(["stack", "boosting"], TrainingOptions(rounds=5))
    with pytest.raises(FilterdError, match="--rounds needs --algorithm boosting"):
        check_flags(["stack"], TrainingOptions(rounds=5))
