import argparse
import re

import pytest
import yaml

from filterd.cli.arguments import load_daemon_settings
from filterd.common.errors import FilterdError
from filterd.config import render
from filterd.config.settings import Settings
from filterd.config.socket_address import SocketAddress
from testkit.programs import ROOT, run_filterd

CLEAN_CONFIG = """\
relay: 127.0.0.1:2526
authserv_id: mx.example.org
policy:
  tag_only: true
  quarantine_at: never
  allow: [ann@example.org]
  recipients:
    example.org:
      tag_at: 7
"""


@pytest.fixture
def load_settings(tmp_path):
    def load_settings(content, **flags):
        path = tmp_path / "filterd.yaml"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return load_daemon_settings(argparse.Namespace(config=path, **flags))

    return load_settings


@pytest.mark.parametrize(
    "content",
    [
        CLEAN_CONFIG.replace("\n", "\r\n"),
        CLEAN_CONFIG.replace("\n", "\r"),
        "\ufeff" + CLEAN_CONFIG,
        CLEAN_CONFIG.encode("utf-16"),
        CLEAN_CONFIG.upper().replace("MX.EXAMPLE.ORG", "mx.example.org"),
        CLEAN_CONFIG.replace("\n", "  \t\n\n"),
        CLEAN_CONFIG.replace("\n", "\n\t\n"),
        CLEAN_CONFIG.replace(": ", " :   ").replace("tag_", "tag-").rstrip(),
        CLEAN_CONFIG.replace("true", "Yes").replace("[ann@example.org]", "' Ann@Example.org '").replace("7\n", "'7'\n"),
        CLEAN_CONFIG.replace("  ", "\u00a0\u00a0"),
        "# Grüße\n".encode("latin-1") + CLEAN_CONFIG.encode(),
    ],
    ids=["CRLF", "CR", "BOM", "UTF-16", "upper", "trailing", "tab lines", "spaces", "quoted", "pasted", "Latin-1"],
)
def test_encoding_and_whitespace_do_not_change_settings(load_settings, content):
    assert load_settings(content) == load_settings(CLEAN_CONFIG)


@pytest.mark.parametrize(
    ("content", "expected_error"),
    [
        ("\nwokers: 2", ":2: unknown key `wokers`; did you mean `workers`?"),
        ("tag_at: 6", ":1: unknown key `tag_at`; it belongs under `policy`"),
        ("workers: two", ":1: workers: expected a whole number from 1 up to 256, not 'two'"),
        ("workers: [1]", ":1: workers: expected a whole number"),
        ("workers: 1\nWorkers: 2", ":2: `workers` is already set on line 1"),
        ("policy:\n  quarantine_at: nevr", ":2: policy.quarantine_at: expected"),
        ("policy:\n  tag_at: .nan", ":2: policy.tag_at: expected a number"),
        ("policy:\n  tag_at: 8\n  quarantine_at: 6", ":3: policy: quarantine_at is below tag_at"),
        (
            "policy:\n  recipients:\n    a.example: {}\n    A.Example: {}",
            ":4: policy.recipients: `a.example` is already",
        ),
        ("policy:\n  block: ['*.example.com']", "there are no wildcards"),
        ("policy:\n\ttag_at: 6", ":2: not valid YAML"),
        ("policy:\n  allow: [example.com]", ":1: an allow list needs `authserv_id`"),
        ("policy:\n  reject_at: 20", "backscatter"),
        ("smtp: 25\npolicy:\n  recipients: {a.example: {reject_at: certain}}", "backscatter"),
        ("smtp: 127.0.0.1:10026", ":1: smtp and relay are both"),
        ("smtp: localhost:10026", ":1: smtp and relay are both"),
        ("smtp: 0.0.0.0:10026", ":1: smtp and relay are both"),
        ("milter: 9000\nspamd: 9000", ":2: milter and spamd are both"),
        ("relay: mail.example.org", ":1: relay: 'mail.example.org' is not an address"),
        ("clients: [everyone]", "is not an IP address or network"),
        ("workers:2", ":1: expected `key: value` lines"),
    ],
)
def test_error_names_the_file_the_line_and_the_fix(load_settings, content, expected_error):
    with pytest.raises(FilterdError, match=r"filterd\.yaml:\d+: ") as raised:
        load_settings(content)
    assert expected_error in str(raised.value)


def test_latin1_value_is_an_error(load_settings):
    with pytest.raises(FilterdError, match="not UTF-8 text at offset 24"):
        load_settings("workers: 1\nstate: /srv/büro\n".encode("latin-1"))


def test_error_omits_an_invalid_secret(load_settings):
    with pytest.raises(FilterdError, match="12 characters") as raised:
        load_settings("web:\n  password: hunter2")
    assert "hunter2" not in str(raised.value)


def test_flags_override_the_file_and_listeners_default_to_loopback(load_settings, tmp_path):
    settings = load_settings("workers: 4\nstate: here\nrelay: 25\nhttp: ':8025'", workers="2", relay="[::1]:26")
    assert (settings.workers, str(settings.relay), settings.state) == (2, "[::1]:26", tmp_path / "here")
    assert settings.listeners == {"smtp": SocketAddress("127.0.0.1:10025"), "http": SocketAddress("127.0.0.1:8025")}
    assert settings.clients == ("127.0.0.0/8", "::1/128")


def test_the_milter_alone_may_reject(load_settings):
    assert load_settings("milter: 10027\npolicy: {reject_at: 20}").smtp is None


def test_show_prints_what_is_in_effect_without_secrets(load_settings, tmp_path):
    assert load_settings(render.render_effective_settings(load_settings(CLEAN_CONFIG))) == load_settings(CLEAN_CONFIG)
    load_settings("store: postgresql://u:hunter2@db/f?sslpassword=hunter2\nweb: {password: hunter2hunter2}")
    output = run_filterd("config", "show", "--config", tmp_path / "filterd.yaml", "--workers", "3").stdout
    assert "hunter2" not in output
    assert yaml.safe_load(output)["workers"] == 3


def test_the_example_changes_nothing_and_is_valid_with_every_key_set(load_settings):
    assert load_settings(render.render_example()) == Settings(smtp=SocketAddress("10025"))
    assert load_settings(re.sub(r"#(?=\w+:)", "", render.render_example())).policy.recipients


def test_the_example_and_the_reference_are_up_to_date():
    assert (ROOT / "deploy/filterd.yaml").read_text() == render.render_example(), "run `filterd config example`"
    assert render.render_reference() in (ROOT / "docs/configuration.md").read_text(), "run `filterd config reference`"
