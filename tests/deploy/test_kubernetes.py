import base64
import subprocess
from pathlib import Path

import pytest
import yaml

from testkit.programs import FILTERD, ROOT, run_filterd, skip_or_fail

MANIFEST_DIRECTORY = ROOT / "deploy/kubernetes"
KUBECTL = ROOT / ".venv/kubectl/usr/bin/kubectl"


@pytest.fixture(scope="module")
def rendered():
    if not KUBECTL.exists():
        skip_or_fail("run tests/deploy/unpack-kubectl")
    return subprocess.check_output([KUBECTL, "kustomize", MANIFEST_DIRECTORY], text=True)


def select_by_kind(rendered, kind):
    return [resource for resource in yaml.safe_load_all(rendered) if resource["kind"] == kind]


def list_pod_templates(rendered):
    jobs = [job["spec"]["jobTemplate"] for job in select_by_kind(rendered, "CronJob")]
    return [owner["spec"]["template"] for owner in (*select_by_kind(rendered, "Deployment"), *jobs)]


def validate_manifests(text, directory):
    (directory / "all.yaml").write_text(text)
    command = [Path(FILTERD).with_name("kubernetes-validate"), "--strict", directory / "all.yaml"]
    return subprocess.run(command, capture_output=True, text=True)


def test_every_manifest_fits_the_kubernetes_schemas(rendered, tmp_path):
    result = validate_manifests(rendered, tmp_path)
    assert result.returncode == 0, result.stdout + result.stderr
    assert result.stdout.count("INFO") == len(list(yaml.safe_load_all(rendered))) == 9
    misspelt = yaml.safe_dump(select_by_kind(rendered, "Deployment")[0]).replace("readinessProbe", "readynessProbe")
    assert validate_manifests(misspelt, tmp_path).returncode != 0


def test_selectors_pick_the_scanners_and_the_policy_covers_the_jobs_too(rendered):
    def select_pods(labels):
        return [pod for pod in list_pod_templates(rendered) if labels.items() <= pod["metadata"]["labels"].items()]

    scanners = list_pod_templates(rendered)[:1]
    assert select_pods(select_by_kind(rendered, "Service")[0]["spec"]["selector"]) == scanners
    for kind in ("Deployment", "PodDisruptionBudget"):
        assert select_pods(select_by_kind(rendered, kind)[0]["spec"]["selector"]["matchLabels"]) == scanners
    assert select_pods(
        select_by_kind(rendered, "NetworkPolicy")[0]["spec"]["podSelector"]["matchLabels"]
    ) == list_pod_templates(rendered)


def test_each_pod_runs_a_real_command_with_the_one_configuration(rendered):
    (secret,) = select_by_kind(rendered, "Secret")
    for pod in list_pod_templates(rendered):
        (container,) = pod["spec"]["containers"]
        assert container["image"].startswith("registry.example.org/filterd:")
        assert pod["spec"]["volumes"][0]["secret"]["secretName"] == secret["metadata"]["name"]
        # A command reads its arguments, and then its configuration.
        result = run_filterd(*container["args"], "--config", MANIFEST_DIRECTORY / "absent.yaml", check=False)
        assert (result.returncode, "absent.yaml" in result.stderr) == (1, True), result.stderr


def test_the_configuration_agrees_with_the_pod(rendered, tmp_path):
    config = tmp_path / "filterd.yaml"
    config.write_bytes(base64.b64decode(select_by_kind(rendered, "Secret")[0]["data"]["filterd.yaml"]))
    settings = yaml.safe_load(run_filterd("config", "show", "--config", config).stdout)
    scanner = list_pod_templates(rendered)[0]["spec"]
    (container,) = scanner["containers"]
    assert all(settings[port["name"]] == f"0.0.0.0:{port['containerPort']}" for port in container["ports"])
    assert not settings.get("smtp")
    pre_stop_seconds = int(container["lifecycle"]["preStop"]["exec"]["command"][1])
    assert scanner["terminationGracePeriodSeconds"] > pre_stop_seconds + settings["limits"]["drain_seconds"] + 3
