"""A stand-in for jax and libtpu, which compiles nothing. It logs what it is sent, and prints libtpu's messages.

Tests install this file as the package `jax`. The libtpu.so that it loads is a text file that holds a version.
"""

import contextlib
import json
import math
import os
import sys
import time
from pathlib import Path
from types import SimpleNamespace

FUSION = "xla_tpu_enable_async_collective_fusion"
FUSE_ALL_GATHER = f"{FUSION}_fuse_all_gather"
ASYNC_ALL_GATHER = "xla_enable_async_all_gather"
VMEM_LIMIT = "xla_tpu_scoped_vmem_limit_kib"
RNG = "xla_tpu_spmd_rng_bit_generator_unsafe"
DEPRECATED = "xla_sc_enable_instruction_fusion"
LAUNCH_BARRIER = "xla_tpu_use_enhanced_launch_barrier"
TRI_STATE = "xla_tpu_aggressive_opt_barrier_removal"
RATIO = "xla_tpu_scripted_ratio"
UNLISTED = "megascale_grpc_premap_memory_bytes"
# These have the forms of a real flag file's values, but they are made up.
SHARED_DEFAULTS = {
    FUSION: "true",
    ASYNC_ALL_GATHER: "auto",
    VMEM_LIMIT: "-1",
    RNG: "false",
    LAUNCH_BARRIER: "false",
    TRI_STATE: "'false'",
    RATIO: "0.5",
    "xla_tpu_scripted_file": "",
}
OLD_DEFAULTS = SHARED_DEFAULTS | {FUSE_ALL_GATHER: "true", "xla_tpu_overlap_compute_collective_tc": "true"}
NEW_DEFAULTS = SHARED_DEFAULTS | {FUSE_ALL_GATHER: "false", "xla_tpu_scripted_novelty": "4"}
LIBTPU_FLAGS = {
    LAUNCH_BARRIER,
    TRI_STATE,
    RATIO,
    UNLISTED,
    FUSION,
    FUSE_ALL_GATHER,
    f"{FUSION}_multiple_steps",
    "xla_tpu_overlap_compute_collective_tc",
    ASYNC_ALL_GATHER,
    VMEM_LIMIT,
    RNG,
    DEPRECATED,
    "flagfile",
    "version",
}
XLA_FLAGS = {"xla_disable_hlo_passes", "xla_dump_hlo_as_text", "xla_dump_to"}
FLAGS_THAT_CHANGE_HLO = (VMEM_LIMIT, ASYNC_ALL_GATHER)
GENERATIONS_WITHOUT_FUSION = ("v5p", "v6e")
LAST_VERSION_WITH_FUSION = [0, 0, 42, 1]

FUSION_REFUSAL = (
    "FAILED_PRECONDITION: Continuation fusion for AllGather is enabled on platform ghostlite (variant: ), but it is "
    "not supported/recommended on platforms other than TPU v5e, and this might lead to many errors including but not "
    f"limited to: incorrect results, hang, SDC, etc. Please disable it with {FUSION}=false"
)
OUT_OF_MEMORY = (
    "RESOURCE_EXHAUSTED: E1000: CompileTimeHbmOom: Ran out of memory on HBM, the total memory required for HLO "
    "temporaries (42.57G) exceeds available HBM (31.24G)."
)
LOG_PREFIX = "1225 05:14:17.733002 1234 flags.cc:1]"
MOST_WEIGHTS = 10**10
GIB = 2**30


class JaxRuntimeError(RuntimeError):
    pass


class CompiledMemoryStats:
    """The arguments, the outputs that do not reuse them and the temporaries add up to 4 GiB."""

    peak_memory_in_bytes = int(os.environ.get("SCRIPTED_PEAK_GIB", "1")) * GIB

    def __str__(self):
        return (
            f"CompiledMemoryStats(generated_code_size_in_bytes=512, argument_size_in_bytes={2 * GIB}, "
            f"output_size_in_bytes={3 * GIB}, alias_size_in_bytes={2 * GIB}, temp_size_in_bytes={GIB}, "
            "host_generated_code_size_in_bytes=0, host_argument_size_in_bytes=7, host_output_size_in_bytes=7, "
            "host_alias_size_in_bytes=0, host_temp_size_in_bytes=7)"
        )


_loaded = SimpleNamespace(generation=None, version=None, flags={})


def _flags_in(variable):
    flags = {}
    for word in os.environ[variable].split():
        name, _, value = word.removeprefix("--").partition("=")
        flags[name] = value
    return flags


def _end_process(lines, status=1):
    print("\n".join(lines), file=sys.stderr, flush=True)
    os._exit(status)


def devices(platform):
    unknown = [f"--{name}={value}" for name, value in _flags_in("XLA_FLAGS").items() if name not in XLA_FLAGS]
    if unknown:
        _end_process([f"F{LOG_PREFIX} Unknown flag in XLA_FLAGS: {' '.join(unknown)}"])
    return [SimpleNamespace(platform=platform)]


def get_topology_desc(topology, platform, **options):
    """Logs the request, and loads libtpu, which parses its flags."""
    request = {
        "topology": topology,
        "platform": platform,
        "options": options,
        "argv": sys.orig_argv,
        "variables": dict(os.environ),
    }
    with Path(os.environ["SCRIPTED_LOGS"], "compiler").open("ab", buffering=0) as log:
        log.write(f"{json.dumps(request)}\n".encode())  # One write keeps apart the lines of compiles that run at once.

    library = Path(os.environ["TPU_LIBRARY_PATH"])
    fields = library.read_text().split("\0")
    if fields[0] != "scripted libtpu":
        raise JaxRuntimeError(f"INTERNAL: Failed to open {library}: invalid ELF header")
    _loaded.version = [int(number) for number in fields[1].split(".")]
    _loaded.generation, _, shape = topology.partition(":")
    _loaded.flags = _flags_in("LIBTPU_INIT_ARGS")
    _parse(_loaded.flags)
    chips = math.prod(int(side) for side in shape.split("x")) * options.get("num_slices", 1)
    return SimpleNamespace(devices=[_device(platform, number) for number in range(chips)])


def _device(platform, number):
    return SimpleNamespace(platform=platform, id=number, client=None)


def _parse(flags):
    errors = []
    for name, value in flags.items():
        if name not in LIBTPU_FLAGS:
            errors.append(f"ERROR: Unknown command line flag '{name}'")
        elif name == ASYNC_ALL_GATHER and value not in ("true", "false"):
            errors.append(f"ERROR: Illegal value '{value}' specified for flag '{name}'")
        elif name == "flagfile" and not Path(value).exists():
            errors.append(f"ERROR: Can't open flagfile {value}")
    if errors:
        _end_process(errors)
    if "version" in flags:
        _end_process(["Built on Dec 8 2026 04:25:50 (1796732750)"], status=0)


def _refuses_fusion():
    flags = _loaded.flags
    if _loaded.generation not in GENERATIONS_WITHOUT_FUSION or _loaded.version <= LAST_VERSION_WITH_FUSION:
        return False
    return flags.get(FUSE_ALL_GATHER) == flags.get(ASYNC_ALL_GATHER) == "true" and flags.get(FUSION) != "false"


def compile_program(weights=0):
    if _refuses_fusion():
        raise JaxRuntimeError(FUSION_REFUSAL)
    if _loaded.flags.get(VMEM_LIMIT) == "1":
        raise JaxRuntimeError("RESOURCE_EXHAUSTED: Ran out of memory in memory space vmem.")
    if weights > MOST_WEIGHTS:
        raise JaxRuntimeError(OUT_OF_MEMORY)
    if _loaded.flags.get(DEPRECATED) == "false":
        warning = f"W{LOG_PREFIX} [DEPRECATED_XLA_TPU_FLAG_USE] These flags are deprecated:\nname: {DEPRECATED}\n"
        Path(os.environ["TPU_LOG_DIR"], "tpu_driver.WARNING").write_text(warning)
    return SimpleNamespace(memory_analysis=CompiledMemoryStats)


class Module:
    """A lowered program. Its bytecode is its number of weights."""

    def __init__(self, weights):
        self.weights = int(weights)
        self.operation = self
        self.attributes = {"sym_name": SimpleNamespace(value="jit_train_step")}

    def write_bytecode(self, file):
        file.write(str(self.weights).encode())


class CompileOptions:
    def __init__(self, serialized=b""):
        self.executable_build_options = SimpleNamespace(debug_options=SimpleNamespace())

    def SerializeAsString(self):
        return b""


class Lowered:
    def __init__(self, weights=0):
        self._module = Module(weights)

    def compile(self, compiler_options=None):
        if compiler_options:
            _dump_flag_file(Path(compiler_options["xla_dump_to"]))
        return compiler.backend_compile_and_load(None, self._module, [_device("tpu", 0)], CompileOptions(), ())


def _dump_flag_file(folder):
    """Writes a line for each flag, with the value that it was given or else its default."""
    folder.mkdir()
    if os.environ.get("SCRIPTED_NO_FLAG_FILE"):
        return
    defaults = OLD_DEFAULTS if _loaded.version <= LAST_VERSION_WITH_FUSION else NEW_DEFAULTS
    values = defaults | _loaded.flags | {"xla_dump_to": folder}
    lines = [f"--{name}={value}\n" for name, value in values.items()]
    (folder / "module_0001.jit__lambda.flagfile").write_text("".join(lines))


def _compile_and_load(backend, module, devices, options, host_callbacks):
    if "xla_dump_hlo_module_re" not in _flags_in("XLA_FLAGS"):
        return compile_program(module.weights)
    needed_flag = os.environ.get("SCRIPTED_HANG_WITHOUT")
    if needed_flag and needed_flag not in _loaded.flags:
        time.sleep(600)
    compile_program(module.weights)
    _dump_hlo(Path(_flags_in("XLA_FLAGS")["xla_dump_to"]))
    time.sleep(600)  # Code generation takes minutes.
    return None


def _dump_hlo(folder):
    """Writes libtpu's three files. Its after_optimizations.txt takes more than one form for the same program."""
    program = [_loaded.flags.get(name) for name in FLAGS_THAT_CHANGE_HLO]
    if os.environ.get("SCRIPTED_UNSTABLE_HLO"):
        program.append(os.getpid())
    texts = {
        "after_optimizations_before_buffer_assignment.txt": program,
        "after_optimizations.txt": [*program, os.getpid()],
        "after_optimizations-memory-usage-report.txt": "",
    }
    folder.mkdir()
    for name, text in texts.items():
        (folder / f"module_0001.jit_train_step.{name}").write_text(f"HloModule step\n\nENTRY main {{\n  {text}\n}}\n")


def jit(function, **options):
    def lower(state, *others):
        return Lowered(sum(math.prod(array.shape) for array in getattr(state, "weights", {}).values()))

    return SimpleNamespace(lower=lower)


def ShapeDtypeStruct(shape, dtype, sharding=None):
    return SimpleNamespace(shape=shape)


def _mesh(laid_out, axes):
    return SimpleNamespace(shape=dict.fromkeys(axes, 1))


def _nothing(*args, **options):
    return None


# The probe and the builtin trainer import these names, and do nothing with their results that matters here.
Array = object
numpy = SimpleNamespace(bfloat16="bfloat16")
compiler = SimpleNamespace(backend_compile_and_load=_compile_and_load)
topologies = SimpleNamespace(get_topology_desc=get_topology_desc)
if __name__ == "jax":  # A test that imports this file for its messages keeps the real JAX.
    sys.modules["jax.numpy"] = numpy
    sys.modules["jax.sharding"] = SimpleNamespace(
        Mesh=_mesh, NamedSharding=_nothing, PartitionSpec=_nothing, Sharding=object
    )
    sys.modules["jax.experimental"] = SimpleNamespace(
        topologies=topologies,
        mesh_utils=SimpleNamespace(create_device_mesh=_nothing, create_hybrid_device_mesh=_nothing),
    )
    sys.modules["jax.experimental.topologies"] = topologies
    sys.modules["jax.stages"] = SimpleNamespace(Lowered=Lowered)
    sys.modules["jax._src.compiler"] = compiler
    sys.modules["jax._src.lib"] = SimpleNamespace(
        xla_client=SimpleNamespace(DeviceList=tuple, CompileOptions=SimpleNamespace(ParseFromString=CompileOptions))
    )
    sys.modules["jax._src.interpreters.mlir"] = SimpleNamespace(
        make_ir_context=contextlib.nullcontext, ir=SimpleNamespace(Module=SimpleNamespace(parse=Module))
    )
