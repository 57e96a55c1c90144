"""Choose a jaxlib: the one that a Python has, or a version that is installed into the cache for it."""

import sys
from dataclasses import dataclass
from pathlib import Path

from xla_flags.compilers.cache import cache_folder
from xla_flags.compilers.installs import VERSION, Package, installed_folder
from xla_flags.compilers.pythons import Python, binary_tag, find_python
from xla_flags.compilers.results import NotCheckedError
from xla_flags.errors import FlagError

# XLA is in the first of these files that exists. The others held it in older versions.
_LIBRARIES = ("libjax_common.so", "libjax_common.dylib", "_jax.so", "xla_extension.so")
# jaxlib imports these as it loads. It also depends on SciPy, which reading its flags does not need.
_IMPORTED_PACKAGES = ("numpy", "ml_dtypes")


@dataclass(frozen=True)
class Jaxlib:
    version: str
    library: Path
    python: str
    packages: Path | None = None
    """This is its folder in the cache, or None if it is the Python's own."""

    def __str__(self) -> str:
        return f"jaxlib {self.version}"


def find_jaxlib(version: str | None = None, *, python: str | Path | None = None) -> Jaxlib:
    """Return the jaxlib of `python` or of this Python. A version that it does not have is installed for it, once.

    Raises FlagError for a version that means nothing, and NotCheckedError if there is no such jaxlib to be had.
    """
    if version is not None and not VERSION.fullmatch(version):
        raise FlagError(f"{version!r} is no version of jaxlib. Give one such as 0.10.2, or a series such as '0.9.*'.")
    chosen = find_python(python)
    own = chosen.package("jaxlib")
    if version is None or (own and own.version == version):
        return _jaxlib_of(chosen, None)
    folder = installed_folder(_package(version, chosen))
    return _jaxlib_of(Python(chosen.executable, (str(folder),)), folder)


def _package(version: str, python: Python) -> Package:
    other_python = None
    if python.executable != sys.executable:
        other_python = python.executable
    return Package(
        name="jaxlib",
        version=version,
        root=cache_folder() / "jaxlib" / binary_tag(python),
        main_file="jaxlib/xla_client.py",
        most_megabytes=500,
        requirements=[f"jaxlib=={version}", *_IMPORTED_PACKAGES],
        advice=(
            "Check the version and the network. Each jaxlib is built for only some versions of Python, "
            "and --python chooses another one."
        ),
        python=other_python,
    )


def _jaxlib_of(python: Python, packages: Path | None) -> Jaxlib:
    distribution = python.required("jaxlib")
    folder = Path(str(distribution.locate_file("jaxlib")))
    for name in _LIBRARIES:
        if (folder / name).is_file():
            return Jaxlib(distribution.version, folder / name, python.executable, packages)
    raise NotCheckedError(f"{folder} has none of {', '.join(_LIBRARIES)}, so its flags cannot be read.")
