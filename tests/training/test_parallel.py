import os
import signal
import subprocess
import sys
import threading

import pytest

from filterd.common.errors import FilterdError
from filterd.training import parallel
from testkit.programs import run_filterd
from testkit.samples import write_sample_directories


@pytest.fixture(autouse=True)
def use_two_cores(monkeypatch):
    monkeypatch.setattr(parallel, "cpu_count", lambda: 2)


def run_job(number, fault=None):
    if fault == "raise":
        raise FilterdError("no words")
    if fault == "die":
        os.kill(os.getpid(), signal.SIGKILL)
    return bytes([number]) * 100_000


def test_results_keep_their_order():
    assert [result[0] for result in parallel.map_parallel(run_job, zip(range(50)))] == list(range(50))


@pytest.mark.parametrize(("fault", "message"), [("raise", "no words"), ("die", "was killed")])
def test_a_failed_job_is_an_error_and_no_endless_wait(fault, message):
    for failing in range(5):
        with pytest.raises(FilterdError, match=message):
            list(
                parallel.map_parallel(run_job, ((number, fault if number == failing else None) for number in range(30)))
            )


def test_workers_end_when_their_parent_is_killed():
    script = """if True:
        import os, time
        from filterd.training import parallel
        parallel.cpu_count = lambda: 2
        for _ in parallel.map_parallel(time.sleep, [(0,), (600,)]):
            os.kill(os.getpid(), 9)
    """
    # The workers share its output, which ends only when they have gone too.
    assert (
        subprocess.run([sys.executable, "-c", script], capture_output=True, timeout=120).returncode == -signal.SIGKILL
    )


def test_a_process_with_threads_starts_workers_without_a_warning(recwarn):
    timer = threading.Timer(600, print)
    timer.start()
    try:
        assert os.getpid() not in parallel.map_parallel(os.getpid, [(), ()])
    finally:
        timer.cancel()
    assert not recwarn.list


@pytest.mark.parametrize("options", [(), ("--algorithm", "svm")])
def test_the_train_command_uses_the_pool_without_a_warning(tmp_path, monkeypatch, options):
    monkeypatch.delenv("LOKY_MAX_CPU_COUNT")
    monkeypatch.setenv("PYTHONWARNINGS", "always")
    ham, spam = write_sample_directories(tmp_path, ham_count=300, spam_count=300)
    result = run_filterd("train", "--state", tmp_path / "state", "--ham", ham, "--spam", spam, *options)
    assert "300 spam and 300 ham" in result.stdout
    assert "Warning" not in result.stderr
