"""The pages in Debian's Firefox. Playwright cannot drive that, so the test speaks WebDriver to geckodriver."""

import re
import shutil
import subprocess
from contextlib import ExitStack

import httpx
import pytest

from scorestream.web.server import serving
from tests.support.waiting import wait_for
from tests.support.web import settings_of

pytestmark = pytest.mark.slow


class Firefox:
    def __init__(self, session):
        self._session = session

    def send(self, command, **body):
        answer = self._session.post(command, json=body)
        assert answer.is_success, answer.text
        return answer.json()["value"]

    def texts(self, selector):
        """Of the elements that take up room on the page."""
        script = """
            const found = [...document.querySelectorAll(arguments[0])];
            return found.filter((one) => one.getBoundingClientRect().width).map((one) => one.textContent.trim());
        """
        return self.send("execute/sync", script=script, args=[selector])

    def click(self, link):
        (element,) = self.send("element", using="link text", value=link).values()
        self.send(f"element/{element}/click")


@pytest.fixture
def firefox(tmp_path, closed_address):
    driver, binary = shutil.which("geckodriver"), shutil.which("firefox-esr")
    if not (driver and binary):
        pytest.skip("geckodriver or firefox-esr is not on PATH")
    capabilities = {
        # Firefox calls its maker's services. Whatever is not for loopback goes to a proxy that refuses it.
        "proxy": {"proxyType": "manual", "httpProxy": closed_address, "sslProxy": closed_address},
        "moz:firefoxOptions": {
            "binary": binary,
            "args": ["-headless"],
            "prefs": {"network.proxy.allow_bypass": False, "network.proxy.failover_direct": False},
        },
    }
    with ExitStack() as stack:
        log = tmp_path / "geckodriver.log"
        command = [driver, "--port", "0", "--profile-root", tmp_path]
        process = stack.enter_context(subprocess.Popen(command, stdout=stack.enter_context(log.open("w"))))
        stack.callback(process.terminate)
        address = wait_for(lambda: re.search(r"Listening on (\S+)\n", log.read_text()))[1]
        client = stack.enter_context(httpx.Client(base_url=f"http://{address}", timeout=120))
        session = Firefox(client).send("session", capabilities={"alwaysMatch": capabilities})["sessionId"]
        stack.callback(client.delete, f"http://{address}/session/{session}")
        client.base_url = f"http://{address}/session/{session}"
        yield Firefox(client)


def test_charts_are_drawn_and_a_click_on_an_element_filters(firefox, open_desk):
    with serving(settings_of(open_desk), open_desk.clock, awaits_worker=False) as site:
        firefox.send("url", url=f"{site.address}/dashboards")
        assert firefox.texts(".score")[0] == "4"
        assert len(firefox.texts(".plot g rect")) == 6  # one for each day and priority with an incident
        firefox.click("Network")
        wait_for(lambda: firefox.texts(".score")[0] == "2")
        assert len(firefox.texts(".plot g rect")) == 3

        firefox.send("url", url=f"{site.address}/indicators/new")
        wait_for(lambda: {"Score", "Live", "Target", "Forecast"} <= set(firefox.texts("#trend .legendtext")))
        assert firefox.texts("#trend .js-line") and firefox.texts("#value") == ["3"]
        firefox.click("Network")
        wait_for(lambda: firefox.texts("#value") == ["1"])
        wait_for(lambda: "Target" not in firefox.texts("#trend .legendtext"))  # it is set on the total
