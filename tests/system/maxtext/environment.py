"""Fixtures for real MaxText, which is installed once in an environment of its own and runs with only loopback."""

import fcntl
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

VERSION = "0.2.5"
LIBTPU_VERSION = "0.0.46"
"""This is the libtpu that MaxText's own instructions would install."""
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "slicebench-tests"
OFFLINE = ("unshare", "--net", "--map-root-user", "sh", "-c", 'ip link set lo up && exec "$@"', "offline")


def _install(folder):
    uv = shutil.which("uv", path=f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    assert uv, "These tests need uv: pip install uv"
    pyenv = Path(os.environ.get("PYENV_ROOT") or Path.home() / ".pyenv")
    python = next(pyenv.glob("versions/3.12*/bin/python"), "3.12")
    shutil.rmtree(folder, ignore_errors=True)
    subprocess.run([uv, "venv", "--no-python-downloads", "--python", python, folder], check=True)
    # Not every package registry serves libtpu, and only a compile for a TPU needs it.
    excludes = folder / "excludes.txt"
    excludes.write_text("libtpu\n")
    wanted = [f"maxtext[tpu]=={VERSION}", "--resolution=lowest"]  # as MaxText's own instructions have it
    options = ["--compile-bytecode", "--python", folder / "bin/python", "--excludes", excludes]
    subprocess.run([uv, "pip", "install", *options, *wanted], check=True)


@pytest.fixture(scope="session")
def maxtext_python():
    folder = CACHE / f"maxtext-{VERSION}"
    CACHE.mkdir(parents=True, exist_ok=True)
    with (CACHE / "maxtext.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (folder / "installed").exists():
            _install(folder)
            (folder / "installed").touch()
    return str(folder / "bin/python")


@pytest.fixture
def offline(tmp_path):
    """Runs a program in a network namespace of its own, and returns its standard output."""

    def run(*argv, stdin=None, status=0):
        env = {**os.environ, "HOME": str(tmp_path), "JAX_PLATFORMS": "cpu"}
        command = [*OFFLINE, *map(str, argv)]
        done = subprocess.run(command, input=stdin, env=env, cwd=tmp_path, text=True, capture_output=True, timeout=1200)
        assert done.returncode == status, done.stdout[-6000:] + done.stderr[-6000:]
        return done.stdout

    return run
