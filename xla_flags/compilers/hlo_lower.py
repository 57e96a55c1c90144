"""This program runs another one up to its ahead-of-time compile, and saves what that would have compiled.

Its source is given to any Python that has jax, so it imports nothing of ours. Its arguments are a folder, a time
limit in seconds, and what would follow `python` on the other program's command line. hlo_replay.py reads the folder.
"""

import json
import os
import resource
import runpy
import signal
import sys
import traceback
from collections.abc import Iterator
from importlib import import_module
from pathlib import Path
from typing import Any, NoReturn

# These are the numbers of fields in XLA's compile_options.proto.
_BUILD_OPTIONS = 3
_DEBUG_OPTIONS = 3
_VARINT = 0
_WITH_LENGTH = 2
_FIXED_SIZES = {1: 8, 5: 4}


class Interception:
    """Takes the place of JAX's compiler for the first `Lowered.compile`. Helper programs compile as usual."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._topology: dict[str, Any] | None = None

    def install(self) -> None:
        topologies: Any = import_module("jax.experimental.topologies")
        stages: Any = import_module("jax.stages")
        compiler: Any = import_module("jax._src.compiler")
        get_topology_desc = topologies.get_topology_desc
        compile_lowered = stages.Lowered.compile

        def noting_the_topology(*args: Any, **keywords: Any) -> Any:
            self._topology = {"args": args, "keywords": keywords}
            return get_topology_desc(*args, **keywords)

        def saving_instead(*args: Any, **keywords: Any) -> Any:
            compiler.backend_compile_and_load = self._save_and_exit
            return compile_lowered(*args, **keywords)

        if not hasattr(compiler, "backend_compile_and_load"):
            raise RuntimeError("This version of JAX does not let a lowered program be saved.")
        topologies.get_topology_desc = noting_the_topology
        stages.Lowered.compile = saving_instead

    def _save_and_exit(self, backend: Any, module: Any, devices: Any, options: Any, *_: Any) -> NoReturn:
        with (self._folder / "module").open("wb") as file:
            module.operation.write_bytecode(file=file)
        (self._folder / "options").write_bytes(without_debug_options(options.SerializeAsString()))
        facts = {
            "name": module.operation.attributes["sym_name"].value,
            "topology": self._topology,
            "device_ids": [device.id for device in devices],
        }
        (self._folder / "facts.json").write_text(json.dumps(facts))
        os._exit(0)


def without_debug_options(options: bytes) -> bytes:
    """The debug options hold this process's XLA_FLAGS. Without them, the process that loads the rest uses its own."""
    kept = b""
    for number, whole, content in _fields(options):
        if number == _BUILD_OPTIONS:
            inner = b"".join(field for its_number, field, _ in _fields(content) if its_number != _DEBUG_OPTIONS)
            kept += _as_varint(number << 3 | _WITH_LENGTH) + _as_varint(len(inner)) + inner
        else:
            kept += whole
    return kept


def _fields(message: bytes) -> Iterator[tuple[int, bytes, bytes]]:
    """Yield the number, the whole bytes and the content of each field. The user's Python may have no protobuf."""
    start = 0
    while start < len(message):
        tag, content_start = _read_varint(message, start)
        wire_type = tag & 7
        if wire_type == _VARINT:
            _, end = _read_varint(message, content_start)
        elif wire_type == _WITH_LENGTH:
            length, content_start = _read_varint(message, content_start)
            end = content_start + length
        else:
            end = content_start + _FIXED_SIZES[wire_type]
        yield tag >> 3, message[start:end], message[content_start:end]
        start = end


def _read_varint(data: bytes, position: int) -> tuple[int, int]:
    """Return the number at this position, and the position after it."""
    number = 0
    shift = 0
    while data[position] & 0x80:
        number |= (data[position] & 0x7F) << shift
        shift += 7
        position += 1
    return number | data[position] << shift, position + 1


def _as_varint(number: int) -> bytes:
    written = bytearray()
    while number > 0x7F:
        written.append(number & 0x7F | 0x80)
        number >>= 7
    written.append(number)
    return bytes(written)


def run_as_python_would(arguments: list[str]) -> None:
    if arguments[0] == "-m":
        sys.argv = arguments[1:]
        runpy.run_module(arguments[1], run_name="__main__", alter_sys=True)
    elif arguments[0] == "-c":
        sys.argv = ["-c", *arguments[2:]]
        exec(arguments[1], {"__name__": "__main__"})
    else:
        sys.argv = arguments
        sys.path.insert(0, str(Path(arguments[0]).parent))
        runpy.run_path(arguments[0], run_name="__main__")


def main(folder: Path, alarm_s: int, arguments: list[str]) -> None:
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    signal.alarm(alarm_s)  # This ends the program even if the caller was killed.
    try:
        Interception(folder).install()
        run_as_python_would(arguments)
    except Exception as error:
        (folder / "error").write_text("".join(traceback.format_exception_only(error)), "utf-8", errors="replace")
        os._exit(1)


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]), sys.argv[3:])
