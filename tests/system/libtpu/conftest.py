"""Installs each real libtpu before the first test, and shares the fixtures for real MaxText."""

import pytest

from tests.system.maxtext.environment import (
    LIBTPU_VERSION,
    maxtext_python,  # noqa: F401
    offline,  # noqa: F401
)
from xla_flags.compilers import NotCheckedError, find_libtpu

VERSIONS = ("0.0.53.3", "0.0.42.1", LIBTPU_VERSION)


@pytest.fixture(scope="session", autouse=True)
def _installed_libtpu():
    """Without this, every test would try the install again, and fail in words of its own."""
    for version in VERSIONS:
        try:
            find_libtpu(version)
        except NotCheckedError as error:
            pytest.exit(f"The tests in tests/system/libtpu were not run. {error}", returncode=1)
