"""SpamAssassin and bogofilter, trained and offline."""

import contextlib
import shutil
import subprocess
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

from benchmarks.side_by_side import processes
from benchmarks.side_by_side.workload import (
    PEER_USER,
    RunningFilter,
    Workload,
    create_temporary_directory,
    link_by_label,
)
from testkit.ports import find_free_port
from testkit.waiting import is_listening, wait_until


def _write_spamassassin_config(directory: Path) -> str:
    """Debian's plug-ins, among them the one for rules that sa-compile has compiled."""
    site = directory / "site"
    site.mkdir(exist_ok=True)
    for plugins in Path("/etc/spamassassin").glob("*.pre"):
        shutil.copy(plugins, site)
    settings = f"dns_available no\nbayes_auto_learn 0\nbayes_auto_expire 0\nbayes_path {directory}/bayes\n"
    (site / "local.cf").write_text(settings)
    return f"--siteconfigpath={site}"


@contextlib.contextmanager
def run_spamassassin(workload: Workload) -> Iterator[RunningFilter]:
    def train_peer(directory: Path) -> None:
        with create_temporary_directory() as mail:
            common = ("sa-learn", "--local", _write_spamassassin_config(directory), f"--prefspath={mail}/prefs")
            processes.run_command(*common, "--no-sync", *link_by_label(workload.training, mail))
            processes.run_command(*common, "--sync")

    trained = workload.get_cached_directory(
        "spamassassin", subprocess.check_output(["sa-learn", "--version"]), train_peer
    )
    with create_temporary_directory(trained, PEER_USER) as directory:
        port, log = find_free_port(), directory / "log"
        command = [
            "spamd",
            "--local",
            "--nouser-config",
            _write_spamassassin_config(directory),
            f"--listen=127.0.0.1:{port}",
        ]
        command += [f"--username={PEER_USER}", "--syslog=stderr"]
        command += ["--max-children=1", "--round-robin", "--max-conn-per-child=100000"]
        start_time = time.perf_counter()
        with processes.run_in_background(*command, log=log) as pid:
            wait_until(lambda: is_listening(port), 120, log.read_text)
            running = RunningFilter("spamd", port, (pid,), start_time)
            running.send_messages(workload.warm_up_messages[::10])
            yield running
        assert "BAYES_" in log.read_text(errors="replace"), "SpamAssassin's Bayes was silent"


def _encode_path_list(files: Sequence[Path]) -> bytes:
    return b"".join(bytes(path) + b"\n" for path in files)


def run_bogofilter(workload: Workload, files: Sequence[Path]) -> processes.ResourceUsage:
    """One process scores all the files."""

    def train_peer(directory: Path) -> None:
        for flag, label in (("-n", False), ("-s", True)):
            mail = [path for path, is_spam in workload.training if is_spam == label]
            processes.run_command("bogofilter", "-C", "-d", directory, "-b", flag, stdin=_encode_path_list(mail))

    trained = workload.get_cached_directory("bogofilter", subprocess.check_output(["bogofilter", "-V"]), train_peer)
    # Its exit status is the last message's verdict.
    return processes.run_command(
        "bogofilter", "-C", "-d", trained, "-b", "-TT", stdin=_encode_path_list(files), statuses=(0, 1, 2)
    )
