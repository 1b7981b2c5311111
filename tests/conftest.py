import pytest
from click.testing import CliRunner

from sass121.cli.main import main
from sass121.errors import MissingToolError


@pytest.fixture
def cli():
    """Runs the command line in this process; a traceback fails the test."""

    def run(*arguments, stdin=None):
        return CliRunner().invoke(main, list(map(str, arguments)), stdin, catch_exceptions=False)

    return run


@pytest.fixture(scope="session")
def device():
    from sass121.chip import open_device

    return open_device()


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu"):
        from sass121.chip import open_device

        try:
            open_device()
        except MissingToolError as reason:
            pytest.skip(str(reason))
