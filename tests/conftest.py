import pytest
from click.testing import CliRunner

from sass121.cli.main import main


@pytest.fixture
def cli():
    """Runs the command line in this process; a traceback fails the test."""

    def run(*arguments, stdin=None):
        return CliRunner().invoke(main, list(map(str, arguments)), stdin, catch_exceptions=False)

    return run
