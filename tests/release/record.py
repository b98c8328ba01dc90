"""Wrote state.tar.xz and interface.json. Never run it to make a test pass: users have what these files record.

Copy tests/release into a checkout of the release (02f8079), and run there, with that release installed:

    python -m tests.release.record OUTPUT_DIRECTORY

Models store the paths of their training mail, so the working directory is the fixed WORKING_DIRECTORY.
"""

import json
import re
import shutil
import sys
import tarfile
from email import message_from_bytes, policy
from pathlib import Path

from testkit.mixed_mail import build_mixed_message
from testkit.programs import ROOT, run_filterd
from testkit.samples import build_ham, build_message, build_spam
from testkit.sink import Sink
from testkit.waiting import wait_until
from tests.release import installation
from tests.release.installation import ALGORITHMS, classify_with_model, create_daemon
from tests.release.interface import collect_interface

WORKING_DIRECTORY = Path("/srv/mail")
ANN, BOB, CAROL = "ann@example.org", "bob@example.org", "Carol+lists@example.net"
IDN_RECIPIENT = "dora@xn--bcher-kva.example"


def create_message(number, is_spam):
    """Plain text, text with overlapping classes, or HTML with links, so that models use words and indicators."""
    raw = (build_spam if is_spam else build_ham)(number)
    if number % 4 == 0:
        return build_mixed_message(number, is_spam, lean=0.85)
    if number % 4 == 1:
        parsed = message_from_bytes(raw)
        links = ("http://192.0.2.7/pay", "https://prize.example.net/claim") if is_spam else ("https://example.org/a",)
        hidden = "<div style='display:none'>agenda minutes</div>" if is_spam and number % 3 == 0 else ""
        body = f"<p>{parsed.get_payload()}</p>{hidden}<a href='{links[number % 5 % len(links)]}'>example.org</a>"
        return build_message(body, "text/html", from_=parsed["from"], subject=parsed["subject"], date=parsed["date"])
    return raw


def write_messages(directory, messages):
    directory.mkdir(parents=True)
    for name, raw in messages.items():
        (directory / f"{name}.eml").write_bytes(raw)


def train_models(state_directory, mail_directory):
    for name, is_spam, count in (("ham", False, 1100), ("spam", True, 400)):
        write_messages(WORKING_DIRECTORY / name, {n: create_message(n, is_spam) for n in range(count)})
    unseen = {f"{n}-{is_spam}": create_message(n, is_spam) for n in range(2000, 2130) for is_spam in (False, True)}
    unseen |= {f"{n}-borderline": build_mixed_message(n, True, lean=0.6) for n in range(3000, 3040)}
    write_messages(mail_directory, unseen)
    shutil.copy(ROOT / "deploy/rules/example.yaml", WORKING_DIRECTORY / "rules.yaml")
    flags = {"forest": ("--trees", 40), "boosting": ("--rules", WORKING_DIRECTORY / "rules.yaml")}
    models = {}
    for algorithm in ALGORITHMS:
        # Training prunes old models, so each is trained in its own directory.
        directory = WORKING_DIRECTORY / algorithm
        sources = ("--ham", WORKING_DIRECTORY / "ham", "--spam", WORKING_DIRECTORY / "spam")
        run_filterd("train", "--state", directory, "--algorithm", algorithm, *sources, *flags.get(algorithm, ()))
        (model_file,) = (directory / "models").glob("*.model")
        (state_directory / "models").mkdir(parents=True, exist_ok=True)
        shutil.copy(model_file, state_directory / "models")
        actions = classify_with_model(state_directory, model_file.stem, mail_directory)
        models[algorithm] = {"id": model_file.stem, "actions": actions}
    return models


def fill_store(daemon, sink):
    """Send, release and report mail, and return what the store must then contain."""
    mail = {
        "several recipients": (build_spam(5002), [ANN, BOB, CAROL]),
        "idn recipient": (build_spam(5003, subject="=?utf-8?q?Gewinn_f=C3=BCr_Sie?="), [IDN_RECIPIENT]),
        "partly delivered": (build_spam(5006), ["postmaster@example.org", BOB]),
        "released": (build_spam(5007), [ANN]),
        "missed": (build_ham(5010), [ANN]),
        "missed by one user": (build_ham(5011), [ANN, BOB]),
        "missed by an idn user": (build_ham(5014), [IDN_RECIPIENT]),
        "forgotten": (build_ham(5015), [BOB]),
        **{f"delivered {n}": (build_ham(n), [BOB]) for n in range(5020, 5025)},
    }
    for raw, recipients in mail.values():
        assert daemon.send(raw, "bounce@example.net", recipients)[0] == 250
    wait_until(lambda: daemon.read_log().count(" action=") == len(mail))
    verdicts = dict(zip(mail, re.findall(r"id=(\w+) action=(\w+) score=(\S+)", daemon.read_log()), strict=True))
    wait_until(lambda: daemon.run("explain", verdicts["delivered 5024"][0], check=False).returncode == 0)

    daemon.run("quarantine", "release", verdicts["released"][0])
    reports = [("released", "ham", None), ("missed", "spam", None), ("missed by one user", "spam", ANN)]
    reports.append(("missed by an idn user", "spam", "dora@bücher.example"))
    for name, label, user in [*reports[1:], ("forgotten", "spam", None), ("forgotten", "forget", None)]:
        daemon.run("learn", f"--{label}", "-", *(("--user", user) if user else ()), input=mail[name][0].decode())
    daemon.run("quarantine", "digest")
    digest = next(sent.raw for sent in sink.messages if sent.recipients == [ANN] and not sent.sender)
    digest_text = message_from_bytes(digest, policy=policy.default).get_content()
    wait_until(lambda: daemon.scrape_metrics()["filterd_false_negatives_total"] >= 3)
    return {
        "messages": {
            name: {"id": verdict_id, "action": action, "score": score, "raw": mail[name][0].decode()}
            for name, (verdict_id, action, score) in verdicts.items()
        },
        "held": daemon.list_held_messages(),
        "reports": reports,
        "digest_link": re.search(r"/release\?token=\S+", digest_text)[0],
        "metrics": {
            name: value for name, value in daemon.scrape_metrics().items() if re.match("filterd_(false|quar)", name)
        },
    }


def remove_owner(member):
    return member.replace(uid=0, gid=0, uname="", gname="", deep=False)


def main(output_directory):
    content_directory = WORKING_DIRECTORY / "archive"
    state_directory = content_directory / "state"
    expected = {"models": train_models(state_directory, content_directory / "mail")}
    with Sink() as sink:
        with create_daemon(WORKING_DIRECTORY / "daemon", sink, state_directory) as daemon:
            expected |= fill_store(daemon, sink)
        (content_directory / "expected.json").write_text(json.dumps(expected, indent=1))
        with tarfile.open(output_directory / installation.STATE_ARCHIVE.name, "w:xz") as archive:
            for path in sorted(content_directory.iterdir()):
                archive.add(path, path.name, filter=remove_owner)
        with create_daemon(WORKING_DIRECTORY / "daemon", sink, state_directory) as daemon:
            interface = collect_interface(daemon, sink, WORKING_DIRECTORY)
    text = json.dumps({output: sorted(names - {""}) for output, names in interface.items()}, indent=1)
    (output_directory / installation.INTERFACE_FILE.name).write_text(f"{text}\n")


if __name__ == "__main__":
    WORKING_DIRECTORY.mkdir()
    try:
        main(Path(sys.argv[1]))
    finally:
        shutil.rmtree(WORKING_DIRECTORY)
