"""The state directory that the first release wrote, and the commands that read it. No filterd module is imported."""

import json
import tarfile
from pathlib import Path

import httpx

from testkit.daemon import Daemon
from testkit.programs import run_filterd

STATE_ARCHIVE = Path(__file__).with_name("state.tar.xz")
INTERFACE_FILE = Path(__file__).with_name("interface.json")

ALGORITHMS = ("boosting", "svm", "svm-rbf", "forest", "bayes", "stack")  # the last one is active
PASSWORD = "the password of the page"
API_TOKEN = "the token of the api"
# The recorded timestamps get older every day, so no retention time may apply to them.
SETTINGS = {
    "hostname": "mx.example.org",
    "history": {"days": 36500},
    "reports": {"user_days": 36500},
    "quarantine": {"link_days": 36500},
    "web": {"password": PASSWORD, "api_token": API_TOKEN, "url": "https://mail.example.org/filterd"},
}


def extract_archive(output_directory):
    """Write state/, mail/ and expected.json, and return the content of expected.json."""
    with tarfile.open(STATE_ARCHIVE) as archive:
        archive.extractall(output_directory)
    return json.loads((output_directory / "expected.json").read_text())


def create_daemon(directory, sink, state_directory, **settings):
    return Daemon(directory, ("smtp", "spamd", "http"), sink.port, state_directory, **SETTINGS | settings)


def create_http_client(daemon):
    url, headers = f"http://127.0.0.1:{daemon.ports['http']}", {"Authorization": f"Bearer {API_TOKEN}"}
    return httpx.Client(base_url=url, headers=headers, trust_env=False, verify=False, timeout=60)


def parse_json_lines(output):
    return [json.loads(line) for line in output.splitlines()]


def classify_with_model(state_directory, model_id, mail_directory):
    """Activate the model, and return the action for each file name in `mail_directory`."""
    run_filterd("model", "activate", model_id, "--state", state_directory)
    results = parse_json_lines(run_filterd("classify", "--json", "--state", state_directory, mail_directory).stdout)
    assert {result["model"] for result in results} == {model_id}
    return {Path(result["path"]).name: result["action"] for result in results}
