"""What the local broker runs on: Java, and Apache Kafka's jars, which Maven fetches once into a cache folder."""

import logging
import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Iterable
from pathlib import Path

from scorestream.errors import ScorestreamError

KAFKA_VERSION = "4.3.2"
OLDEST_JAVA = 17

Artifact = tuple[str, str, str]  # Maven's group, artifact and version

# Kafka brings no logging binding, and would be silent without one.
_LOGGING = [("org.slf4j", "slf4j-api", "2.0.17"), ("org.slf4j", "slf4j-simple", "2.0.17")]
_COPY = "org.apache.maven.plugins:maven-dependency-plugin:3.8.1:copy-dependencies"

log = logging.getLogger(__name__)


class BrokerUnavailable(ScorestreamError):
    """This machine lacks what it takes to run Kafka."""


def find_java() -> str:
    home = os.environ.get("JAVA_HOME")
    java = shutil.which("java", path=str(Path(home, "bin")) if home else None)
    needed = f"the local broker needs Java {OLDEST_JAVA} or later"
    if java is None:
        place = "in JAVA_HOME" if home else "on the PATH"
        raise BrokerUnavailable(f"{needed}, and there is no 'java' {place}; install one, such as openjdk-17-jre")
    banner = subprocess.run([java, "-version"], capture_output=True, text=True, errors="replace").stderr
    version = re.search(r'version "((\d+)[^"]*)"', banner)
    if version is None or int(version[2]) < OLDEST_JAVA:
        raise BrokerUnavailable(f"{needed}, but {java} {f'is {version[1]}' if version else 'does not run'}")
    return java


def find_jars() -> Path:
    return cached_jars(f"kafka-{KAFKA_VERSION}", [("org.apache.kafka", "kafka_2.13", KAFKA_VERSION)])


def cached_jars(name: str, artifacts: Iterable[Artifact]) -> Path:
    """The cache's folder `name`, with these jars and all that they need.

    It appears whole or not at all, so several processes may ask at once.
    """
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache").absolute() / "scorestream"
    jars = cache / name
    if not jars.is_dir():
        try:
            _fetch(jars, [*artifacts, *_LOGGING])
        except OSError as error:
            if not jars.is_dir():
                raise BrokerUnavailable(f"cannot keep Kafka's jars in {cache}: {error.strerror}") from None
    return jars


def _fetch(jars: Path, artifacts: Iterable[Artifact]) -> None:
    mvn = shutil.which("mvn")
    if mvn is None:
        raise BrokerUnavailable("the local broker needs Maven to fetch Kafka once, and 'mvn' is not on the PATH")
    log.info("Fetching Apache Kafka %s into %s", KAFKA_VERSION, jars)
    jars.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=jars.parent) as scratch:
        Path(scratch, "pom.xml").write_text(_pom(artifacts))
        command = [mvn, "--batch-mode", "--quiet", _COPY, "-DincludeScope=runtime", "-DoutputDirectory=jars"]
        done = subprocess.run(command, cwd=scratch, capture_output=True, text=True, errors="replace")
        if done.returncode:
            reason = re.search(r"\[ERROR\] (.+)", done.stdout)
            raise BrokerUnavailable(f"mvn could not fetch Kafka: {reason[1] if reason else done.stderr.strip()}")
        Path(scratch, "jars").rename(jars)


def _pom(artifacts: Iterable[Artifact]) -> str:
    def coordinates(group: str, artifact: str, version: str) -> str:
        return f"<groupId>{group}</groupId><artifactId>{artifact}</artifactId><version>{version}</version>"

    dependencies = "".join(f"<dependency>{coordinates(*artifact)}</dependency>" for artifact in artifacts)
    return (
        f"<project><modelVersion>4.0.0</modelVersion>{coordinates('scorestream', 'broker', '1')}"
        f"<dependencies>{dependencies}</dependencies></project>"
    )
