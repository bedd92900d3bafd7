import pytest
from hypothesis import HealthCheck, settings

from tracekit.io.raw import COMPILED

pytest.register_assert_rewrite("support")

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=100 if COMPILED else 25,
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--interpreted", action="store_true", help="expect the loops uncompiled")


def pytest_configure(config):
    if config.getoption("--interpreted") and COMPILED:
        raise pytest.UsageError("--interpreted was given, but the compiled loops were imported")


def pytest_report_header():
    return f"loops: {'compiled' if COMPILED else 'interpreted'}"
