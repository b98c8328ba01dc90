import shutil

import pytest

from testkit.daemon import Daemon
from testkit.postfix import HOSTNAME, Postfix


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    with Postfix() as postfix:
        options = postfix.get_daemon_options()
        options["listeners"] |= {"milter": None, "spamd": None}
        with Daemon(tmp_path_factory.mktemp("doctor"), authserv_id=HOSTNAME, **options) as daemon:
            yield postfix, daemon


def run_doctor(daemon, config_directory, *flags):
    result = daemon.run("doctor", "--postfix", config_directory, "--to", "postmaster@example.org", *flags, check=False)
    return result.returncode, result.stdout + result.stderr


def test_the_shipped_configuration_passes_and_the_test_message_arrives(site):
    postfix, daemon = site
    status, output = run_doctor(daemon, postfix.config)
    assert (status, "PROBLEM" in output) == (0, False), output
    assert all(f"ok       {name} on " in output for name in daemon.ports)
    assert "the starter model is in use" in output
    assert postfix.take_deliveries()[0].result


def test_each_fault_in_postfix_is_found_and_no_message_is_sent_into_a_loop(site, tmp_path):
    postfix, daemon = site
    config_directory = shutil.copytree(postfix.config, tmp_path / "etc")
    master = (config_directory / "master.cf").read_text().splitlines()
    removed_options = ("soft_bounce", "content_filter", "message_size_limit", "no_address_mappings", "rewrite_clients")
    (config_directory / "master.cf").write_text(
        "".join(f"{line}\n" for line in master if not any(map(line.count, removed_options)))
    )
    with (config_directory / "main.cf").open("a") as main:
        main.write(f"content_filter = filterd:[127.0.0.1]:{postfix.filter_port}\nheader_checks =\n")
        main.write("message_size_limit = 100000000\n")
    status, output = run_doctor(daemon, config_directory)
    assert status == 1
    for finding in (
        "which loops",
        "postconf -P 'filterd/unix/soft_bounce=yes'",
        "pickup/unix scans your users' outgoing mail",
        "expand twice",
        "rewrites headers",
        "push over the size limit",
        "accepts larger messages",
        "can forge Authentication-Results",
    ):
        assert finding in output
    assert "was relayed" not in output


def test_a_daemon_and_a_next_hop_that_are_down_are_found(site, tmp_path):
    daemon = Daemon(tmp_path)
    (daemon.state / "models").mkdir(parents=True)
    (daemon.state / "models/active").write_text("missing")
    status, output = run_doctor(daemon, site[0].config)
    assert status == 1
    for finding in ("model does not load", "cannot connect to the next hop", "sends no mail", "start `filterd serve`"):
        assert finding in output


def test_a_next_hop_that_is_filterd_is_a_loop(site, tmp_path):
    postfix, daemon = site
    assert "is filterd itself" in run_doctor(Daemon(tmp_path, relay=daemon.ports["smtp"]), postfix.config)[1]
