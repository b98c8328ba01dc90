"""rspamd with its own Redis: Debian's rules, Bayes and Hyperscan, with every check that needs a network off."""

import contextlib
import functools
import re
import shutil
import subprocess
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from benchmarks.driving import read_as_crlf
from benchmarks.side_by_side import clients, processes
from benchmarks.side_by_side.workload import (
    HOST_ROOT,
    PEER_USER,
    LabelledPaths,
    RunningFilter,
    Workload,
    create_temporary_directory,
)
from testkit.ports import find_free_port
from testkit.waiting import is_listening, wait_until

_DISABLED_MODULES = """antivirus arc asn aws_s3 bimi clickhouse dcc dkim dkim_signing dmarc elastic emails
external_services fuzzy_check greylist history_redis metadata_exporter metric_exporter multimap mx_check neural
p0f ratelimit rbl replies reputation rspamd_update spf surbl url_redirector whitelist""".split()  # noqa: SIM905
_OVERRIDES = {
    **{f"{module}.conf": "enabled = false;" for module in _DISABLED_MODULES},
    "phishing.conf": "openphish_enabled = false; phishtank_enabled = false;",
    "hfilter.conf": "helo_enabled = false; hostname_enabled = false; from_enabled = false; rcpt_enabled = false;",
    "options.inc": 'filters = "chartable,regexp"; ignore_received = true; dns { nameserver = ["127.0.0.1"]; }',
    # One line a message, as filterd writes. The debug module logs only while rules load.
    "logging.inc": 'level = "notice"; log_re_cache = false; debug_modules = ["hyperscan"];',
    "classifier-bayes.conf": "autolearn = false;",
    # Like filterd here it only tags, so that behind Postfix both deliver everything.
    "actions.conf": "reject = null; greylist = null;",
}
_WORKERS = {"http": "normal", "milter": "proxy", "learn": "controller"}
_STOCK_PORTS = {"http": 11333, "milter": 11332, "learn": 11334}


_IN_CHROOT = 'for d in /proc /dev "$1"; do mount --rbind "$d" "$0$d"; done; shift; exec chroot "$@"'


def _build_command(root: Path, *arguments: object) -> list[object]:
    """rspamd as PEER_USER. In another `root` it shares only /proc, /dev and the temporary directory with the host."""
    chroot = [f"--userspec={PEER_USER}", root, "rspamd", *arguments]
    if root == HOST_ROOT:
        return ["chroot", *chroot]
    return ["unshare", "--mount", "sh", "-c", _IN_CHROOT, root, tempfile.gettempdir(), *chroot]


@functools.cache
def get_name(root: Path) -> str:
    output = subprocess.check_output(list(map(str, _build_command(root, "--version"))), text=True)
    return "rspamd " + re.search(r"\d+\.\d+", output)[0]


def _write_configuration(directory: Path, ports: dict[str, int], protocol: str, root: Path) -> None:
    etc = directory / "etc"
    shutil.copytree(root / "etc/rspamd", etc, ignore=shutil.ignore_patterns("local.d", "override.d"))
    for module in (etc / "modules.d").glob("*.conf"):
        module.write_text(re.sub(r'(?m)^\s*"(glob;)?https://.*\n', "", module.read_text()).replace("fallback+", ""))
    main = (etc / "rspamd.conf").read_text()
    for name, port in ports.items():
        main = re.sub(f'bind_socket = ".*{_STOCK_PORTS[name]}.*"', f'bind_socket = "127.0.0.1:{port}"', main)
    (etc / "rspamd.conf").write_text(main)
    # One scanning worker, and the controller, which has the metrics and the web page.
    overrides = _OVERRIDES | {
        f"worker-{worker}.inc": "count = 1;" if name in (protocol, "learn") else "enabled = false;"
        for name, worker in _WORKERS.items()
    }
    overrides["worker-proxy.inc"] += ' upstream "local" { default = yes; self_scan = yes; }'
    overrides["redis.conf"] = f'servers = "{directory}/redis.sock";'
    (etc / "override.d").mkdir()
    for name, text in overrides.items():
        (etc / "override.d" / name).write_text(f"{text}\n")
    (etc / "local.d").mkdir()
    (etc / "local.d/groups.conf").write_text('symbols { "DATE_IN_PAST" { weight = 0; } }\n')


@contextlib.contextmanager
def _run_processes(directory: Path, protocol: str, root: Path) -> Iterator[RunningFilter]:
    """`directory` keeps Redis's dump and the compiled expressions. Redis is up before the clock starts."""
    with create_temporary_directory(owner=PEER_USER) as run_directory:
        ports = {name: find_free_port() for name in _WORKERS}
        _write_configuration(run_directory, ports, protocol, root)
        redis = [
            "redis-server",
            "--port",
            0,
            "--unixsocket",
            run_directory / "redis.sock",
            "--dir",
            directory,
            "--save",
            "",
        ]
        path_variables = {
            "CONFDIR": run_directory / "etc",
            "LOCAL_CONFDIR": run_directory / "etc",
            "DBDIR": directory,
            "RUNDIR": run_directory,
            "LOGDIR": directory,
        }
        rspamd = _build_command(
            root,
            "-f",
            "-c",
            run_directory / "etc/rspamd.conf",
            *(f"--var={k}={v}" for k, v in path_variables.items()),
        )
        output = run_directory / "output"
        with processes.run_in_background(*redis, log=output, user=PEER_USER) as redis_pid:
            wait_until(lambda: "ready to accept connections" in output.read_text().lower(), 120, output.read_text)
            (directory / "rspamd.log").unlink(missing_ok=True)
            start_time = time.perf_counter()
            with processes.run_in_background(*rspamd, log=output) as rspamd_pid:
                wait_until(
                    lambda: is_listening(ports[protocol]), 120, lambda: output.read_text() + _read_log(directory)
                )
                yield RunningFilter(protocol, ports[protocol], (rspamd_pid, redis_pid), start_time)
                if protocol == "learn":
                    processes.run_command("redis-cli", "-s", run_directory / "redis.sock", "save")


def _read_log(directory: Path) -> str:
    path = directory / "rspamd.log"
    return path.read_text(errors="replace") if path.exists() else ""


def _uses_hyperscan(running: RunningFilter, directory: Path) -> bool:
    """Version 3 maps the compiled rules in the main process. Version 4 decompresses a file for each rule class."""
    if ".hs.unser" in Path(f"/proc/{running.pids[0]}/maps").read_text():
        return True
    loaded = set(re.findall(r"file decompressed .* from (\S+)", _read_log(directory)))
    return len(loaded) > 0.9 * len(list(directory.glob("*.hs.zst"))) > 20


def _get_compiled_rules(workload: Workload, root: Path) -> Path:
    def compile_rules(cache: Path) -> None:
        with create_temporary_directory(owner=PEER_USER) as directory:
            with _run_processes(directory, "http", root) as running:
                wait_until(lambda: _uses_hyperscan(running, directory), 600, lambda: _read_log(directory)[-3000:])
                running.send_messages(workload.warm_up_messages)
            shutil.copytree(directory, cache, dirs_exist_ok=True, ignore=shutil.ignore_patterns("*.sock"))

    return workload.get_cached_directory(f"{get_name(root)} rules", _OVERRIDES, compile_rules)


def measure_learning(
    workload: Workload, mail: LabelledPaths, output_directory: Path | None = None, root: Path = HOST_ROOT
) -> float:
    """The seconds that bulk learning takes, once rspamd is up and the mail is in memory."""
    loaded = [(read_as_crlf(path), is_spam) for path, is_spam in mail]
    with create_temporary_directory(_get_compiled_rules(workload, root), PEER_USER) as directory:
        with _run_processes(directory, "learn", root) as controller:
            clients.train_rspamd(controller.port, [(b"Subject: Too short to learn\r\n\r\n", False)])  # waits for it
            start_time = time.perf_counter()
            learnt = clients.train_rspamd(controller.port, loaded)
            seconds = time.perf_counter() - start_time
        assert learnt > 0.7 * len(mail), f"rspamd learnt only {learnt}\n{_read_log(directory)[-3000:]}"
        if output_directory:
            shutil.copytree(directory, output_directory, dirs_exist_ok=True, ignore=shutil.ignore_patterns("*.sock"))
    return seconds


@contextlib.contextmanager
def run_daemon(
    workload: Workload, protocol: str, warmed_up: bool = True, root: Path = HOST_ROOT
) -> Iterator[RunningFilter]:
    """`protocol` is "milter", or "http" for the scan alone."""
    trained = workload.get_cached_directory(
        f"{get_name(root)} trained",
        _OVERRIDES,
        lambda cache: measure_learning(workload, workload.training, cache, root),
    )
    with create_temporary_directory(trained, PEER_USER) as directory:
        with _run_processes(directory, protocol, root) as running:
            if warmed_up:
                running.send_messages(workload.warm_up_messages)
                wait_until(lambda: _uses_hyperscan(running, directory), what=lambda: "rspamd lacks Hyperscan")
            yield running
        log = _read_log(directory)
        assert set(re.findall(r"dns req: (\d+)", log)) == {"0"}, "rspamd scanned nothing, or asked the DNS"
        assert not warmed_up or ("BAYES_HAM" in log and "BAYES_SPAM" in log), "rspamd's Bayes was silent"
