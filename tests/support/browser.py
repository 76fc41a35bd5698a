"""Headless Chromium, which opens files and can reach no host."""
import contextlib
import shutil
from pathlib import Path

from selenium import webdriver
from selenium.webdriver import ActionChains
from selenium.webdriver.chrome.service import Service
from selenium.webdriver.common.by import By


class Browser(webdriver.Chrome):
    def open(self, path):
        self.get(Path(path).resolve().as_uri())

    def open_afresh(self, address):
        """As someone who was sent it: a change after the # alone would not load the page."""
        self.get("about:blank")
        self.get(address)

    def resize(self, width, height):
        """A window cannot be as narrow as a phone, but what it shows can."""
        self.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", {
            "width": width, "height": height, "deviceScaleFactor": 1, "mobile": False})

    def press(self, *keys, holding=None):
        actions = ActionChains(self, duration=0)
        if holding:
            actions.key_down(holding).send_keys(*keys).key_up(holding).perform()
        else:
            actions.send_keys(*keys).perform()

    def hover(self, element, right=0, down=0):
        """So many pixels from the element's middle."""
        ActionChains(self, duration=0).move_to_element_with_offset(element, right, down).perform()

    def double_click(self, element):
        ActionChains(self, duration=0).double_click(element).perform()

    def focused(self):
        return self.switch_to.active_element

    def is_in_sight(self, element):
        """Whole from side to side, and under nothing else."""
        return self.execute_script("""
            const box = arguments[0].getBoundingClientRect(), y = box.top + box.height / 2;
            return [box.left + 1, box.right - 2].every(
                x => arguments[0].contains(document.elementFromPoint(x, y)))""", element)

    def one(self, selector):
        return self.find_element(By.CSS_SELECTOR, selector)

    def each(self, selector, expression="e.textContent"):
        return self.execute_script(
            f"return [...document.querySelectorAll(arguments[0])].map(e => {expression})", selector)

    def frame(self, name):
        return self.execute_script("""return [...document.querySelectorAll(".frame")].find(
            e => e.ariaLabel === arguments[0])""", name)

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
