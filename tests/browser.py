# SPDX-License-Identifier: MIT
"""Headless Chromium for tests and benchmarks. A test module imports the `browser` fixture."""
import contextlib
import os
import shutil
import tempfile

import pytest
from selenium import webdriver
from selenium.common import exceptions
from selenium.webdriver import ActionChains
from selenium.webdriver.chrome.service import Service
from selenium.webdriver.common.by import By

from harness import wait_for

FLAGS = ["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync",
         "--disable-background-networking", "--disable-component-update",
         "--disable-dev-shm-usage", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
# What a page that is still drawing itself may answer.
NOT_YET = (exceptions.StaleElementReferenceException, exceptions.ElementNotInteractableException,
           exceptions.ElementClickInterceptedException)


class Browser:
    """Selenium's driver, with waits. Selectors are CSS."""

    def __init__(self, driver):
        self.driver = driver

    def open(self, address):
        """Loads a URL or a pathlib.Path afresh."""
        self.driver.get("about:blank")
        self.errors()
        self.driver.get(address if isinstance(address, str) else address.resolve().as_uri())

    def resize(self, width, height):
        self.driver.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", {
            "width": width, "height": height, "deviceScaleFactor": 1, "mobile": False})

    def script(self, source, *arguments):
        return self.driver.execute_script(source, *arguments)

    def wait(self, condition, what):
        def attempt():
            with contextlib.suppress(*NOT_YET):
                return condition()
        return wait_for(attempt, what)

    def all(self, selector):
        return self.driver.find_elements(By.CSS_SELECTOR, selector)

    def find(self, selector):
        return self.wait(lambda: self.all(selector), selector)[0]

    def texts(self, selector):
        return self.script("return [...document.querySelectorAll(arguments[0])]"
                           ".map((element) => element.innerText)", selector)

    def wait_text(self, selector, words):
        """Waits until a match holds the words, and returns its text."""
        return self.wait(lambda: next((t for t in self.texts(selector) if words in t), None),
                         f"{words!r} in {selector}")

    def click(self, selector, words=""):
        """Clicks the first match that holds the words."""
        def attempt():
            element = self.script(
                "return [...document.querySelectorAll(arguments[0])]"
                ".find((element) => element.textContent.includes(arguments[1]))", selector, words)
            return element and (element.click() or True)
        self.wait(attempt, f"{words!r} in {selector}")

    def press(self, *keys):
        ActionChains(self.driver).send_keys(*keys).perform()

    def point(self, selector, x, y):
        """Actions that start with the pointer at (x, y) pixels from an element's corner."""
        box = self.script("return arguments[0].getBoundingClientRect()", self.find(selector))
        actions = ActionChains(self.driver, duration=0)
        actions.w3c_actions.pointer_action.move_to_location(box["x"] + x, box["y"] + y)
        return actions

    def errors(self):
        """The console's errors since the last call: exceptions, refusals, failed loads."""
        return [entry["message"] for entry in self.driver.get_log("browser")
                if entry["level"] == "SEVERE"]


@contextlib.contextmanager
def chromium():
    program, driver_program = shutil.which("chromium"), shutil.which("chromedriver")
    assert program and driver_program, "Chromium is missing; run scripts/install-deps.sh test"
    with tempfile.TemporaryDirectory(prefix="chromium-", ignore_cleanup_errors=True) as home:
        options = webdriver.ChromeOptions()
        options.binary_location = program
        options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
        as_root = ["--no-sandbox"] if os.geteuid() == 0 else []
        for flag in [*FLAGS, *as_root, f"--user-data-dir={home}"]:
            options.add_argument(flag)
        driver = webdriver.Chrome(service=Service(driver_program), options=options)
        try:
            opened = Browser(driver)
            opened.resize(1280, 800)
            yield opened
        finally:
            driver.quit()


@pytest.fixture(scope="module")
def browser():
    with chromium() as opened:
        yield opened
