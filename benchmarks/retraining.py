"""Five rounds in which mail is filed by filterd's own verdicts, few mistakes are reported, and filterd retrains.

A fixed test set shows whether it drifts. For comparison, a second site reports every mistake.
"""

import contextlib
import io
import random
import tempfile
from pathlib import Path

from benchmarks.corpora import create_parser, list_shuffled_files
from benchmarks.models import Mail, measure_tag_rate, read_class
from filterd import cli
from filterd.config.settings import Settings
from filterd.model.active import load_active_model
from filterd.model.scan import SPAM_SCORE, scan_message
from filterd.store import open_model_repository, open_store
from testkit.stored_mail import build_scan_record

ROUNDS = 5
FIRST_MAIL = 600
TEST_MAIL = 2000


def simulate_site(directory: Path, mail: Mail, report_rate: float) -> None:
    settings, rng = Settings(state=directory / "state"), random.Random(0)
    test, first, later = mail[:TEST_MAIL], mail[TEST_MAIL:][:FIRST_MAIL], mail[TEST_MAIL + FIRST_MAIL :]

    def run_filterd(*arguments: object) -> None:
        with contextlib.redirect_stdout(io.StringIO()):
            assert cli.main([*map(str, arguments), "--state", str(settings.state)]) == 0

    def file_message(path: Path, as_spam: bool) -> None:
        target = directory / ("Junk" if as_spam else "Inbox")
        target.mkdir(exist_ok=True)
        (target / path.name).symlink_to(path.resolve())

    for path, spam in first:
        file_message(path, spam)
    run_filterd("train", "--spam", directory / "Junk", "--ham", directory / "Inbox")
    error_count = reports = 0
    for number in range(ROUNDS + 1):
        model = load_active_model(open_model_repository(settings))
        tagged, caught = (measure_tag_rate(read_class(test, spam), model) for spam in (False, True))
        print(f"  round {number}: {tagged:.2%} of ham tagged, {1 - caught:.1%} of spam missed", end="")
        print(f" ({error_count} mistakes so far, {reports} reported)", flush=True)
        if number == ROUNDS:
            break
        verdicts = []
        for path, spam in later[number::ROUNDS]:
            scanned = scan_message(path.read_bytes(), model)
            flagged = scanned.score >= SPAM_SCORE
            verdicts.append(build_scan_record(scanned, "tag" if flagged else "deliver"))
            error_count += flagged != spam
            if flagged != spam and rng.random() < report_rate:
                reports, flagged = reports + 1, spam
                run_filterd("learn", "--spam" if spam else "--ham", path)
            file_message(path, flagged)
        with contextlib.closing(open_store(settings)) as store:
            store.history.write_verdicts(verdicts)
        run_filterd("train")


def main() -> None:
    mail = list_shuffled_files(create_parser(__doc__).parse_args().corpora / "spamassassin", seed=2)
    for report_rate in (0.2, 1.0):
        print(f"With {report_rate:.0%} of mistakes reported:")
        with tempfile.TemporaryDirectory() as directory:
            simulate_site(Path(directory), mail, report_rate)


if __name__ == "__main__":
    main()
