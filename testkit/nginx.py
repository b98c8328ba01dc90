"""A private nginx on loopback, with the site configuration that docs/web.md shows."""

import contextlib
import re
import subprocess

from testkit.ports import find_free_port
from testkit.programs import ROOT, require_program
from testkit.waiting import is_listening, wait_until


@contextlib.contextmanager
def run_tls_proxy(directory, upstream_port):
    """Yield the port of the TLS listener. Its self-signed certificate is `directory`/cert.pem."""
    port, certificate, key = find_free_port(), directory / "cert.pem", directory / "key.pem"
    command = "req -x509 -newkey ed25519 -nodes -subj /CN=127.0.0.1 -addext subjectAltName=IP:127.0.0.1".split()  # noqa: SIM905
    subprocess.run(["openssl", *command, "-out", certificate, "-keyout", key], check=True, capture_output=True)
    locations = re.search(r"(?s)```nginx\n(.*?)```", (ROOT / "docs/web.md").read_text())[1]
    temporary_paths = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    (directory / "nginx.conf").write_text(f"""
        daemon off; master_process off; pid {directory}/nginx.pid; events {{}}
        http {{
            access_log off; {" ".join(f"{name}_temp_path {directory}/{name};" for name in temporary_paths)}
            server {{
                listen 127.0.0.1:{port} ssl; ssl_certificate {certificate}; ssl_certificate_key {key};
                {locations.replace("127.0.0.1:8025", f"127.0.0.1:{upstream_port}")}
            }}
        }}""")
    with subprocess.Popen([require_program("nginx"), "-e", "stderr", "-c", directory / "nginx.conf"]) as process:
        try:
            wait_until(lambda: is_listening(port))
            yield port
        finally:
            process.terminate()
