"""Make the environment in which a process compiles ahead of time with exactly the given flags."""

import os
import re
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from xla_flags.compilers.libtpu import Libtpu
from xla_flags.routing import variable_value

_AMBIENT = ("JAX_", "XLA_", "TPU_", "LIBTPU_", "MEGASCALE_", "PJRT_", "TF_CPP_")
_DUMP_FOLDER = re.compile(r"\A(--\w+_dump_(?:to|dir|directory))=.+", re.DOTALL)
_FIXED = {
    "JAX_PLATFORMS": "cpu",
    # A cached executable would skip the compiler.
    "JAX_ENABLE_COMPILATION_CACHE": "false",
    # libtpu and google-auth would ask the cloud metadata server.
    "TPU_SKIP_MDS_QUERY": "1",
    "NO_GCE_CHECK": "true",
    # libtpu's machine-wide lock guards the chips, which a compile does not open.
    "ALLOW_MULTIPLE_LIBTPU_LOAD": "1",
    # Without these libtpu prints errors. They need not match the topology that is compiled for.
    "TPU_ACCELERATOR_TYPE": "v6e-4",
    "TPU_WORKER_HOSTNAMES": "localhost",
}


@contextmanager
def compile_environment(
    libtpu: Libtpu | None, libtpu_flags: Iterable[str] = (), xla_flags: Iterable[str] = ()
) -> Iterator[dict[str, str]]:
    """Yield a whole environment for a subprocess that ends within the block. Any number of them may run at once.

    libtpu's logs, and the dumps that flags ask for, go to a folder that is removed at the end of the block.
    """
    inherited = {name: value for name, value in os.environ.items() if not name.startswith(_AMBIENT)}
    chosen = {"TPU_LIBRARY_PATH": str(libtpu.library)} if libtpu else {}
    with tempfile.TemporaryDirectory(prefix="slicebench-compile-") as scratch:
        yield inherited | _FIXED | chosen | flag_variables(libtpu_flags, xla_flags, Path(scratch))


def names_a_dump_folder(flag: str) -> bool:
    """Say whether `flag_variables` replaces this flag's value."""
    return bool(_DUMP_FOLDER.match(flag))


def flag_variables(libtpu_flags: Iterable[str], xla_flags: Iterable[str], scratch: Path) -> dict[str, str]:
    """Return the variables that carry the flags. Dumps that flags ask for are sent to `scratch`."""

    def dumping_to_scratch(flag: str) -> str:
        return _DUMP_FOLDER.sub(lambda match: f"{match[1]}={scratch / 'dump'}", flag)

    return {
        "LIBTPU_INIT_ARGS": variable_value("LIBTPU_INIT_ARGS", map(dumping_to_scratch, libtpu_flags)),
        "XLA_FLAGS": variable_value("XLA_FLAGS", map(dumping_to_scratch, xla_flags)),
        "TPU_LOG_DIR": str(scratch),
    }
