"""IMAP, doveadm and the files themselves, against a real Dovecot."""

import ssl

import pytest
from imapclient import DELETED, SEEN, IMAPClient

from filterd import cli
from filterd.common.errors import FilterdError
from filterd.mail.message import parse_message
from filterd.sources.files import open_mailboxes, read_messages
from filterd.sources.mailboxes import Role
from testkit.dovecot_store import PASSWORD, USERS, DovecotStore
from testkit.samples import build_ham, build_spam

# 8-bit bytes, a forged doveadm record header, and more than one LZ4 block.
AWKWARD_BODY = b"caf\xe9\r\n\f\nuid: 2\nguid: 0\ntext:\n" + b"long line\r\n" * 10_000


def build_mailboxes(user):
    first = 100 * list(USERS).index(user)
    return {
        "INBOX": [build_ham(first) + AWKWARD_BODY, *(build_ham(first + number) for number in range(1, 12))],
        "Junk": [build_spam(first + number) for number in range(6)],
        "Dreck ö": [build_spam(first + number) for number in range(6, 12)],
        "Trash": [build_spam(first + 50)],
        "Sent": [build_ham(first + 50)],
    }


def get_identities(raws):
    return sorted(parse_message(raw).identity for raw in raws)


def read_identities(location):
    return get_identities(raw for _, raw in read_messages([location], pytest.fail))


@pytest.fixture(scope="module")
def server():
    with DovecotStore() as server:
        context = ssl.create_default_context(cafile=server.certificate)
        for user in USERS:
            with IMAPClient("127.0.0.1", server.tls_port, ssl_context=context) as client:
                client.plain_login(user, PASSWORD)
                for name, raws in build_mailboxes(user).items():
                    for index, raw in enumerate(raws):
                        client.append(name, raw, [SEEN] if index % 2 else [])
                if "bob" not in user:  # sdbox keeps the flag in its index
                    client.append("INBOX", build_spam(999), [DELETED])
        yield server


@pytest.fixture(autouse=True)
def configure_environment(server, monkeypatch):
    monkeypatch.setenv("CONFIG_FILE", str(server.config))
    monkeypatch.setenv("SSL_CERT_FILE", str(server.certificate))
    monkeypatch.setenv("FILTERD_IMAP_PASSWORD", PASSWORD)


def get_url(server, user="eve@example.org"):
    return f"imaps://{user}@127.0.0.1:{server.tls_port}"


def run_train(capsys, state, *arguments, status=0):
    assert cli.main(["train", "--state", str(state), *map(str, arguments)]) == status
    return "".join(capsys.readouterr())


@pytest.mark.parametrize("user", USERS)
@pytest.mark.parametrize("protocol", ["imaps", "doveadm"])
def test_every_store_format_is_read_exactly(server, user, protocol):
    account = get_url(server, user) if protocol == "imaps" else f"doveadm:{user}"
    for name in ("INBOX", "Dreck ö"):
        assert read_identities(f"{account}/{name}") == get_identities(build_mailboxes(user)[name])


@pytest.mark.parametrize(
    ("user", "path"), [("ann@example.org", "Maildir"), ("bob@example.org", "sdbox/mailboxes/INBOX")]
)
def test_compressed_files_are_read_directly(server, user, path):
    raws = (raw for _, raw in read_messages([server.home / user / path], lambda _: None))
    assert get_identities(raws) == get_identities(build_mailboxes(user)["INBOX"])


def test_mdbox_and_encrypted_files_are_refused_by_name(server, tmp_path, capsys):
    output = run_train(capsys, tmp_path, "--mail-root", server.home, "--dry-run")
    assert "is an mdbox store: read it through Dovecot" in output
    assert output.count("is encrypted by Dovecot's mail_crypt") == 4
    with pytest.raises(FilterdError, match="is an mdbox file"):
        read_identities(server.home / "eve@example.org/mdbox/storage/m.1")


@pytest.mark.parametrize("protocol", ["imaps", "doveadm"])
def test_special_use_attributes_and_names_give_the_roles(server, protocol):
    with open_mailboxes(get_url(server) if protocol == "imaps" else "doveadm:eve@example.org", pytest.fail) as found:
        roles = {mailbox.name: mailbox.role for mailbox in found}
    expected = {"INBOX": Role.HAM, "Junk": Role.SPAM, "Dreck ö": Role.SPAM, "Trash": Role.SKIPPED, "Sent": Role.SENT}
    assert roles == expected


def test_imap_and_doveadm_give_the_same_model_and_change_no_flags(server, tmp_path, capsys, monkeypatch):
    query = ("fetch", "-u", "eve@example.org", "uid flags", "all")
    flags = server.run_doveadm(*query)
    monkeypatch.delenv("FILTERD_IMAP_PASSWORD")
    (tmp_path / "password").write_text(f"{PASSWORD}\r\n", "utf-8-sig")
    url, password = get_url(server), ("--password-file", tmp_path / "password")
    outputs = [
        run_train(capsys, tmp_path / "1", "--mail-root", url, *password),
        run_train(capsys, tmp_path / "1"),
        run_train(capsys, tmp_path / "2", "--spam", url, "--ham", url, *password),
        run_train(capsys, tmp_path / "3", "--mail-root", "doveadm:eve@*"),
    ]
    assert all("Read 12 spam and 12 ham" in output for output in outputs)
    assert len({output.splitlines()[-1] for output in outputs}) == 1
    assert server.run_doveadm(*query) == flags
    assert not any(PASSWORD.encode() in path.read_bytes() for path in (tmp_path / "1").rglob("*.*"))


def test_doveadm_finds_every_user(tmp_path, capsys):
    output = run_train(capsys, tmp_path / "state", "--mail-root", "doveadm:", "--dry-run")
    assert "Found the mail of 4 users" in output
    assert "Would read 48 spam and 48 ham" in output
    assert not (tmp_path / "state").exists()


def test_plain_imap_urls_use_starttls(server, monkeypatch):
    url = f"imap://eve%40example.org@127.0.0.1:{server.port}/junk"
    assert len(read_identities(url)) == 6
    monkeypatch.delenv("SSL_CERT_FILE")
    with pytest.raises(FilterdError, match="untrusted certificate"):
        read_identities(url)


@pytest.mark.parametrize(
    ("location", "password", "expected_error"),
    [
        ("{url}", "wrong", "refused the user name or password"),
        ("{url}", "", "needs a password"),
        ("{url}/Nowhere", PASSWORD, "no mailbox 'Nowhere'; it has Dreck ö, INBOX"),
        ("imaps://eve:secret@127.0.0.1:1", PASSWORD, "remove the password from the URL of 127.0.0.1;"),
        ("imaps://127.0.0.1:1", PASSWORD, "needs a user and a host"),
        ("doveadm:nobody@example.org", PASSWORD, "doveadm failed with status 67"),
    ],
)
def test_errors_name_the_cause(server, monkeypatch, location, password, expected_error):
    monkeypatch.setenv("FILTERD_IMAP_PASSWORD", password)
    with pytest.raises(FilterdError, match=expected_error):
        read_identities(location.format(url=get_url(server)))
