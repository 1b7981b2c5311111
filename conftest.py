"""Options of the tests. Property tests are seeded and quick, unless `--hypothesis-profile=long`."""

import gc

import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "quick", deadline=None, derandomize=True, suppress_health_check=[HealthCheck.too_slow]
)
settings.register_profile(
    "long", settings.get_profile("quick"), derandomize=False, max_examples=20_000
)
settings.load_profile("quick")
# The tables of eight targets stay in memory, and each full collection would walk them all.
gc.set_threshold(100_000, 20, 100)


def pytest_addoption(parser):
    parser.addoption(
        "--without-toolkit", action="store_true", help="Skip tests that need NVIDIA's programs."
    )


def pytest_configure(config):
    if config.getoption("--without-toolkit"):
        from sass121.toolkit import programs

        programs.find_program = lambda name: pytest.skip(f"needs {name}", allow_module_level=True)
