"""Debian's Chromium, without a window, and unable to look up any name."""

import os

from selenium import webdriver

from testkit.programs import require_program

_FLAGS = """headless disable-gpu disable-quic no-first-run disable-background-networking disable-component-update
disable-sync disable-dev-shm-usage no-proxy-server hide-scrollbars"""


def start_chromium():
    """Use it in a `with` statement."""
    options = webdriver.ChromeOptions()
    options.binary_location = require_program("chromium")
    for flag in _FLAGS.split():
        options.add_argument(f"--{flag}")
    options.add_argument("--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1")
    if os.geteuid() == 0:
        options.add_argument("--no-sandbox")  # as root it does not start otherwise
    options.set_capability("goog:loggingPrefs", {"browser": "WARNING"})
    return webdriver.Chrome(options, webdriver.ChromeService(require_program("chromedriver")))


def set_screen(browser, width, height, mobile=False):
    screen = {"width": width, "height": height, "deviceScaleFactor": 1, "mobile": mobile}
    browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", screen)
