"""Common Postfix settings that interact with the shipped files."""

import shutil

import pytest

from filterd.config.settings import Settings
from filterd.config.socket_address import Network, SocketAddress
from filterd.doctor.postfix import check_postfix
from testkit.daemon import Daemon
from testkit.postfix import Postfix
from testkit.samples import GTUBE, build_ham, build_message


@pytest.fixture(scope="module")
def proxy_postfix():
    with Postfix(main="smtp_bind_address = 127.0.0.9") as postfix:
        yield postfix


@pytest.fixture(scope="module")
def milter_postfix():
    with Postfix("milter", main="non_smtpd_milters = $smtpd_milters") as postfix:
        yield postfix


def run_checks(postfix, tmp_path, *edits):
    """Return the findings for a copy of the configuration. Each edit is a list of arguments for postconf."""
    directory = shutil.copytree(postfix.config, tmp_path / "etc")
    for edit in edits:
        postfix.run_command("postconf", "-c", directory, *edit)
    settings = Settings(
        **{"smtp": None, postfix.via: SocketAddress(f"127.0.0.1:{postfix.filter_port}")},
        relay=SocketAddress(f"127.0.0.1:{postfix.relay_port}"),
        clients=(Network("127.0.0.1"),),
    )
    return repr(list(check_postfix(settings, directory)))


def test_the_transport_connects_from_loopback_despite_smtp_bind_address(proxy_postfix, tmp_path):
    with Daemon(tmp_path, clients=["127.0.0.1"], **proxy_postfix.get_daemon_options()):
        proxy_postfix.send(build_ham())
        assert proxy_postfix.take_deliveries()[0].result
    assert "connects from" not in run_checks(proxy_postfix, tmp_path)


@pytest.mark.parametrize(
    ("bind_address", "interfaces", "is_refused"),
    [("192.0.2.1", "all", True), ("", "192.0.2.1", True), ("", "192.0.2.1, 127.0.0.1", False), ("", "all", False)],
)
def test_doctor_finds_a_source_address_that_filterd_refuses(
    proxy_postfix, tmp_path, bind_address, interfaces, is_refused
):
    edits = (
        [f"smtp_bind_address={bind_address}", f"inet_interfaces={interfaces}"],
        ["-PX", "filterd/unix/smtp_bind_address"],
    )
    assert ("connects from 192.0.2.1" in run_checks(proxy_postfix, tmp_path, *edits)) == is_refused


def test_mail_from_the_sendmail_command_is_not_scanned_but_smtp_from_localhost_is(milter_postfix, tmp_path):
    with Daemon(tmp_path, policy={"tag_only": True}, **milter_postfix.get_daemon_options()) as daemon:
        milter_postfix.run_command("sendmail", "-f", "cron@example.org", "ann@example.org", input=build_message(GTUBE))
        assert not milter_postfix.take_deliveries()[0].result
        assert "reason=local" in daemon.read_log()
        milter_postfix.send(build_message(GTUBE), xclient="NAME=localhost ADDR=127.0.0.1")
        assert "X-Spam-Flag" in milter_postfix.take_deliveries()[0].result
    assert "non_smtpd_milters includes filterd" in run_checks(milter_postfix, tmp_path)


@pytest.mark.parametrize(("action", "expected"), [("reject", "mail is rejected"), ("accept", "accepted unscanned")])
def test_doctor_names_the_effect_of_milter_default_action(milter_postfix, tmp_path, action, expected):
    assert expected in run_checks(milter_postfix, tmp_path, [f"milter_default_action={action}"])
