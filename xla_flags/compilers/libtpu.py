"""Choose a libtpu by version or by path, and install a version once."""

import mmap
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path

from xla_flags.compilers.cache import cache_folder, recall, remember, stamp
from xla_flags.compilers.installs import VERSION, Package, installed_folder
from xla_flags.compilers.pythons import Python, find_python
from xla_flags.compilers.results import InstallError, NotCheckedError
from xla_flags.errors import FlagError

_LIBRARY = "libtpu/libtpu.so"
# JAX's docs/installation.md and MaxText's setup.sh give this page to pip, as --find-links.
_NIGHTLY_INDEX = "https://storage.googleapis.com/jax-releases/libtpu_releases.html"
_OLD_NIGHTLY_PREFIX = "0.1.dev"

_failed_installs: ContextVar[dict[str, str]] = ContextVar("failed_installs")


@dataclass(frozen=True)
class Libtpu:
    library: Path
    version: str | None
    """This is None for a file that is not part of a package."""

    def __str__(self) -> str:
        return f"libtpu {self.version}" if self.version else f"libtpu of unknown version at {self.library}"


@contextmanager
def one_try_per_install() -> Iterator[dict[str, str]]:
    """Within this block, a version of libtpu that could not be installed is not tried again by this thread.

    A command enters it once, so the next command in the same process tries again. A block within another shares the
    outer block's failures. It yields the reasons for the failures so far, by version.
    """
    token = _failed_installs.set(_failed_installs.get({}))
    try:
        yield _failed_installs.get()
    finally:
        _failed_installs.reset(token)


def find_libtpu(choice: str | Path | None = None, *, python: str | Path | None = None) -> Libtpu:
    """Return the chosen libtpu, and install it first if need be.

    `choice` is a version, a series such as 0.0.42.*, or the path of libtpu.so or of a folder that holds it.
    With no choice it is the one that JAX would load, else the version that the installed jax asks for.
    Raises FlagError for a choice that means nothing, and InstallError when the version cannot be installed.
    """
    choice = choice or os.environ.get("TPU_LIBRARY_PATH") or _default(find_python(python))
    if isinstance(choice, str) and VERSION.fullmatch(choice):
        return _of_version(choice)
    return _at(Path(choice).expanduser())


def libtpu_of_build(build: str) -> Libtpu | None:
    """Return the version in the cache whose log line is `build`: "Built on ... (SECONDS) cl/NUMBER"."""
    change = re.search(r"\bcl/(\d{6,})", build)
    if change is None:
        return None
    libraries = sorted((cache_folder() / "libtpu").glob(f"[0-9]*/{_LIBRARY}"))
    matching = [library for library in libraries if _holds(library, change[1])]
    return _at(matching[0]) if len(matching) == 1 else None


def _holds(library: Path, number: str) -> bool:
    key = ("holds", stamp(library), number)
    found = recall(key, bool)
    if found is None:
        with library.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
            found = content.find(f"{number}\0".encode()) >= 0
        remember(key, found)
    return found


def _default(python: Python) -> str | Path:
    installed = python.package("libtpu")
    if installed:
        return Path(str(installed.locate_file(_LIBRARY)))
    jax = python.required("jax")
    for requirement in jax.requires or ():
        wanted = re.match(rf"libtpu *== *({VERSION.pattern})", requirement)
        if wanted:
            return wanted[1]
    raise NotCheckedError(f"jax {jax.version} names no version of libtpu. Choose one.")


def _at(path: Path) -> Libtpu:
    library = next((file for file in (path, path / "libtpu.so", path / _LIBRARY) if file.is_file()), None)
    if library is None:
        raise FlagError(
            f"{str(path)!r} is no libtpu. Give a version such as 0.0.53.3, or the path of libtpu.so or of its folder."
        )
    library = library.resolve()
    if library.match(_LIBRARY):
        for package in metadata.distributions(name="libtpu", path=[str(library.parent.parent)]):
            return Libtpu(library, package.version)
    return Libtpu(library, version=None)


def _of_version(wanted: str) -> Libtpu:
    failures = _failed_installs.get({})
    if wanted in failures:
        raise InstallError(failures[wanted])
    name_for_pip = "libtpu-nightly" if wanted.startswith(_OLD_NIGHTLY_PREFIX) else "libtpu"
    package = Package(
        name="libtpu",
        version=wanted,
        root=cache_folder() / "libtpu",
        main_file=_LIBRARY,
        most_megabytes=800,
        requirements=[f"{name_for_pip}=={wanted}"],
        advice=_advice(wanted),
    )
    try:
        return _at(installed_folder(package))
    except InstallError as error:
        failures[wanted] = str(error)
        raise


def _advice(wanted: str) -> str:
    if ".dev" not in wanted and "nightly" not in wanted:
        return "Check the version and the network, or give the path of a libtpu.so. It exists for x86-64 Linux only."
    return (
        "This is a nightly build, and Google publishes those on a page of its own, not on PyPI. To install it from "
        f"there, set PIP_FIND_LINKS={_NIGHTLY_INDEX} and run this again. Or give --libtpu the path of your image's "
        "libtpu.so, or a released version, which may refuse other flags."
    )
