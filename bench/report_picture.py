"""Takes docs/images/report.png again: ./dev python bench/report_picture.py"""

import tempfile
from pathlib import Path

from browser import EXAMPLES, set_theme, set_window, start_browser, write_report

PICTURE = Path(__file__).parents[1] / "docs/images/report.png"
JOB = "--cluster h100:16x8 --global-batch 32 --seq-len 8192 --pp 4"
WIDTH = 1280


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch, start_browser() as browser:
        page = write_report(Path(scratch), EXAMPLES / "llama-3.1-405b.json", JOB)
        set_theme(browser, "light")
        set_window(browser, WIDTH, 800)
        browser.get(page.as_uri())
        last = browser.find_element("id", "schedule").rect
        set_window(browser, WIDTH, round(last["y"] + last["height"]) + 15)
        PICTURE.write_bytes(browser.get_screenshot_as_png())


if __name__ == "__main__":
    main()
