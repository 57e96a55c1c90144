"""These tests run real MaxText on the CPU, without libtpu. Those that compile for a TPU are in tests/libtpu."""

from tests.maxtext.environment import maxtext_python, offline  # noqa: F401
