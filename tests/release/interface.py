"""Collects the names that users' programs depend on, from a daemon that serves the released state directory."""

import re
import subprocess
import sys

import yaml
from prometheus_client.parser import text_string_to_metric_families

from testkit.daemon import build_spamd_request, exchange_bytes
from testkit.samples import GTUBE, build_message, write_sample_directories
from testkit.waiting import wait_until
from tests.release.installation import create_http_client, parse_json_lines

_COMMANDS = """train, classify, serve, learn, explain, evaluate, doctor, demo, config show, config example,
config reference, model list, model show, model activate, model rollback, store backup, store restore, store move,
quarantine list, quarantine show, quarantine release, quarantine delete, quarantine digest, quarantine expire"""
# One process for all commands, since start-up is most of the cost.
_PRINT_HELP_SCRIPT = """import contextlib, sys
from filterd.cli import main
for command in sys.argv[1:]:
    with contextlib.suppress(SystemExit):
        main([*command.split(), "--help"])
"""
_JSON_TYPES = {bool: "boolean", int: "number", float: "number", str: "string"}
_RECIPIENT = "postmaster@example.org"  # its spam is tagged, never held


def list_fields(value, path=""):
    """Each leaf as "path: type". A null leaf has no type, so every path is also listed alone."""
    match value:
        case dict():
            children = [list_fields(child, f"{path}.{key}") for key, child in value.items()]
        case list():
            children = [list_fields(child, f"{path}[]") for child in value]
        case None:
            children = []
        case _:
            children = [{f"{path}: {_JSON_TYPES[type(value)]}"}]
    return {path}.union(*children)


def collect_json_outputs(daemon, directory):
    ham_directory, spam_directory = write_sample_directories(directory / "labelled", 120, 120)
    protocols = ("--folds", 2, "--time-indexed", "--sets", 6, "--active", "--algorithm", "bayes")
    commands = {
        "classify": ("classify", ham_directory / "00000.eml"),
        "model list": ("model", "list"),
        "model show": ("model", "show"),
        "quarantine list": ("quarantine", "list"),
        "evaluate": ("evaluate", "--ham", ham_directory, "--spam", spam_directory, *protocols),
    }
    return {
        f"{name} --json": list_fields(parse_json_lines(daemon.run(*arguments, "--json").stdout))
        for name, arguments in commands.items()
    }


def collect_api_responses(daemon):
    paths = (f"/v1/check?recipient={_RECIPIENT}", "/v1/learn/ham", "/v1/learn/forget", "/v1/learn/unknown")
    with create_http_client(daemon) as client:
        responses = {
            path: client.post(path, content=build_message("The library is closed on Monday.")) for path in paths
        }
        responses["/v1/check"] = client.post("/v1/check", content=build_message(GTUBE))
    return {
        f"POST {path}": list_fields(response.json()) | {f"status {response.status_code}"}
        for path, response in responses.items()
    }


def collect_header_and_log_fields(daemon, sink):
    raw = build_message(GTUBE, subject="Interface test")
    assert daemon.send(raw, recipients=[_RECIPIENT])[0] == 250
    header_block = sink.messages[-1].raw.removesuffix(raw).decode()
    spamd_response = exchange_bytes(daemon.ports["spamd"], build_spamd_request("CHECK", raw)).decode()
    log_line = wait_until(lambda: re.search(f".* via=smtp .*{_RECIPIENT}.*", daemon.read_log()))[0]
    headers = dict(re.findall(r"^([\w-]+): (.*)\r", header_block, re.MULTILINE))
    return {
        "headers": {f"{name}: {_mask_digits(value.split()[0])}" for name, value in headers.items()},
        "X-Spam-Status": set(re.findall(r"(\w+)=", header_block)),
        "spamd CHECK": set(_mask_digits(spamd_response).strip().splitlines()),
        "log line": set(re.findall(r" (\w+)=", log_line)),
    }


def collect_metric_names(daemon):
    names = set()
    for family in text_string_to_metric_families(daemon.get("/metrics")[1]):
        for sample in family.samples:
            names.add(f"{sample.name} {family.type}")
            for label, value in sample.labels.items():
                is_enumerated = label in ("action", "reason", "what", "le")
                names.add(f"{sample.name} {label}={value}" if is_enumerated else f"{sample.name} {label}")
    return {"metrics": {name for name in names if name.startswith("filterd_")}}


def collect_config_keys(daemon):
    return {"config show": list_fields(yaml.safe_load(daemon.run("config", "show").stdout))}


def collect_command_flags():
    commands = re.split(r",\s", _COMMANDS)
    output = subprocess.check_output([sys.executable, "-c", _PRINT_HELP_SCRIPT, *commands], text=True)
    return {
        f"{command} --help": set(re.findall(r"--[a-z][a-z-]*", help_text))
        for command, help_text in zip(commands, output.split("usage: ")[1:], strict=True)
    }


def collect_interface(daemon, sink, directory):
    """Map each output to the set of its names."""
    return (
        collect_json_outputs(daemon, directory)
        | collect_api_responses(daemon)
        | collect_header_and_log_fields(daemon, sink)
        | collect_metric_names(daemon)
        | collect_config_keys(daemon)
        | collect_command_flags()
    )


def _mask_digits(text):
    return re.sub(r"\d+\.\d\b", "N.N", text)
