"""Faults to inject into a running daemon. Each method returns when its fault has ended."""

import contextlib
import os
import signal
import sqlite3
import subprocess
import time

from filterd.store.records import SearchFilter
from testkit.faulty_proxy import STEPS
from testkit.programs import FILTERD
from testkit.samples import write_sample_directories
from testkit.waiting import wait_until


class Faults:
    """`seconds` is the mean duration of a fault."""

    def __init__(self, daemon, proxy, store, rng, seconds):
        self.daemon, self.proxy, self.store, self.rng, self.seconds = daemon, proxy, store, rng, seconds
        self.killed_releases = set()  # the messages whose release was killed
        self._models = daemon.state / "models"
        self._trained = (self._models / "active").read_text().split()[-1]
        self._mail_directories = write_sample_directories(daemon.directory, 100, 100)
        self._hop_faults = [(step, stall) for step in STEPS for stall in (False, True)]
        rng.shuffle(self._hop_faults)

    def shuffle_fault_types(self):
        fault_types = [self.kill_worker, self.hang_worker, self.kill_daemon, self.fill_disk, self.lock_store]
        fault_types += [self.swap_models, self.reload, self.kill_train, self.kill_release, *[self.break_next_hop] * 3]
        return self.rng.sample(fault_types, len(fault_types))

    def _sleep_for_duration(self):
        time.sleep(self.rng.uniform(0.5, 1.5) * self.seconds)

    def _signal_worker(self, number):
        worker = self.rng.choice(wait_until(self.daemon.get_worker_pids))
        with contextlib.suppress(ProcessLookupError):
            os.kill(worker, number)
        wait_until(lambda: worker not in self.daemon.get_worker_pids(), 180, self.daemon.read_log)

    def kill_worker(self):
        self._signal_worker(signal.SIGKILL)

    def hang_worker(self):
        wait_until(lambda: self.daemon.scrape_metrics()["filterd_workers"] == 2)
        self._signal_worker(signal.SIGSTOP)

    def kill_daemon(self):
        self.daemon.kill()
        self._sleep_for_duration()
        self.daemon.start()

    def break_next_hop(self):
        self._hop_faults.append(self._hop_faults.pop(0))
        with self.proxy.fail_at(*self._hop_faults[-1]):
            self.proxy.is_triggered.wait(self.seconds)
            self._sleep_for_duration()

    def fill_disk(self):
        filler = self.daemon.state / "filler"
        with filler.open("wb", buffering=0) as file, contextlib.suppress(OSError):
            while True:
                file.write(bytes(1 << 20))
        self._sleep_for_duration()
        filler.unlink()

    def lock_store(self):
        with contextlib.closing(sqlite3.connect(self.daemon.state / "store.sqlite", timeout=60)) as connection:
            connection.execute("BEGIN EXCLUSIVE")
            # Sometimes for longer than the daemon's lock timeout.
            time.sleep(self.seconds * self.rng.choice([1, 1, 12]))

    def swap_models(self):
        model_bytes = (self._models / f"{self._trained}.model").read_bytes()
        (self._models / "corrupt.model").write_bytes(model_bytes[: self.rng.randrange(len(model_bytes))])
        for name in ("corrupt", "starter", self._trained):
            (self._models / "next").write_text(f"{self._trained}\n{name}\n")
            (self._models / "next").replace(self._models / "active")
            time.sleep(0.6 * (name != self._trained))

    def reload(self):
        refusals = self.daemon.read_log().count("refused the new configuration")
        self.daemon.config.write_text("policy: [")
        self.daemon.process.send_signal(signal.SIGHUP)
        wait_until(lambda: self.daemon.read_log().count("refused the new configuration") > refusals)
        self.daemon.reload(history={"days": self.rng.randrange(1, 30)})

    @contextlib.contextmanager
    def _run_and_kill(self, *arguments):
        command = [FILTERD, *arguments, "--config", self.daemon.config]
        redirections = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        with subprocess.Popen(command, start_new_session=True, **redirections) as process:
            try:
                yield process
            finally:
                with contextlib.suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)

    def kill_train(self):
        with self._run_and_kill("train", "--ham", self._mail_directories[0], "--spam", self._mail_directories[1]):
            time.sleep(self.rng.uniform(0.5, 4) * self.seconds)
        # Had it finished, its model would be too small to hold mail.
        (self._models / "next").write_text(self._trained)
        (self._models / "next").replace(self._models / "active")

    def kill_release(self):
        quarantine = self.store.quarantine
        ids = [held.verdict.id for held in wait_until(lambda: quarantine.find_page(SearchFilter(), 20).items)]
        self.killed_releases |= {quarantine.get_raw_message(held_id) for held_id in ids}
        with self._run_and_kill("quarantine", "release", *ids) as release:
            while release.poll() is None and all(map(quarantine.get_message, ids)):
                time.sleep(0.002)
            time.sleep(self.rng.uniform(0, 0.02))
