"""Turn the options of `flags search` and `flags diff` into the compilers' lists of flags."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

from benchmarks.errors import InputError
from xla_flags.compilers import find_libtpu
from xla_flags.compilers.flag_lists.listed import FlagList
from xla_flags.compilers.flag_lists.of_jaxlib import jaxlib_flags
from xla_flags.compilers.flag_lists.of_libtpu import libtpu_flags
from xla_flags.compilers.installs import VERSION, version_numbers
from xla_flags.compilers.jaxlibs import find_jaxlib
from xla_flags.compilers.pythons import find_python

_LIBTPU_PREFIXES = ("0.0.", "0.1.dev")
_EXAMPLES = "`flags diff 0.9.2 0.10.2`, or `flags diff --libtpu 0.0.42.1 --libtpu 0.0.53.3`"


class CompilerChoice(NamedTuple):
    package: Literal["jaxlib", "libtpu"]
    version: str | None
    """This is None for the one that the Python has. For libtpu it may be a path."""
    python: str | None

    def flags(self) -> FlagList:
        """Raises NotCheckedError if the compiler cannot be installed, or does not give its flags."""
        if self.package == "jaxlib":
            return jaxlib_flags(find_jaxlib(self.version, python=self.python))
        return libtpu_flags(find_libtpu(self.version, python=self.python), find_python(self.python))


def one_list(jaxlib: str | None, libtpu: str | None, python: str | None) -> FlagList:
    if libtpu is None:
        return CompilerChoice("jaxlib", jaxlib, python).flags()
    if jaxlib is not None:
        raise InputError("--jaxlib and --libtpu each choose a list of flags. Give only one of them.")
    return CompilerChoice("libtpu", libtpu, python).flags()


def two_lists(
    versions: Sequence[str], jaxlibs: Sequence[str], libtpus: Sequence[str], pythons: Sequence[str]
) -> tuple[FlagList, FlagList]:
    """Return the old list and the new one. Two compilers stay in the order in which they were given."""
    choices = _named_choices(versions, jaxlibs, libtpus, pythons)
    if not 1 <= len(choices) <= 2:
        raise InputError(f"Name two compilers, or one to compare with the installed one. For example: {_EXAMPLES}.")
    if len({choice.package for choice in choices}) > 1:
        raise InputError("jaxlib and libtpu have different flags. Give two versions of the same one.")
    if len(choices) == 2:
        return choices[0].flags(), choices[1].flags()
    [named] = choices
    named_list = named.flags()
    installed_list = _installed_beside(named).flags()
    if _is_older(named_list, installed_list):
        return named_list, installed_list
    return installed_list, named_list


def _named_choices(
    versions: Sequence[str], jaxlibs: Sequence[str], libtpus: Sequence[str], pythons: Sequence[str]
) -> list[CompilerChoice]:
    if not (versions or jaxlibs or libtpus):
        return [CompilerChoice("jaxlib", None, python) for python in pythons]
    if len(pythons) > 1:
        raise InputError("With versions, --python is the one Python that runs them. Give it once, or give no version.")
    python = pythons[0] if pythons else None
    choices = [CompilerChoice("jaxlib", version, python) for version in jaxlibs]
    choices += [CompilerChoice("libtpu", version, python) for version in libtpus]
    # Arguments come last, so that `--jaxlib A B` goes from A to B.
    choices += [CompilerChoice(_package_of(version), version, python) for version in versions]
    return choices


def _installed_beside(named: CompilerChoice) -> CompilerChoice:
    """Return the compiler of the chosen Python. If that is the named one, or it has none, return slicebench's own."""
    if named.version is not None and find_python(named.python).package("jaxlib"):
        return CompilerChoice(named.package, None, named.python)
    return CompilerChoice(named.package, None, None)


def _package_of(version: str) -> Literal["jaxlib", "libtpu"]:
    if not VERSION.fullmatch(version):
        raise InputError(
            f"{version!r} is no version. Give one such as 0.10.2 for jaxlib, or 0.0.53.3 for libtpu. "
            "A path goes after --python or --libtpu."
        )
    return "libtpu" if version.startswith(_LIBTPU_PREFIXES) else "jaxlib"


def _is_older(first: FlagList, second: FlagList) -> bool:
    if first.version is None or second.version is None:
        return False
    return version_numbers(first.version) < version_numbers(second.version)
