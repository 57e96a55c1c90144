"""This program compiles what hlo_lower.py saved under many sets of flags, and takes a digest of each optimised HLO.

Its source is given to any Python that has jax, so it imports nothing of ours. A compiler reads its flags once in a
process, so this imports JAX once and forks for each set. Its one argument is a JSON file with the requests.
"""

import hashlib
import json
import os
import resource
import shutil
import signal
import sys
import time
from importlib import import_module
from pathlib import Path
from typing import Any, NoReturn

import jax
from jax.experimental import topologies

# On a TPU, the later after_optimizations.txt takes more than one form for the same program.
_HLO_FILES = ("*after_optimizations_before_buffer_assignment.txt", "*.cpu_after_optimizations.txt")
_END_OF_THE_HLO_STAGE = "*after_optimizations-memory-usage-report.txt"
_POLL_S = 0.02


def compile_saved(saved: Path) -> None:
    facts = json.loads((saved / "facts.json").read_text())
    topology = facts["topology"]
    all_devices: list[Any]
    if topology:
        all_devices = topologies.get_topology_desc(*topology["args"], **topology["keywords"]).devices
    else:
        all_devices = jax.devices("cpu")
    by_id = {device.id: device for device in all_devices}
    devices = tuple(by_id[device_id] for device_id in facts["device_ids"])

    xla_client = import_module("jax._src.lib").xla_client
    mlir = import_module("jax._src.interpreters.mlir")
    compiler = import_module("jax._src.compiler")
    options = xla_client.CompileOptions.ParseFromString((saved / "options").read_bytes())
    # The first use of the debug options fills them in from XLA_FLAGS.
    options.executable_build_options.debug_options.xla_detailed_logging = False
    with mlir.make_ir_context():
        module = mlir.ir.Module.parse((saved / "module").read_bytes())
        compiler.backend_compile_and_load(devices[0].client, module, xla_client.DeviceList(devices), options, ())


def compile_and_exit(saved: Path, request: dict[str, Any], alarm_s: int) -> NoReturn:
    try:
        os.chdir(request["folder"])
        output = os.open("output", os.O_WRONLY | os.O_CREAT | os.O_APPEND)
        os.dup2(output, 1)
        os.dup2(output, 2)
        os.environ.update(request["variables"])
        signal.alarm(alarm_s)
        compile_saved(saved)
    except Exception as error:
        Path("error").write_text(str(error) or repr(error), encoding="utf-8", errors="replace")
    finally:
        os._exit(0)


def finished_hlo(dump: Path) -> bytes | None:
    """Return the optimised HLO, once the HLO stage is over and all of it is written."""
    files = [file for pattern in _HLO_FILES for file in sorted(dump.glob(pattern))]
    if not files or not any(dump.glob(_END_OF_THE_HLO_STAGE)):
        return None
    # jaxlib 0.11 writes its dumps side by side, so the report may come first. The entry computation comes last.
    text = files[0].read_bytes()
    entry = text.find(b"\nENTRY ")
    if entry < 0:
        return None
    end = text.find(b"\n}", entry)
    return text[:end] if end > 0 else None


def is_over(child: int, folder: Path) -> bool:
    """Return whether this compile has ended. It is ended here after the HLO stage, since the rest takes far longer."""
    ended, status = os.waitpid(child, os.WNOHANG)
    hlo = finished_hlo(folder / "dump")
    if not (ended or hlo):
        return False
    if ended:
        (folder / "status").write_text(str(os.waitstatus_to_exitcode(status)))
    else:
        os.kill(child, signal.SIGKILL)
        os.waitpid(child, 0)
    if hlo:
        (folder / "draft").write_text(hashlib.sha256(hlo).hexdigest())
        (folder / "draft").rename(folder / "digest")
    shutil.rmtree(folder / "dump", ignore_errors=True)
    return True


def main(work: dict[str, Any]) -> None:
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    signal.alarm(work["alarm_s"])  # This ends the program even if the caller was killed.
    waiting = list(work["requests"])
    running: dict[int, Path] = {}
    while waiting or running:
        while waiting and len(running) < work["at_once"]:
            request = waiting.pop(0)
            child = os.fork()
            if child == 0:
                compile_and_exit(Path(work["saved"]), request, work["alarm_of_one_s"])
            running[child] = Path(request["folder"])
        time.sleep(_POLL_S)
        running = {child: folder for child, folder in running.items() if not is_over(child, folder)}


if __name__ == "__main__":
    main(json.loads(Path(sys.argv[1]).read_text()))
