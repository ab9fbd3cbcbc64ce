"""The files of deploy/ hold together, as far as that shows without a container engine."""

import re
from pathlib import Path

import kubernetes_validate
import yaml

from scorestream.settings import PREFIX, Settings

DEPLOY = Path(__file__).parents[2] / "deploy"
SERVICES = yaml.safe_load((DEPLOY / "compose.yaml").read_text())["services"]
DOCKERFILE = (DEPLOY / "Dockerfile").read_text()
MANIFESTS = list(yaml.safe_load_all((DEPLOY / "kubernetes/scorestream.yaml").read_text()))
PODS = [one["spec"]["template"] for one in MANIFESTS if one["kind"] == "Deployment"]


def test_compose_publishes_on_loopback_only_and_has_no_default_password():
    ports = [port for service in SERVICES.values() for port in service.get("ports", ())]
    assert ports and all(port.startswith("127.0.0.1:") for port in ports)
    variables = [pair for service in SERVICES.values() for pair in service.get("environment", {}).items()]
    passwords = [value for name, value in variables if "PASSWORD" in name]
    assert passwords and all(re.fullmatch(r"\$\{\w+:\?.*\}", value) for value in passwords)


def test_what_compose_mounts_and_the_image_copies_exists():
    mounts = [mount.partition(":")[0] for service in SERVICES.values() for mount in service.get("volumes", ())]
    assert all((DEPLOY / mount).exists() for mount in mounts if mount.startswith("."))
    copied = {name for line in re.findall(r"^COPY (?!--from)(.*) \S+$", DOCKERFILE, re.M) for name in line.split()}
    assert copied == set(re.findall(r"^!(.*)", (DEPLOY.parent / ".dockerignore").read_text(), re.M))
    assert all((DEPLOY.parent / name).exists() for name in copied)


def test_the_variables_are_settings():
    named = re.findall(rf"{PREFIX}(\w+)", DOCKERFILE + str(SERVICES) + str(MANIFESTS))
    assert named and {name.lower() for name in named} <= {*Settings.model_fields, "state_dir"}  # storage reads that


def test_the_manifests_fit_the_schemas_and_the_image():
    for manifest in MANIFESTS:
        kubernetes_validate.validate(manifest, kubernetes_validate.utils.latest_version(), strict=True)
    for pod in PODS:
        [container] = pod["spec"]["containers"]
        assert f"\nUSER {pod['spec']['securityContext']['runAsUser']}:" in DOCKERFILE
        assert f"\nEXPOSE {container['ports'][0]['containerPort']}\n" in DOCKERFILE
        assert container["image"] == SERVICES["worker"]["image"]


def test_the_pages_come_from_pods_that_are_ready_without_kafka():
    selectors = {one["metadata"]["name"]: one["spec"]["selector"] for one in MANIFESTS if one["kind"] == "Service"}
    commands = {
        name: [
            pod["spec"]["containers"][0]["args"] for pod in PODS if labels.items() <= pod["metadata"]["labels"].items()
        ]
        for name, labels in selectors.items()
    }
    assert commands == {"scorestream": [["serve"]], "scorestream-workers": [["run"]]}


def test_each_process_has_a_folder_of_its_own_on_disk_for_its_state():
    [folder] = re.findall(r"SCORESTREAM_STATE_DIR=(\S+)", DOCKERFILE)
    assert re.search(f"install --directory --owner scorestream .* {folder}", DOCKERFILE)
    for service in (SERVICES["worker"], SERVICES["pages"]):
        assert service["environment"]["SCORESTREAM_STATE_DIR"] == folder and folder in service["volumes"]
    for pod in PODS:
        [container] = pod["spec"]["containers"]
        assert {"name": "SCORESTREAM_STATE_DIR", "value": folder} in container["env"]
        [name] = [mount["name"] for mount in container["volumeMounts"] if mount["mountPath"] == folder]
        assert {"name": name, "emptyDir": {}} in pod["spec"]["volumes"]
