"""The public names against the committed list of them."""

import pytest
from api_list import LIST, api_lines


@pytest.fixture(scope="module")
def promised():
    return [line for line in LIST.read_text().splitlines() if not line.startswith("#")]


@pytest.fixture(scope="module")
def actual():
    return api_lines()


def missing(lines, others):
    return "\n".join(sorted(set(lines) - set(others)))


def test_no_name_has_changed_or_gone(promised, actual):
    if lost := missing(promised, actual):
        pytest.fail(f"programs rely on these, so bring them back:\n{lost}", pytrace=False)


def test_every_name_is_listed(promised, actual):
    if new := missing(actual, promised):
        advice = "to promise these for good, run `./dev python tools/api_list.py`"
        pytest.fail(f"{advice}:\n{new}", pytrace=False)
