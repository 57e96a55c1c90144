"""Ask the real compilers whether they take a set of flags. No accelerator is needed, and this process loads no JAX."""

from xla_flags.compilers.checks import TIME_LIMIT_S, check_tpu, check_xla
from xla_flags.compilers.environment import compile_environment
from xla_flags.compilers.libtpu import Libtpu, find_libtpu, libtpu_of_build, one_try_per_install
from xla_flags.compilers.results import Finding, Fix, InstallError, NotCheckedError, Result

__all__ = [
    "TIME_LIMIT_S",
    "Finding",
    "Fix",
    "InstallError",
    "Libtpu",
    "NotCheckedError",
    "Result",
    "check_tpu",
    "check_xla",
    "compile_environment",
    "find_libtpu",
    "libtpu_of_build",
    "one_try_per_install",
]
