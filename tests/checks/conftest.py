import pytest

from tests.support.scripted_compiler.machine import NEW, OLD, ScriptedMachine


@pytest.fixture
def machine(tmp_path, monkeypatch):
    """A machine that has two scripted versions of libtpu installed."""
    machine = ScriptedMachine(tmp_path, monkeypatch)
    machine.install(NEW)
    machine.install(OLD)
    return machine
