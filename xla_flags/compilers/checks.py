"""Check flags with XLA or libtpu.

Bad input raises FlagError. A check that cannot be made gives a result with the status `not_checked`.
"""

from collections.abc import Iterable
from dataclasses import asdict
from pathlib import Path

from xla_flags.compilers.cache import recall, remember, stamp
from xla_flags.compilers.diagnosis import diagnose
from xla_flags.compilers.libtpu import Libtpu, find_libtpu
from xla_flags.compilers.probing import GivenFlag, started_compiler
from xla_flags.compilers.pythons import Python, find_python
from xla_flags.compilers.results import Finding, InstallError, NotCheckedError, Result, cached_result
from xla_flags.errors import FlagError
from xla_flags.routing import Channel, variable_value

TIME_LIMIT_S = 120.0
"""This limit is for each compile. A search for the flags at fault makes a few dozen."""

# Programs written for 0.1.0 call check_tpu with these names and no topology. A new chip does not belong here.
_TOPOLOGIES_OF_0_1 = {
    "tpu-v4": "v4:2x2x1",
    "tpu-v5e": "v5e:2x2",
    "tpu-v5p": "v5p:2x2x1",
    "tpu-v6e": "v6e:2x2",
    "tpu-7x": "tpu7x:2x2x1",
}


def check_xla(
    platform: str, xla_flags: Iterable[str], *, python: str | Path | None = None, time_limit_s: float = TIME_LIMIT_S
) -> Result:
    """Check XLA_FLAGS for cpu or gpu, with the jaxlib of `python` or of this Python. A flag is one `--name=value`."""
    flags = _given("XLA_FLAGS", xla_flags)
    if platform == "cpu":
        target = "cpu"
        method = "parsed, and compiled for cpu"
    else:
        target = "parse"
        method = f"parsed only, not compiled for {platform}"
    try:
        if platform not in ("cpu", "gpu"):
            raise NotCheckedError(f"jaxlib checks flags for cpu and gpu, not for {platform}.")
        return _check(flags, find_python(python), None, target, method, time_limit_s)
    except NotCheckedError as error:
        return _not_checked("jaxlib of unknown version", method, error)


def check_tpu(
    generation: str,
    libtpu_flags: Iterable[str],
    xla_flags: Iterable[str] = (),
    *,
    topology: str | None = None,
    libtpu: str | Path | None = None,
    python: str | Path | None = None,
    time_limit_s: float = TIME_LIMIT_S,
) -> Result:
    """Check LIBTPU_INIT_ARGS and XLA_FLAGS for a generation such as tpu-v6e.

    `topology` is libtpu's name for the slice to compile for, such as v6e:2x2. `libtpu` is a choice for `find_libtpu`.
    """
    topology = topology or _TOPOLOGIES_OF_0_1.get(generation)
    flags = _given("LIBTPU_INIT_ARGS", libtpu_flags) + _given("XLA_FLAGS", xla_flags)
    method = f"parsed, and compiled for {generation}"
    try:
        if topology is None:
            raise NotCheckedError(f"Flags can be checked for {', '.join(_TOPOLOGIES_OF_0_1)}, not for {generation}.")
        return _check(flags, find_python(python), find_libtpu(libtpu, python=python), topology, method, time_limit_s)
    except NotCheckedError as error:
        return _not_checked(f"libtpu {libtpu or 'of unknown version'}", method, error)


def _check(
    flags: list[GivenFlag], python: Python, libtpu: Libtpu | None, target: str, method: str, time_limit_s: float
) -> Result:
    jaxlib = f"jaxlib {python.required('jaxlib').version}"
    name = f"{libtpu} with {jaxlib}" if libtpu else jaxlib
    key = (name, libtpu and stamp(libtpu.library), target, flags)
    known = recall(key, cached_result)
    if known:
        return known
    try:
        with started_compiler(python.executable, libtpu, target, time_limit_s) as compiler:
            findings, fix = diagnose(compiler, flags)
    except OSError as error:
        return _not_checked(name, method, f"The compiler could not be run: {error}")
    result = Result(name, method, findings, fix)
    if all(finding.kind != "not_checked" for finding in result.findings):
        remember(key, asdict(result))
    return result


def _given(channel: Channel, texts: Iterable[str]) -> list[GivenFlag]:
    flags = [GivenFlag(channel, text) for text in texts]
    for _, text in flags:
        name = text.partition("=")[0]
        # Compilers skip a word with no dashes, and everything after a bare "--", in silence.
        if not name.startswith("--") or name == "--" or name.split() != [name] or "\0" in text:
            raise FlagError(f"{text!r} is not one flag. Write it as --name=value.")
        variable_value(channel, [text])  # Raises for a value that the variable cannot hold.
    return flags


def _not_checked(compiler: str, method: str, why: object) -> Result:
    finding = Finding("not_checked", str(why), is_failed_install=isinstance(why, InstallError))
    return Result(compiler, method, (finding,))
