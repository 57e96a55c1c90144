"""These tests run real MaxText on the CPU, without libtpu. Those that compile for a TPU are in tests/system/libtpu."""

from tests.system.maxtext.environment import (
    maxtext_python,  # noqa: F401
    offline,  # noqa: F401
)
