import mmap
import os
import re
import shutil
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
import yaml

from filterd.config.limits import Limits
from testkit.attachment_files import build_archive, build_message_with_files
from testkit.daemon import Daemon, build_spamd_request, exchange_bytes
from testkit.dovecot_store import DovecotStore
from testkit.ports import find_free_port
from testkit.programs import FILTERD, require_program, run_filterd
from testkit.samples import GTUBE, build_ham, build_message, build_spam, write_sample_directories
from testkit.sink import Sink
from tests.deploy import seccomp
from tests.deploy.units import UNITS, copy_units, get_commands, get_values

SERVICE = "filterd.service"
DOVEADM_DROP_IN = "retrain/doveadm.conf"
SERVICES = sorted(path.name for path in UNITS.glob("*.service"))
MAIL_USER, SERVICE_USER = 64001, 64002


def run_systemd_analyze(*arguments):
    return subprocess.run([require_program("systemd-analyze"), *arguments], capture_output=True, text=True)


def verify_units(directory):
    # Without the option, a misspelt key is only mentioned.
    return run_systemd_analyze(
        "verify", "--recursive-errors=no", *directory.glob("*.service"), *directory.glob("*.timer")
    )


def test_the_units_verify_without_a_warning(tmp_path):
    directory = copy_units(tmp_path / "units")
    result = verify_units(directory)
    assert (result.returncode, result.stdout + result.stderr) == (0, "")
    with (directory / "filterd-.service.d/common.conf").open("a") as shared:
        shared.write("ProtectSytsem=yes\n")
    assert "ProtectSytsem" in verify_units(directory).stderr


@pytest.mark.parametrize("unit", SERVICES)
def test_each_service_is_rated_2_or_better(tmp_path, unit):
    result = run_systemd_analyze("security", "--offline=true", "--threshold=20", copy_units(tmp_path / "units") / unit)
    assert result.returncode == 0, result.stdout + result.stderr


def test_systemd_timeouts_exceed_the_daemons_own():
    assert int(get_values(SERVICE, "TimeoutStopSec")[0]) > Limits().drain_seconds + 3
    assert int(get_values(SERVICE, "WatchdogSec")[0]) > Limits().hang_seconds


def test_sudo_and_the_service_share_one_state_directory():
    settings = yaml.safe_load(run_filterd("config", "show", "--config", UNITS / "filterd.yaml").stdout)
    assert settings["state"] == f"/var/lib/{get_values(SERVICE, 'StateDirectory')[0]}"


def test_the_services_user_is_created(tmp_path):
    (tmp_path / "etc").mkdir()
    subprocess.run(
        [require_program("systemd-sysusers", root=True), f"--root={tmp_path}", UNITS / "sysusers.conf"], check=True
    )
    assert (tmp_path / "etc/passwd").read_text().startswith(f"{get_values(SERVICE, 'User')[0]}:")


def test_the_services_own_commands_start_reload_and_stop_it(tmp_path):
    config, name = tmp_path / "filterd.yaml", f"@filterd-test-{find_free_port()}"
    config.write_text(f"smtp: {find_free_port()}\nstate: {tmp_path}/state\n")
    env = os.environ | {"FILTERD_CONFIG": str(config), "NOTIFY_SOCKET": name, "WATCHDOG_USEC": "2000000"}

    def run_reload_commands():
        lines = [
            [word.replace("$MAINPID", str(main.pid)) for word in line] for line in get_commands(SERVICE, "ExecReload")
        ]
        return all(subprocess.run(line, env=env, capture_output=True).returncode == 0 for line in lines)

    def receive_state_change():
        return next(text for text in iter(lambda: systemd.recv(200), None) if text != b"WATCHDOG=1").split()[0]

    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        systemd.bind(name.replace("@", "\0"))
        systemd.settimeout(60)
        with subprocess.Popen(get_commands(SERVICE)[0], env=env) as main:
            try:
                assert [systemd.recv(200), systemd.recv(200)] == [b"READY=1", b"WATCHDOG=1"]
                assert run_reload_commands()
                assert [receive_state_change(), receive_state_change()] == [b"RELOADING=1", b"READY=1"]
                config.write_text("smpt: 1\n")
                assert not run_reload_commands()
            finally:
                main.terminate()
            assert receive_state_change() == b"STOPPING=1"
        assert main.returncode == 0


def test_the_daemon_works_under_the_units_seccomp_filters(tmp_path):
    require_program("systemd-analyze")
    allowed = seccomp.get_allowed_system_calls((UNITS / SERVICE).read_text())
    trace = tmp_path / "trace"
    # With -D the daemon keeps the process id that the rig signals.
    strace = (require_program("strace"), "-D", "-f", "-qq", "-s0", "-o", trace)
    command = (*strace, sys.executable, seccomp.__file__, UNITS / SERVICE, FILTERD)
    with Sink() as sink, Daemon(tmp_path, ("smtp", "spamd", "http"), sink.port, command=command) as daemon:
        assert daemon.send(build_ham())[0] == daemon.send(build_message(GTUBE + "\nmore" * 500_000))[0] == 250
        assert b"Spam: False" in exchange_bytes(daemon.ports["spamd"], build_spamd_request("CHECK", build_ham()))
        assert daemon.scrape_metrics()["filterd_store_up"] == 1
        daemon.get("/")
        daemon.reload()
        memory_maps = [Path(f"/proc/{pid}/maps").read_text() for pid in (daemon.process.pid, *daemon.get_worker_pids())]
    text = trace.read_text().rpartition("seccomp(SECCOMP_SET_MODE_FILTER")[2]
    system_calls = set(re.findall(r"(?m)^\d+ +(\w+)\(", text))
    assert {"listen", "pwrite64"} <= system_calls <= allowed, system_calls - allowed
    # `import ctypes`, which NumPy does, makes libffi request one writable and executable page. When that is denied,
    # libffi maps a temporary file twice instead. No other request may fail.
    requests = re.findall(r"(?m)^\d+ +(\w+\(\w+, \d+), PROT_READ\|PROT_WRITE\|PROT_EXEC", text)
    assert set(requests) <= {f"mmap(NULL, {mmap.PAGESIZE}"}
    assert not any(" rwx" in memory_map for memory_map in memory_maps)
    assert set(re.findall(r"socket(?:pair)?\((AF_\w+)", text)) <= set(
        get_values(SERVICE, "RestrictAddressFamilies")[0].split()
    )


def test_the_retraining_job_reads_another_users_private_directories():
    as_user = [
        require_program("setpriv", root=True),
        f"--reuid={SERVICE_USER}",
        f"--regid={SERVICE_USER}",
        "--clear-groups",
    ]
    granted = get_values("filterd-retrain.service", "AmbientCapabilities")[0].lower().replace("cap_", "+")
    with tempfile.TemporaryDirectory() as name:
        directory = Path(name)
        directory.chmod(0o755)
        home, state, config = directory / "home", directory / "state", directory / "filterd.yaml"
        config.write_text(f"state: {state}\n")
        state.mkdir(0o700)
        shutil.chown(state, SERVICE_USER, SERVICE_USER)
        ham, spam = write_sample_directories(home)
        run_filterd("train", "--config", config, "--ham", ham, "--spam", spam)
        write_sample_directories(home, 5, 6, first=60)
        (spam / "attachment.eml").write_bytes(build_message_with_files({"a.7z": build_archive("7zip", {"a.js": b""})}))
        for path in (home, *home.rglob("*")):
            os.chown(path, MAIL_USER, MAIL_USER)
            path.chmod(0o700)
        assert subprocess.run([*as_user, "ls", ham], capture_output=True).returncode != 0

        job = [
            *as_user,
            f"--inh-caps={granted}",
            f"--ambient-caps={granted}",
            *(sys.executable, seccomp.__file__, UNITS / "filterd-.service.d/common.conf"),
            *get_commands("filterd-retrain.service")[0],
        ]
        result = subprocess.run(job, env={"FILTERD_CONFIG": str(config)}, cwd="/", capture_output=True, text=True)
        assert result.returncode == 0, result.stderr
        assert "67 spam and 65 ham" in result.stdout
        assert "not read" not in result.stderr
        assert {path.stat().st_uid for path in state.rglob("*")} == {SERVICE_USER}


def test_the_doveadm_drop_in_lets_the_retraining_job_read_an_mdbox_store(tmp_path):
    unit = tmp_path / "unit"
    unit.write_text("".join((UNITS / name).read_text() for name in ("filterd-.service.d/common.conf", DOVEADM_DROP_IN)))
    capabilities = get_values(DOVEADM_DROP_IN, "CapabilityBoundingSet")[0].lower().replace("cap_", "+").split()
    sandbox = ["setpriv", "--no-new-privs", f"--bounding-set=-all,{','.join(capabilities)}"]
    sandbox += [sys.executable, seccomp.__file__, unit]
    with DovecotStore() as dovecot:
        for mailbox, raw in (("INBOX", build_ham()), ("Junk", build_spam())):
            command = ["doveadm", "-c", dovecot.config, "save", "-u", "eve@example.org", "-m", mailbox]
            subprocess.run(command, input=raw, check=True)
        job = [*sandbox, FILTERD, "train", "--dry-run", "--mail-root", "doveadm:", "--state", tmp_path]
        result = subprocess.run(job, env=os.environ | {"CONFIG_FILE": dovecot.config}, capture_output=True, text=True)
    assert (result.returncode, result.stderr) == (0, "")
    assert re.search(r"(?m)^spam +1 ", result.stdout), result.stdout


@pytest.mark.parametrize(("job", "expected"), [("digest", "Nothing new"), ("expire", "Held mail is kept")])
def test_the_other_jobs_succeed_on_a_new_site(tmp_path, job, expected):
    (tmp_path / "filterd.yaml").write_text(
        f"state: {tmp_path}/state\nrelay: {find_free_port()}\nweb: {{url: 'https://example.org'}}"
    )
    env = {"FILTERD_CONFIG": str(tmp_path / "filterd.yaml")}
    assert expected in subprocess.check_output(get_commands(f"filterd-{job}.service")[0], env=env, text=True)
