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
    named = re.findall(rf"{PREFIX}(\w+)", DOCKERFILE + str(SERVICES))
    assert named and {name.lower() for name in named} <= Settings.model_fields.keys()


def test_the_manifests_fit_the_schemas_and_the_image():
    for manifest in MANIFESTS:
        kubernetes_validate.validate(manifest, kubernetes_validate.utils.latest_version(), strict=True)
    pod = MANIFESTS[0]["spec"]["template"]["spec"]
    [container] = pod["containers"]
    assert f"\nUSER {pod['securityContext']['runAsUser']}:" in DOCKERFILE
    assert f"\nEXPOSE {container['ports'][0]['containerPort']}\n" in DOCKERFILE
    assert container["image"] == SERVICES["worker"]["image"]
