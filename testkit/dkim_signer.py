"""DKIM signatures from Perl's Mail::DKIM, so that verification is tested against another implementation."""

import base64
import subprocess
from pathlib import Path

from testkit.programs import require_program


class DkimSigner:
    """One RSA key, under the selector `s` of any domain. `key_record` is its TXT record."""

    def __init__(self, directory):
        self._key_file = Path(directory) / "dkim.key"
        openssl = require_program("openssl")
        self.private_key = _run_program([openssl, "genrsa", "-traditional", "2048"], b"")
        self._key_file.write_bytes(self.private_key)
        public_key = _run_program([openssl, "rsa", "-pubout", "-outform", "DER"], self.private_key)
        self.key_record = f"v=DKIM1; k=rsa; p={base64.b64encode(public_key).decode()}"

    def sign_message(self, raw, domain, canonicalization="relaxed/relaxed", algorithm="rsa-sha256"):
        options = [f"--domain={domain}", "--selector=s", f"--key={self._key_file}", f"--method={canonicalization}"]
        signature = _run_program([require_program("dkimproxy-sign"), *options, f"--algorithm={algorithm}"], raw)
        return signature.rstrip() + b"\r\n" + raw


def _run_program(command, stdin):
    return subprocess.run(command, input=stdin, capture_output=True, check=True).stdout
