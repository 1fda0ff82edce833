"""Headless Chromium, driven through ChromeDriver's own protocol on loopback."""

import contextlib
import http.client
import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

_FLAGS = [
    "--headless",
    "--disable-gpu",
    "--disable-dev-shm-usage",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]
# Each "0.81 to 0.84" of the page whose ends stand on two lines.
_BROKEN_INTERVALS = r"""(() => {
  const texts = document.createTreeWalker(document.body, NodeFilter.SHOW_TEXT), broken = [];
  while (texts.nextNode()) {
    for (const found of texts.currentNode.data.matchAll(/\d\S*\sto\s[−+-]?\d[^\s)]*/g)) {
      const range = new Range();
      range.setStart(texts.currentNode, found.index);
      range.setEnd(texts.currentNode, found.index + found[0].length);
      if (new Set([...range.getClientRects()].map(box => box.top)).size > 1) broken.push(found[0]);
    }
  }
  return broken;
})()"""


class Browser:
    def __init__(self, port, binary):
        self._port, self._path = port, "/session"
        # Chromium will not start as root with its sandbox on.
        flags = [*_FLAGS, "--no-sandbox"] if os.geteuid() == 0 else _FLAGS
        wanted = {
            "goog:chromeOptions": {"binary": binary, "args": flags},
            "goog:loggingPrefs": {"browser": "ALL", "performance": "ALL"},
        }
        self._path += "/" + self.call("", capabilities={"alwaysMatch": wanted})["sessionId"]

    def call(self, command, method="POST", **body):
        connection = http.client.HTTPConnection("127.0.0.1", self._port, timeout=120)
        with contextlib.closing(connection):
            connection.request(method, self._path + command, json.dumps(body))
            response = connection.getresponse()
            value = json.load(response)["value"]
        assert response.status == 200, value
        return value

    def open(self, path, width=1280):
        """Fails if the page logs or asks for anything, is too wide, or breaks an interval."""
        size = {"width": width, "height": 800, "deviceScaleFactor": 1, "mobile": False}
        self.call("/goog/cdp/execute", cmd="Emulation.setDeviceMetricsOverride", params=size)
        self._requests()
        self.call("/url", url=(url := Path(path).as_uri()))
        assert self.call("/se/log", type="browser") == []
        assert self._requests() == [url]
        assert self.evaluate("document.documentElement.scrollWidth") <= width
        assert self.evaluate(_BROKEN_INTERVALS) == []

    def evaluate(self, expression, *arguments):
        return self.call("/execute/sync", script=f"return {expression}", args=arguments)

    def texts(self, selector):
        """What a reader sees in each element that matches."""
        matches = "[...document.querySelectorAll(arguments[0])]"
        return self.evaluate(f"{matches}.map(element => element.innerText.trim())", selector)

    def _requests(self):
        log = self.call("/se/log", type="performance")
        events = [json.loads(entry["message"])["message"] for entry in log]
        sent = [event for event in events if event["method"] == "Network.requestWillBeSent"]
        urls = [event["params"]["request"]["url"] for event in sent]
        return [url for url in urls if not url.startswith(("data:", "chrome"))]


@contextlib.contextmanager
def chromium():
    binary = next(filter(None, map(shutil.which, ("chromium", "chromium-browser"))), None)
    if not binary or not shutil.which("chromedriver"):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("needs chromium and chromedriver")
    command = ["chromedriver", "--port=0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as driver:
        try:
            ports = (re.search(r"successfully on port (\d+)", line) for line in driver.stdout)
            browser = Browser(int(next(filter(None, ports))[1]), binary)
            try:
                yield browser
            finally:
                browser.call("", method="DELETE")
        finally:
            driver.terminate()
