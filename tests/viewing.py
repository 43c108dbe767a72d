# SPDX-License-Identifier: MIT
"""What the viewer's tests and benchmark share: its data, its server, and reading its canvases."""
import contextlib
import http.client
import json
import re
import subprocess
from collections import namedtuple
from urllib.parse import urlsplit

from collecting import PERFUTIL
from harness import POST, run, subject

Label = namedtuple("Label", "text x y color")

# Keeps each text that a canvas shows, with the colour of the box that was drawn just before it.
WATCH_CANVASES = """
const canvas = HTMLCanvasElement.prototype, context = CanvasRenderingContext2D.prototype;
const width = Object.getOwnPropertyDescriptor(canvas, "width");
Object.defineProperty(canvas, "width", {
  get: width.get,
  set(value) { this.labels = []; width.set.call(this, value); },
});
const {fillRect, fillText} = context;
context.fillRect = function (...box) { this.lastFill = this.fillStyle; fillRect.apply(this, box); };
context.fillText = function (text, x, y, most) {
  this.canvas.labels.push([text, x, y + this.getTransform().f, this.lastFill]);
  fillText.call(this, text, x, y, most);
};
"""


def phases():
    return subject("viewer/phases.c", PERFUTIL, "-Wl,-z,now")


def write_page(trace, *options, status=0):
    page = trace.with_suffix(".html")
    run(POST, "-r", trace, "-html", "-o", page, *options, status=status)
    return page


def page_data(html):
    return json.loads(re.search(r'id="page-data">(.*?)</script>', html, re.S)[1])


@contextlib.contextmanager
def serving(trace, *options):
    """Yields the address of `post -serve`, which must then stop cleanly."""
    words = [str(word) for word in (POST, "-r", trace, "-serve", *options)]
    with subprocess.Popen(words, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL,
                          text=True) as server:
        try:
            yield server.stdout.readline().strip()
        finally:
            server.terminate()
    assert server.returncode == 0


def request(url, method="GET", **headers):
    """Returns the response, with its body in .text."""
    parts = urlsplit(url)
    with contextlib.closing(http.client.HTTPConnection(parts.netloc, timeout=60)) as connection:
        connection.request(method, f"{parts.path}?{parts.query}", headers=headers)
        response = connection.getresponse()
        response.text = response.read().decode()
        return response


def fetch(url):
    response = request(url)
    assert response.status == 200, response.text
    return json.loads(response.text)


def triples(numbers):
    return zip(numbers[0::3], numbers[1::3], numbers[2::3])


class Viewer:
    """The page in a browser.Browser."""

    def __init__(self, browser):
        self.browser = browser
        browser.driver.execute_cdp_cmd("Page.addScriptToEvaluateOnNewDocument",
                                       {"source": WATCH_CANVASES})

    def __getattr__(self, name):
        return getattr(self.browser, name)

    def show(self, page, choices=""):
        self.open((page if isinstance(page, str) else page.resolve().as_uri()) + f"#{choices}")
        self.find("main .view")

    def tab(self, label):
        self.click("nav a", label)
        self.wait_text("nav a[aria-current]", label)

    def labels(self, view):
        found = self.script("return arguments[0].labels", self.find(f"{view} canvas"))
        return [Label(*label) for label in found or []]

    def label(self, view, text):
        return self.wait(lambda: next((at for at in self.labels(view) if at.text == text), None),
                         f"{text!r} drawn in {view}")

    def on_label(self, view, text):
        at = self.label(view, text)
        return self.point(f"{view} canvas", at.x + 2, at.y)

    def double_click(self, view, text):
        """One event that counts as the second click, so that load cannot part the two."""
        at, corner = self.label(view, text), self.find(f"{view} canvas").location
        for kind in ("mousePressed", "mouseReleased"):
            self.driver.execute_cdp_cmd("Input.dispatchMouseEvent", {
                "type": kind, "button": "left", "clickCount": 2,
                "x": corner["x"] + at.x + 2, "y": corner["y"] + at.y})

    def pixels(self, view, color, within=30):
        """How many pixels of a canvas are about this (red, green, blue)."""
        return self.script("""
            const [canvas, color, within] = arguments;
            const {data} = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);
            let count = 0;
            for (let i = 0; i < data.length; i += 4)
              count += color.every((part, k) => Math.abs(data[i + k] - part) < within);
            return count;""", self.find(f"{view} canvas"), color, within)

    def rows(self, selector, which=".row"):
        """The cells of the rows in view."""
        return self.script("return [...document.querySelectorAll(arguments[0])]"
                           ".map((row) => [...row.children].map((cell) => cell.textContent))",
                           f"{selector} {which}")

    def row(self, selector, words, which=".row"):
        """Waits for a row with a cell that ends in the words."""
        def find():
            rows = self.rows(selector, which)
            return next((row for row in rows if any(cell.endswith(words) for cell in row)), None)
        return self.wait(find, f"a row with {words!r} in {selector}")

    def selected(self, selector, words=""):
        return self.row(selector, words, "[aria-selected=true]")

    def drag_range(self, start, end):
        """Shares of the timeline's axis."""
        left, right = 170, self.find("#timeline canvas").size["width"] - 12
        actions = self.point("#timeline canvas", left + start * (right - left), 36).click_and_hold()
        actions.move_by_offset(round((end - start) * (right - left)), 0).release().perform()

    def choose(self, menu, label):
        self.click(f"select[name={menu}] option", label)
