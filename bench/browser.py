"""Making HTML reports and opening them in headless Chromium, for tests, timings and pictures."""

import os
import shutil
import subprocess
from pathlib import Path

from selenium.webdriver.chrome.options import Options
from selenium.webdriver.chrome.service import Service
from selenium.webdriver.chrome.webdriver import WebDriver

EXAMPLES = Path(__file__).parents[1] / "examples"

# Given both, Selenium downloads nothing.
CHROMIUM = shutil.which("chromium")
DRIVER = shutil.which("chromedriver")


def run_shardplan(*arguments: str | Path) -> str:
    program = Path(os.environ["SHARDPLAN_BIN"], "shardplan")
    return subprocess.check_output([program, *arguments], text=True, timeout=120)


def write_report(folder: Path, model: Path, flags: str, command: str = "plan") -> Path:
    """Leaves the plan beside it, as plan.json."""
    run_shardplan(command, model, *flags.split(), "-o", folder / "plan.json")
    run_shardplan("explain", folder / "plan.json", "--html", folder / "report.html")
    return folder / "report.html"


def start_browser() -> WebDriver:
    """It logs the console and every request, and can resolve no host."""
    if CHROMIUM is None or DRIVER is None:
        raise FileNotFoundError("chromium and chromedriver must be on the PATH")
    options = Options()
    options.binary_location = CHROMIUM
    for flag in ("headless", "disable-gpu", "disable-dev-shm-usage", "hide-scrollbars"):
        options.add_argument(f"--{flag}")
    options.add_argument("--host-resolver-rules=MAP * ~NOTFOUND")
    if os.geteuid() == 0:
        options.add_argument("--no-sandbox")  # Chromium does not start as root with it
    options.set_capability("goog:loggingPrefs", {"browser": "ALL", "performance": "ALL"})
    return WebDriver(options=options, service=Service(DRIVER))


def set_theme(browser: WebDriver, theme: str) -> None:
    feature = {"name": "prefers-color-scheme", "value": theme}
    browser.execute_cdp_cmd("Emulation.setEmulatedMedia", {"features": [feature]})


def set_window(browser: WebDriver, width: int, height: int, scale: float = 1) -> None:
    metrics = {"width": width, "height": height, "deviceScaleFactor": scale, "mobile": False}
    browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", metrics)
