"""One browser for all the tests of the page."""

import pytest

from browser import start_browser
from pages import Page


@pytest.fixture(scope="session")
def shared_browser():
    with start_browser() as started:
        started.set_window_size(1400, 1100)
        yield started


@pytest.fixture
def page(shared_browser, tmp_path):
    """A request would break the page's content policy, and so be in the log too."""
    yield Page(shared_browser, tmp_path)
    assert shared_browser.get_log("browser") == []
