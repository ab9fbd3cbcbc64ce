"""Prometheus's programs, and reading what it reads."""

import shutil
import subprocess
from contextlib import contextmanager
from pathlib import Path

import httpx
import yaml
from prometheus_client.parser import text_string_to_metric_families

from scorestream.local.broker import free_port
from tests.support.servers import skip_or_fail

DEPLOY = Path(__file__).parents[2] / "deploy"


def program(name):
    return shutil.which(name) or skip_or_fail(f"this test needs {name}, from Debian's package 'prometheus'")


def promtool(*arguments, stdin=None):
    done = subprocess.run([program("promtool"), *arguments], input=stdin, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout + done.stderr


class Scrape:
    def __init__(self, answer):
        assert answer.status_code == 200, answer.text
        self.text, families = answer.text, list(text_string_to_metric_families(answer.text))
        self.samples = [sample for family in families for sample in family.samples]
        self.names = {sample.name.removeprefix("scorestream_") for sample in self.samples}
        assert len({(sample.name, *sample.labels.items()) for sample in self.samples}) == len(self.samples)

    def by(self, name, *labels, **equal):
        """The values of a metric, by those labels."""
        return {
            tuple(one.labels[label] for label in labels) if len(labels) != 1 else one.labels[labels[0]]: one.value
            for one in self.samples
            if one.name == f"scorestream_{name}" and equal.items() <= one.labels.items()
        }

    def value(self, name, **equal):
        return self.by(name, **equal).get(())


@contextmanager
def scraping(folder, addresses, token):
    """A server with the configuration of deploy/, but for where the workers are and how often it looks."""
    config = yaml.safe_load((DEPLOY / "prometheus/prometheus.yml").read_text())
    config["global"] = {"scrape_interval": "1s", "evaluation_interval": "1s"}
    config["rule_files"] = [str(DEPLOY / "prometheus" / name) for name in config["rule_files"]]
    [job] = config["scrape_configs"]
    del job["dns_sd_configs"]
    job["static_configs"] = [{"targets": [address.removeprefix("http://") for address in addresses]}]
    job["authorization"]["credentials_file"] = "token"
    (folder / "token").write_text(f"{token}\n")
    (folder / "prometheus.yml").write_text(yaml.safe_dump(config))
    address = f"127.0.0.1:{free_port()}"
    options = ["--config.file=prometheus.yml", "--storage.tsdb.path=series", f"--web.listen-address={address}"]
    with (
        subprocess.Popen([program("prometheus"), *options, "--log.level=warn"], cwd=folder) as server,
        httpx.Client(base_url=f"http://{address}/api/v1", trust_env=False, timeout=30) as client,
    ):

        def query(expression):
            assert server.poll() is None
            try:
                answer = client.post("/query", data={"query": expression})
            except httpx.ConnectError:
                return []
            assert answer.status_code in (200, 503), (expression, answer.text)  # 503 while it starts
            results = answer.json()["data"]["result"] if answer.is_success else []
            return [float(result["value"][1]) for result in results if result["value"][1] != "NaN"]

        try:
            yield query
        finally:
            server.kill()
