import re
import shutil
from contextlib import closing

import pytest

from filterd.common.envelope import Envelope, Recipient
from filterd.config.settings import Settings
from filterd.model.active import load_active_model
from filterd.model.scan import scan_message
from filterd.store import open_model_repository, open_store
from testkit.programs import run_filterd
from testkit.samples import GTUBE, build_message, build_spam
from testkit.stored_mail import build_scan_record

DISGUISED = build_message(
    '<p>Cheap Via<!Qj>gr@ and a casino bonus</p><div style="display:none">agenda for the choir</div>',
    "text/html",
    subject="Winner \x1b[2J",
)


@pytest.mark.parametrize("raw", [DISGUISED, build_message(GTUBE)], ids=["disguised", "gtube"])
@pytest.mark.parametrize("trained", [True, False], ids=["stack", "starter"])
def test_the_reasons_add_up_to_the_score(trained_state, tmp_path, trained, raw):
    output = run_filterd("explain", "--state", trained_state if trained else tmp_path, "-", stdin=raw).stdout
    *parts, total = map(float, re.findall(r"^ +([-+]?\d+\.\d)  ", output, re.MULTILINE))
    assert sum(parts) == pytest.approx(total)
    assert f"Score {total:.1f}. Mail is tagged from 5.0" in output
    assert "gave another score" not in output


def test_it_shows_what_was_read_hidden_and_disguised(trained_state):
    output = run_filterd("explain", "--state", trained_state, "-", stdin=DISGUISED).stdout
    assert "Text as read:\n  Cheap Viagr@ and a casino bonus\n" in output
    assert "Hidden text:\n  agenda for the choir\n" in output
    assert "viagr@ = viagra" in output
    assert re.search(r"drugs \(LURE_PILLS\)\n +viagra\n", output)
    assert "\x1b" not in output


def test_an_id_gives_held_mail_in_full_and_other_mail_its_recorded_reasons(trained_state, tmp_path):
    settings = Settings(state=shutil.copytree(trained_state, tmp_path / "state"))
    scanned = scan_message(build_spam(1), load_active_model(open_model_repository(settings)))
    held, passed = build_scan_record(scanned, "quarantine"), build_scan_record(scanned, "tag")
    with closing(open_store(settings)) as store:
        store.quarantine.hold_message(
            held, Envelope(b"a@example.net", recipients=[Recipient(b"user@example.com")]), build_spam(1)
        )
        store.history.write_verdicts([passed])

    recomputed = run_filterd("explain", "--state", settings.state, held.id).stdout
    assert "Text as read:" in recomputed
    assert re.search(r"The wording is typical of spam\n +Above all: “\w+”", recomputed)
    recalled = run_filterd("explain", "--state", settings.state, f"id={passed.id.upper()}").stdout
    assert "The wording is typical of spam" in recalled
    assert "Text as read:" not in recalled
    assert (
        "neither the quarantine nor" in run_filterd("explain", "--state", settings.state, "0" * 20, check=False).stderr
    )
