"""Replays a stream of mail through a real daemon: SMTP for the mail, and the HTTP API for the reports."""

import contextlib
import random
import re
import subprocess
import tempfile
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple, Protocol

import httpx

from benchmarks.corpora import list_labelled_files
from benchmarks.driving import read_as_crlf, run_smtp_sink
from filterd.evaluation.replay import FALSE_POSITIVE_COST
from filterd.mail.message import parse_message
from testkit.daemon import Daemon, send_over_smtp
from testkit.programs import run_filterd
from testkit.waiting import wait_until

BATCH_SIZE = 200
_TOKEN = "benchmark-token"
_RELOAD_SECONDS = 0.6  # workers look for new weights twice a second
_BOGOFILTER_CUTOFF = 0.99  # its default


class Mail(NamedTuple):
    raw: bytes
    is_spam: bool


class Errors(NamedTuple):
    false_positives: int
    misses: int

    def __str__(self) -> str:
        return f"{self.false_positives} | {self.misses} | {FALSE_POSITIVE_COST * self.false_positives + self.misses}"


class SpamFilter(Protocol):
    def classify_batch(self, raws: Sequence[bytes], recipients: Sequence[str]) -> list[bool]: ...

    def submit_reports(self, reports: Sequence[tuple[Mail, str | None]]) -> None: ...


def load_stream(corpus: Path) -> list[Mail]:
    """Each class in arrival order, the two interleaved evenly."""
    mail = [Mail(read_as_crlf(path), is_spam) for path, is_spam in list_labelled_files(corpus)]
    mail.sort(key=lambda each: parse_message(each.raw).arrival or 0)
    return interleave_evenly(*([each for each in mail if each.is_spam == label] for label in (False, True)))


def interleave_evenly[Item](*sequences: Sequence[Item]) -> list[Item]:
    positions = [((index + 0.5) / len(items), item) for items in sequences for index, item in enumerate(items)]
    return [item for _, item in sorted(positions, key=lambda pair: pair[0])]


def write_mail(directory: Path, mail: Sequence[Mail]) -> tuple[Path, Path]:
    """Return the directories of the ham and of the spam."""
    for label in ("ham", "spam"):
        (directory / label).mkdir(parents=True)
    for number, each in enumerate(mail):
        (directory / ("spam" if each.is_spam else "ham") / f"{number:06}.eml").write_bytes(each.raw)
    return directory / "ham", directory / "spam"


class DaemonFilter:
    def __init__(self, daemon: Daemon, http: httpx.Client) -> None:
        self.daemon, self._http = daemon, http

    def classify_batch(self, raws: Sequence[bytes], recipients: Sequence[str]) -> list[bool]:
        with contextlib.closing(self.daemon.connect_smtp()) as client:
            pairs = zip(raws, recipients, strict=True)
            replies = [send_over_smtp(client, raw, recipients=[recipient])[1] for raw, recipient in pairs]
        return [re.findall(r"action=(\w+)", reply)[0] != "deliver" for reply in replies]

    def submit_reports(self, reports: Sequence[tuple[Mail, str | None]]) -> None:
        for mail, user in reports:
            path = f"/v1/learn/{'spam' if mail.is_spam else 'ham'}"
            self._http.post(path, content=mail.raw, params={"user": user} if user else {}).raise_for_status()
        if reports:
            wait_until(lambda: not self.daemon.scrape_metrics()["filterd_learner_pending_reports"], 300)
            time.sleep(_RELOAD_SECONDS)


@contextlib.contextmanager
def run_daemon_filter(training: Sequence[Mail], **settings: object) -> Iterator[DaemonFilter]:
    with tempfile.TemporaryDirectory() as name, run_smtp_sink() as sink_port:
        directory = Path(name)
        if training:
            ham, spam = write_mail(directory, training)
            run_filterd("train", "--state", directory / "state", "--ham", ham, "--spam", spam)
        with Daemon(directory, ("smtp", "milter", "http"), sink_port, web={"api_token": _TOKEN}, **settings) as daemon:
            url, headers = f"http://127.0.0.1:{daemon.ports['http']}", {"Authorization": f"Bearer {_TOKEN}"}
            with httpx.Client(base_url=url, headers=headers, timeout=60, trust_env=False) as http:
                yield DaemonFilter(daemon, http)


class Bogofilter:
    def __init__(self, directory: Path) -> None:
        self._directory = directory

    def classify_batch(self, raws: Sequence[bytes], recipients: Sequence[str]) -> list[bool]:
        return [float(line.split()[-1]) >= _BOGOFILTER_CUTOFF for line in self._run_command("-TT", raws)]

    def submit_reports(self, reports: Sequence[tuple[Mail, str | None]]) -> None:
        for flag, label in (("-n", False), ("-s", True)):
            self._run_command(flag, [mail.raw for mail, _ in reports if mail.is_spam == label])

    def _run_command(self, flag: str, raws: Sequence[bytes]) -> list[str]:
        with tempfile.TemporaryDirectory() as name:
            directory, _ = write_mail(Path(name), [Mail(raw.replace(b"\r\n", b"\n"), False) for raw in raws])
            paths = "".join(f"{path}\n" for path in sorted(directory.iterdir()))
            command = ["bogofilter", "-C", "-d", self._directory, "-b", flag]
            return subprocess.run(command, input=paths, capture_output=True, text=True).stdout.splitlines()


@contextlib.contextmanager
def run_bogofilter(training: Sequence[Mail]) -> Iterator[Bogofilter]:
    with tempfile.TemporaryDirectory() as name:
        bogofilter = Bogofilter(Path(name))
        bogofilter.submit_reports([(mail, None) for mail in training])
        yield bogofilter


class Conditions(NamedTuple):
    report_rate: float = 1.0
    wrong_share: float = 0.0  # of the reports: these contradict a correct verdict
    user_count: int = 0  # with none, the administrator reports
    false_reports: Sequence[Mail] = ()  # by one more user, spread over the stream
    outsider_mail: Sequence[bytes] = ()  # spread over the stream, and never reported


def replay_stream(spam_filter: SpamFilter, stream: Sequence[Mail], conditions: Conditions) -> Errors:
    """Count the errors in `stream` alone."""
    batch_starts = range(0, len(stream), BATCH_SIZE)
    false_positives = misses = 0
    for batch_index, start in enumerate(batch_starts):
        rng, batch = random.Random(start), stream[start : start + BATCH_SIZE]
        if outsider_mail := conditions.outsider_mail[batch_index :: len(batch_starts)]:
            spam_filter.classify_batch(outsider_mail, ["unread@example.org"] * len(outsider_mail))
        users = [f"user{rng.randrange(conditions.user_count or 1)}@example.org" for _ in batch]
        is_reported = [rng.random() < conditions.report_rate for _ in batch]
        flagged = spam_filter.classify_batch([mail.raw for mail in batch], users)
        errors = [index for index, mail in enumerate(batch) if flagged[index] != mail.is_spam]
        misses += sum(batch[index].is_spam for index in errors)
        false_positives += sum(not batch[index].is_spam for index in errors)

        reported = {index: batch[index] for index in errors if is_reported[index]}
        for _ in range(sum(rng.random() < conditions.wrong_share / (1 - conditions.wrong_share) for _ in reported)):
            index = rng.choice([index for index in range(len(batch)) if index not in errors])
            reported[index] = Mail(batch[index].raw, not batch[index].is_spam)
        reports = [(mail, users[index] if conditions.user_count else None) for index, mail in reported.items()]
        reports += [
            (mail, "hostile@example.org") for mail in conditions.false_reports[batch_index :: len(batch_starts)]
        ]
        spam_filter.submit_reports(reports)
    return Errors(false_positives, misses)
