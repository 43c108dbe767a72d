# SPDX-License-Identifier: MIT
"""Headless browsers for tests and benchmarks.

The `browser` fixture is Chromium. A test that takes `each_browser` runs in Firefox too.
"""
import contextlib
import inspect
import os
import re
import shutil
import tempfile

import pytest
from selenium import webdriver
from selenium.common import exceptions
from selenium.webdriver import ActionChains
from selenium.webdriver.chrome.service import Service
from selenium.webdriver.common.by import By
from selenium.webdriver.firefox.service import Service as FirefoxService

from harness import wait_for

FLAGS = ["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync",
         "--disable-background-networking", "--disable-component-update",
         "--disable-dev-shm-usage", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
# Without names, Firefox reaches only the tests' own servers.
FIREFOX_SETTINGS = {"network.dns.disabled": True, "network.proxy.type": 0,
                    "devtools.console.stdout.content": True}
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


class Firefox(Browser):
    """It has no DevTools protocol, and writes its console to the log of its driver."""

    def __init__(self, driver, log):
        super().__init__(driver)
        self.log = log

    def resize(self, width, height):
        """No narrower than Firefox's smallest window."""
        more = self.script("return [outerWidth - innerWidth, outerHeight - innerHeight]")
        self.driver.set_window_size(width + more[0], height + more[1])

    def errors(self):
        return [line for line in self.log.read().splitlines()
                if re.match(r"JavaScript error: (http|file|data|blob)", line)]


@contextlib.contextmanager
def firefox():
    program, driver_program = shutil.which("firefox-esr"), shutil.which("geckodriver")
    if not (program and driver_program):
        pytest.skip("needs firefox-esr, and geckodriver on PATH, which Debian does not package")
    with tempfile.NamedTemporaryFile("r", prefix="firefox-", errors="replace") as log:
        options = webdriver.FirefoxOptions()
        options.binary_location = os.path.realpath(program)
        options.add_argument("-headless")
        for name, value in FIREFOX_SETTINGS.items():
            options.set_preference(name, value)
        # Selenium renamed the argument in version 4.11.
        known = inspect.signature(FirefoxService).parameters
        argument = "log_output" if "log_output" in known else "log_path"
        service = FirefoxService(driver_program, **{argument: log.name})
        driver = webdriver.Firefox(service=service, options=options)
        try:
            opened = Firefox(driver, log)
            opened.resize(1280, 800)
            yield opened
        finally:
            driver.quit()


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


@pytest.fixture(scope="module")
def firefox_browser():
    with firefox() as opened:
        yield opened


@pytest.fixture(params=["browser", "firefox_browser"], ids=["chromium", "firefox"])
def each_browser(request):
    return request.getfixturevalue(request.param)
