"""The HTML report of a plan for 16,384 devices: its size, and how soon it opens and answers."""

import statistics
import tempfile
from pathlib import Path

from browser import EXAMPLES, set_window, start_browser, write_report
from report import Report

JOB = "--cluster h100:2048x8 --global-batch 2048 --seq-len 8192"
RUNS = 5

# Calls back with the milliseconds from `start` until the next frame has been drawn.
AFTER_FRAME = (
    "requestAnimationFrame(() => setTimeout(() => arguments[0](performance.now() - start)));"
)
ACTIONS = {
    "choosing an axis": "document.querySelector('#axes button').click();",
    "choosing a tensor": "document.querySelector('#operators .chip').click();",
    "choosing a device": (
        "document.getElementById('device-map')"
        ".dispatchEvent(new KeyboardEvent('keydown', {key: 'ArrowRight'}));"
    ),
}


def bench_report_page(report: Report) -> None:
    report.heading("report: Llama-3.1-405B on 16,384 H100s, in headless Chromium without a GPU")
    timings: dict[str, list[float]] = {what: [] for what in ("opening", *ACTIONS)}
    with tempfile.TemporaryDirectory() as scratch, start_browser() as browser:
        page = write_report(Path(scratch), EXAMPLES / "llama-3.1-405b.json", JOB)
        report.at_most("the file", page.stat().st_size / 1e6, "MB", 5)
        set_window(browser, 1400, 1000)
        for _ in range(RUNS):
            browser.get(page.as_uri())
            timings["opening"].append(browser.execute_async_script(f"start = 0; {AFTER_FRAME}"))
            for what, action in ACTIONS.items():
                script = f"start = performance.now(); {action} {AFTER_FRAME}"
                timings[what].append(browser.execute_async_script(script))
    for what, milliseconds in timings.items():
        most = 1000 if what == "opening" else 100
        report.at_most(f"{what}, until it is drawn", statistics.median(milliseconds), "ms", most)
