"""Install a version of a compiler into the cache, once."""

import fcntl
import logging
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from importlib import metadata, util
from pathlib import Path

from xla_flags.compilers.pip_errors import failure_reason
from xla_flags.compilers.results import InstallError

VERSION = re.compile(r"\d+(?:\.\d+)+(?:\.\*|[a-z0-9.+]*)", re.ASCII)
_INSTALL_LIMIT_S = 900

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Package:
    name: str
    version: str
    """This is a version, or a series such as 0.0.42.*."""
    root: Path
    """Each version has a folder in this one."""
    main_file: str
    """A version's folder holds this file."""
    most_megabytes: int
    requirements: Sequence[str]
    """pip installs exactly these, and nothing that they depend on."""
    advice: str
    """This says what to do if pip fails."""
    python: str | None = None
    """The package is for this Python, or by default for the one that runs now."""

    def __str__(self) -> str:
        return f"{self.name} {self.version}"


def installed_folder(package: Package) -> Path:
    """Return the package's folder in the cache, and install it first if need be. Raises InstallError."""
    try:
        return _cached(package) or _install(package)
    except OSError as error:
        advice = "Set SLICEBENCH_CACHE to a folder with 2 GB free."
        raise InstallError(f"{package} could not be installed: {error}. {advice}") from error


def version_numbers(version: str) -> list[int]:
    """Return a key by which versions sort from the oldest to the newest."""
    return [int(number) for number in re.findall(r"\d+", version)]


def _cached(package: Package) -> Path | None:
    matching = []
    for folder in package.root.glob("[0-9]*"):
        if _matches(folder.name, package.version) and (folder / package.main_file).is_file():
            matching.append(folder)
    return max(matching, key=lambda folder: version_numbers(folder.name), default=None)


def _matches(version: str, wanted: str) -> bool:
    if wanted.endswith(".*"):
        return f"{version}.".startswith(wanted.removesuffix("*"))
    return version == wanted


def _install(package: Package) -> Path:
    """Install a version into the cache. Its folder appears by one rename, so it is either whole or absent."""
    root = package.root
    root.mkdir(parents=True, exist_ok=True)
    with (root / "install.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        installed_meanwhile = _cached(package)
        if installed_meanwhile:
            return installed_meanwhile
        _log.warning("Installing %s into %s, once. It takes up to %d MB.", package, root, package.most_megabytes)
        staging = root / "staging"
        shutil.rmtree(staging, ignore_errors=True)
        staging.mkdir()
        try:
            target = _pip_install(package, staging, lock.fileno())
            if not (target / package.main_file).is_file():
                file_name = Path(package.main_file).name
                raise InstallError(f"The package {package} holds no {file_name}. Choose another version.")
            destination = root / _version_in(target, package)
            if not (destination / package.main_file).is_file():
                shutil.rmtree(destination, ignore_errors=True)
                target.rename(destination)
            return destination
        finally:
            shutil.rmtree(staging, ignore_errors=True)


def _version_in(folder: Path, package: Package) -> str:
    for distribution in metadata.distributions(name=package.name, path=[str(folder)]):
        return distribution.version
    return package.version


def _pip_install(package: Package, staging: Path, lock: int) -> Path:
    def run(*command: str | Path) -> None:
        subprocess.run(
            command,
            env=os.environ | {"TMPDIR": str(staging), "PIP_REQUIRE_VIRTUALENV": "0", "PIP_USER": "0"},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
            check=True,
            timeout=_INSTALL_LIMIT_S,
            pass_fds=[lock],  # Should pip outlive us, the next install must wait for it.
        )

    python = Path(package.python or sys.executable)
    target = staging / "package"
    options = ("--no-deps", "--only-binary=:all:", "--no-cache-dir", "--no-input", "--disable-pip-version-check")
    try:
        # Environments that uv or pipx made have no pip, and another Python may be one of those.
        if package.python or util.find_spec("pip") is None:
            run(python, "-m", "venv", staging / "venv")
            python = staging / "venv/bin/python"
        run(python, "-m", "pip", "install", *options, "--target", target, *package.requirements)
    except subprocess.TimeoutExpired as error:
        raise InstallError(f"{package} was not installed within {_INSTALL_LIMIT_S} s. Try again.") from error
    except subprocess.CalledProcessError as error:
        reason = failure_reason(error.stderr.strip() or error.stdout)
        raise InstallError(f"{package} could not be installed: {reason}. {package.advice}") from error
    return target
