"""Headless Chromium, which opens files and can reach no host."""
import contextlib
import shutil
from pathlib import Path

from selenium import webdriver
from selenium.webdriver.chrome.service import Service
from selenium.webdriver.common.by import By


class Browser(webdriver.Chrome):
    def open(self, path):
        self.get(Path(path).resolve().as_uri())

    def one(self, selector):
        return self.find_element(By.CSS_SELECTOR, selector)

    def each(self, selector, expression="e.textContent"):
        return self.execute_script(
            f"return [...document.querySelectorAll(arguments[0])].map(e => {expression})", selector)

    def frame(self, name):
        return self.each(".frame", "e")[self.each(".frame").index(name)]

    def complaints(self):
        """Errors of scripts, and whatever the page's own policy refused, since the last call."""
        return [entry["message"] for entry in self.get_log("browser")]


@contextlib.contextmanager
def browser(width=1200, height=900):
    options = webdriver.ChromeOptions()
    # Tests run as root, for whom Chromium has no sandbox.
    for flag in ("headless=new", "no-sandbox", "disable-gpu", "disable-dev-shm-usage",
                 "host-resolver-rules=MAP * ~NOTFOUND", "no-proxy-server",
                 f"window-size={width},{height}"):
        options.add_argument(f"--{flag}")
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    options.ignore_local_proxy_environment_variables()
    with Browser(service=Service(shutil.which("chromedriver")), options=options) as opened:
        yield opened
