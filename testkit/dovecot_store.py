"""A private Dovecot with IMAP over TLS on loopback, whose users' stores have different formats."""

import subprocess

from testkit.dovecot import MAIL_USER, DovecotProcess
from testkit.ports import find_free_port
from testkit.programs import require_program

PASSWORD = "pass wörd"
# Each user's mail location and extra settings.
USERS = {
    "ann@example.org": "userdb_mail=maildir:~/Maildir userdb_zlib_save=lz4",
    "bob@example.org": "userdb_mail=sdbox:~/sdbox userdb_zlib_save=zstd",
    "eve@example.org": "userdb_mail=mdbox:~/mdbox",
    "kim@example.org": "userdb_mail=maildir:~/Maildir userdb_mail_crypt_save_version=2",
}
_CONFIGURATION = """\
base_dir = {directory}/run
state_dir = {directory}/state
log_path = {directory}/log
protocols = imap
listen = 127.0.0.1
ssl_cert = <{directory}/cert.pem
ssl_key = <{directory}/key.pem
mail_fsync = never
mail_plugins = zlib mail_crypt
auth_failure_delay = 0
plugin {{
  mail_crypt_global_private_key = <{directory}/key.pem
  mail_crypt_global_public_key = <{directory}/public.pem
  mail_crypt_save_version = 0
}}
namespace inbox {{
  inbox = yes
  mailbox "Dreck ö" {{
    special_use = \\Junk
    auto = create
  }}
  mailbox Junk {{
    auto = create
  }}
  mailbox Trash {{
    auto = create
  }}
  mailbox Sent {{
    auto = create
  }}
}}
passdb {{
  driver = passwd-file
  args = {directory}/passwd
}}
userdb {{
  driver = passwd-file
  args = {directory}/passwd
}}
service imap-login {{
  chroot =
  inet_listener imap {{
    port = {port}
  }}
  inet_listener imaps {{
    port = {tls_port}
  }}
}}
service anvil {{
  chroot =
  unix_listener anvil-auth-penalty {{
    mode = 0
  }}
}}
"""


class DovecotStore(DovecotProcess):
    def __enter__(self):
        dovecot = require_program("dovecot", root=True)
        directory = self.create_directory()
        self.port, self.tls_port = find_free_port(), find_free_port()
        self.config, self.certificate, self.home = (directory / name for name in ("dovecot.conf", "cert.pem", "home"))
        for command in (
            "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -keyout key.pem -out cert.pem"
            " -subj /CN=test -addext subjectAltName=IP:127.0.0.1",
            "pkey -in key.pem -pubout -out public.pem",
        ):
            subprocess.run(
                [require_program("openssl"), *command.split()], cwd=directory, check=True, capture_output=True
            )
        accounts = (
            f"{user}:{{PLAIN}}{PASSWORD}:{MAIL_USER}:{MAIL_USER}::{self.home / user}::{fields}\n"
            for user, fields in USERS.items()
        )
        (directory / "passwd").write_text("".join(accounts))
        self.config.write_text(_CONFIGURATION.format(directory=directory, port=self.port, tls_port=self.tls_port))
        return self.start_process([dovecot, "-F", "-c", self.config])

    def run_doveadm(self, *arguments):
        return subprocess.run(["doveadm", "-c", self.config, *arguments], check=True, capture_output=True).stdout
