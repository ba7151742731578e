import pytest
from report_reader import Reader

from browser import CHROMIUM, DRIVER, EXAMPLES, start_browser, write_report


@pytest.fixture(scope="session")
def browser():
    if not (CHROMIUM and DRIVER):
        pytest.skip("chromium and chromedriver are not on the PATH")
    with start_browser() as started:
        yield started


@pytest.fixture
def reader(browser):
    """Every test also holds the page to a silent console, and to asking for nothing."""
    opened = Reader(browser)
    yield opened
    assert (opened.complaints(), opened.other_requests()) == ([], set())


@pytest.fixture(scope="session")
def piped(tmp_path_factory):
    """GPT-2 has a fused QKV, and a vocabulary that nothing divides."""
    flags = (
        "--cluster h100:4x6 --global-batch 24 --seq-len 1024 --dp 3 --tp 4 --pp 2"
        " --virtual-stages 2 --zero 3 --micro-batch 1"
    )
    folder = tmp_path_factory.mktemp("piped")
    return write_report(folder, EXAMPLES / "gpt2.json", flags, "estimate")
