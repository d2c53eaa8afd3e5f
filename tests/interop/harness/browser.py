"""Headless Chromium, from the PATH. Nothing is downloaded, and no host name resolves."""

import json
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from selenium.webdriver.chrome.options import Options
from selenium.webdriver.chrome.service import Service
from selenium.webdriver.chrome.webdriver import WebDriver

FLAGS = [
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--no-proxy-server",
    "--hide-scrollbars",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]
ROWS = "return [...document.querySelectorAll('tbody tr')].map(row => [...row.cells].map(cell => cell.textContent))"


class Browser:
    """Each look is one script, since a live page replaces its elements at any time."""

    def __init__(self, driver: WebDriver):
        self.driver = driver

    def run(self, script: str, *arguments: object) -> Any:
        return self.driver.execute_script(script, *arguments)

    def open(self, url: str) -> None:
        self.driver.get(url)

    def follow(self, text: str) -> None:
        self.open(self.run("return [...document.links].find(link => link.textContent === arguments[0]).href", text))

    def press(self, selector: str, is_down: bool | None = True) -> None:
        """Presses or releases the mouse's button over an element. With None, the mouse only goes there."""
        box = self.run("return document.querySelector(arguments[0]).getBoundingClientRect().toJSON()", selector)
        kind = {True: "mousePressed", False: "mouseReleased", None: "mouseMoved"}[is_down]
        place = {"x": box["x"] + box["width"] / 2, "y": box["y"] + box["height"] / 2}
        button = {} if is_down is None else {"button": "left", "clickCount": 1}
        self.driver.execute_cdp_cmd("Input.dispatchMouseEvent", {"type": kind} | place | button)

    def shows(self, selector: str) -> bool:
        return bool(self.run("return document.querySelector(arguments[0]).checkVisibility()", selector))

    def texts(self, selector: str) -> list[str]:
        return list(self.run("return [...document.querySelectorAll(arguments[0])].map(it => it.textContent)", selector))

    def rows(self) -> list[list[str]]:
        return list(self.run(ROWS))

    def prefer(self, scheme: str) -> None:
        features = [{"name": "prefers-color-scheme", "value": scheme}]
        self.driver.execute_cdp_cmd("Emulation.setEmulatedMedia", {"features": features})

    def resize(self, width: int, height: int) -> None:
        size = {"width": width, "height": height, "deviceScaleFactor": 1, "mobile": False}
        self.driver.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", size)

    def photograph(self, path: Path) -> None:
        path.write_bytes(self.driver.get_screenshot_as_png())

    def complaints(self) -> list[str]:
        """Script errors, failed loads and breaches of the content security policy, since the last call."""
        return [entry["message"] for entry in self.log("browser")]

    def requests(self) -> list[str]:
        """The URLs that pages have asked for since the last call."""
        events = (json.loads(entry["message"])["message"] for entry in self.log("performance"))
        return [it["params"]["request"]["url"] for it in events if it["method"] == "Network.requestWillBeSent"]

    def log(self, kind: str) -> Any:
        return self.driver.execute("getLog", {"type": kind})["value"]


def program(name: str) -> str:
    path = shutil.which(name)
    assert path, f"{name} is not on the PATH: install chromium and chromium-driver"
    return path


@contextmanager
def chromium() -> Iterator[Browser]:
    options = Options()
    options.binary_location = program("chromium")
    # Chromium's sandbox does not start as root.
    for flag in FLAGS + (["--no-sandbox"] if os.geteuid() == 0 else []):
        options.add_argument(flag)
    options.set_capability("goog:loggingPrefs", {"browser": "ALL", "performance": "ALL"})
    with WebDriver(options, Service(program("chromedriver"))) as driver:
        yield Browser(driver)
