import json
import sys
from dataclasses import replace

import pytest

from filterd.config.policy import Policy
from filterd.feedback.corrections import Corrections
from filterd.mail.message import parse_message
from filterd.model.active import load_starter_model
from filterd.pipeline import attachments
from filterd.training.examples import LabelledMessage, read_examples
from testkit.attachment_files import (
    build_archive,
    build_message_with_files,
    build_pdf,
    build_qr_image,
    build_zip,
    encode_image,
)
from testkit.daemon import Daemon
from testkit.programs import FILTERD, ROOT, require_program
from testkit.sink import Sink

MODEL = load_starter_model()
QR_IMAGE = {"code.png": encode_image(build_qr_image("https://login.example/a"))}
ALL_READERS = build_message_with_files(
    {
        "order.7z": build_archive("7zip", {"inner.zip": build_zip({"order.js": "//"})}),
        "form.pdf": build_pdf(annotation="<</Subtype/Widget/FT/Tx/Ff 8192>>"),
        **QR_IMAGE,
    }
)
EXPECTED_TESTS = {"RISKY_ATTACHMENT", "ATTACHMENT_PASSWORD_FORM", "QR_CODE_LINK"}


def plan_at_distance(monkeypatch, files, distance, policy=Policy()):  # noqa: B008
    def score_message(*arguments, original=attachments.score_message):
        scan = original(*arguments)
        return replace(scan, confidence=scan.tag_threshold + distance)

    monkeypatch.setattr(attachments, "score_message", score_message)
    return attachments.plan_extraction(parse_message(build_message_with_files(files)), MODEL, Corrections(), policy)


@pytest.mark.parametrize(("distance", "is_read"), [(-13, False), (-11, True), (0, True), (19, True), (21, False)])
def test_images_are_read_only_where_they_can_change_the_verdict(monkeypatch, distance, is_read):
    assert bool(plan_at_distance(monkeypatch, QR_IMAGE, distance)) == is_read


def test_archives_are_read_at_any_score(monkeypatch):
    plan = plan_at_distance(monkeypatch, {"a.zip": build_zip({"a.js": ""})}, -50)
    assert (len(plan.attachments), plan.is_deep) == (1, False)


def test_an_override_has_images_read_at_any_score(monkeypatch):
    assert plan_at_distance(monkeypatch, QR_IMAGE, -50, Policy(overrides={"QR_CODE_LINK": "quarantine"})).is_deep


def test_files_without_a_reader_need_no_subprocess(monkeypatch):
    assert plan_at_distance(monkeypatch, {"fix.patch": b"--- a", "signature.asc": b"-----BEGIN"}, 0) is None


def test_training_reads_attachments():
    dataset = read_examples([LabelledMessage("a", ALL_READERS, True)], lambda message, _: set(message.findings))
    assert dataset.examples[0].row >= EXPECTED_TESTS


def test_the_sandboxed_daemon_and_the_commands_agree(tmp_path):
    require_program("systemd-analyze")
    command = (sys.executable, ROOT / "tests/deploy/seccomp.py", ROOT / "systemd/filterd.service", FILTERD)
    (tmp_path / "message.eml").write_bytes(ALL_READERS)
    with Sink() as sink, Daemon(tmp_path, relay=sink.port, command=command) as daemon:
        assert daemon.send(ALL_READERS)[0] == 250
        result = json.loads(daemon.run("classify", "--json", tmp_path / "message.eml").stdout)
        explanation = daemon.run("explain", tmp_path / "message.eml").stdout
    assert set(result["tests"]) >= EXPECTED_TESTS
    assert b"X-Spam-Flag: YES" in sink.messages[0].raw
    assert f"confidence={result['confidence']:.2f} ".encode() in sink.messages[0].raw
    assert "order.js in inner.zip in order.7z is a .js file" in explanation
