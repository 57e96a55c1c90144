"""This program asks the compiler. Its source is given to any Python that has jax, so it imports nothing of ours.

A compiler reads its flags once in a process, and importing JAX takes several times as long as the compile. So this
imports JAX once, and forks for each request. It reads a request as a line of JSON, and prints the child's exit status.
"""

import importlib
import json
import os
import resource
import signal
import sys
from pathlib import Path
from typing import Any, NoReturn


def import_modules(question: str | None) -> None:
    """The options need only jaxlib, and a version of it that was installed by name comes with no jax."""
    if question == "options":
        importlib.import_module("jaxlib.xla_client")
    else:
        importlib.import_module("jax")


def compile_for(target: str, options: dict[str, Any] | None = None) -> None:
    """`target` is a TPU topology, "cpu", or "parse" for no compile at all."""
    import jax
    import numpy as np
    from jax.experimental import topologies
    from jax.sharding import Mesh, NamedSharding, PartitionSpec

    devices = jax.devices("cpu")[:1]  # This makes jaxlib parse XLA_FLAGS.
    if target == "parse":
        return
    if target != "cpu":
        devices = topologies.get_topology_desc(target, "tpu").devices
    by_rows = NamedSharding(Mesh(np.array(devices), ("x",)), PartitionSpec("x"))
    matrix = jax.ShapeDtypeStruct((256, 256), jax.numpy.bfloat16, sharding=by_rows)
    jax.jit(lambda a, b: a @ b, out_shardings=by_rows).lower(matrix, matrix).compile(options)


def serialized_options() -> bytes:
    """Return the options that jaxlib makes of XLA_FLAGS, before the Python code of JAX changes any."""
    options = importlib.import_module("jaxlib.xla_client").CompileOptions()
    _ = options.executable_build_options.debug_options  # The first use of these makes jaxlib parse the flags.
    return bytes(options.SerializeAsString())


def flag_file(target: str) -> bytes:
    """Return the file in which libtpu writes the value of each of its flags, or nothing if it writes none."""
    folder = Path("dump").absolute()
    compile_for(target, {"xla_dump_to": str(folder)})
    files = sorted(folder.glob("*.flagfile"))
    return files[0].read_bytes() if files else b""


def compile_and_exit(request: dict[str, Any]) -> NoReturn:
    try:
        os.chdir(request["folder"])
        output = os.open("output", os.O_WRONLY | os.O_CREAT | os.O_APPEND)
        os.dup2(output, 1)
        os.dup2(output, 2)
        os.environ.update(request["variables"])
        signal.alarm(request["alarm_s"])  # This ends a hung compile even if the caller was killed.
        if request["question"] == "options":
            Path("answer").write_bytes(serialized_options())
        elif request["question"] == "flag_file":
            Path("answer").write_bytes(flag_file(request["target"]))
        else:
            compile_for(request["target"])
        Path("passed").touch()  # The exit status is not enough: --version exits with 0.
    except Exception as error:
        Path("error").write_text(str(error) or repr(error), encoding="utf-8", errors="replace")
    finally:
        os._exit(0)


def serve() -> None:
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    for line in sys.stdin:
        request = json.loads(line)
        import_modules(request["question"])
        child = os.fork()
        if child == 0:
            compile_and_exit(request)
        _, status = os.waitpid(child, 0)
        print("exit", os.waitstatus_to_exitcode(status), flush=True)


if __name__ == "__main__":
    serve()
