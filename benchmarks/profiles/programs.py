"""Count what a compiled program does in one run: its collectives, fusions, matrix products and recomputation."""

import re
from collections import Counter
from dataclasses import dataclass, field

from benchmarks.profiles.hlo_text import HloModule, Instruction, array_sizes
from benchmarks.profiles.origins import phase_of
from benchmarks.profiles.parts import MATMUL_KERNEL, MATMUL_OPCODES

_COLLECTIVE = re.compile(
    r"(?P<kind>all-(reduce|gather|to-all)|reduce-scatter|ragged-all-to-all|collective-(permute|broadcast)|send|recv)"
    r"(?P<start>-start)?"
)
_TRIP_COUNT = re.compile(r'"?known_trip_count"?[:=]\{"?n"?[:=]"?(\d+)')
_IS_SYNC = re.compile(r'"is_sync":\s*true')
_CUSTOM_CALL_TARGET = re.compile(r'custom_call_target="([^"]*)"')
_PATH = re.compile(r'op_name="([^"]*)"')
_CHAIN = re.compile(r'chain_id="(\d+)"')
_TOTAL_MEMORY = re.compile(r"^(?:Memory Space: (?P<space>.*)\n)?Total bytes(?: used)?: (?P<bytes>\d+)", re.M)
_NO_WORK = ("parameter", "constant", "tuple", "get-tuple-element", "bitcast")


@dataclass
class Collectives:
    """The collectives of one kind."""

    count: int = 0
    bytes: int = 0
    """The size of their results on one device."""
    asynchronous: int = 0


@dataclass
class ProgramFacts:
    """An op within a loop counts once for each trip."""

    name: str
    digest: str
    collectives: dict[str, Collectives] = field(default_factory=dict)
    fusions: int = 0
    matmuls: int = 0
    recomputed_ops: int = 0
    has_uncounted_loops: bool = False
    """Whether the dump lacks the trips of some loop, whose ops then count once."""


def facts_of(module: HloModule) -> ProgramFacts:
    facts = ProgramFacts(module.name, module.digest)
    runs = Counter({module.entry: 1})
    asynchronous: set[str] = set()
    fused: set[str] = set()
    chains: set[str] = set()
    for name in reversed(module.computations):
        for instruction in module.computations[name] if runs[name] else ():
            trips = _trips(instruction, facts)
            for called in _computations_run_by(instruction):
                runs[called] += runs[name] * trips
                if name in asynchronous or _starts_something(instruction):
                    asynchronous.add(called)
                if instruction.opcode == "fusion":
                    fused.add(called)
            if _is_new_collective(instruction, chains):
                _count_collective(facts, instruction, runs[name], name in asynchronous)
            if _is_matmul(instruction):
                facts.matmuls += runs[name]
            if name not in fused:
                _count_op(facts, instruction, runs[name])
    return facts


def memory_in(report: str) -> dict[str, int]:
    """Return the bytes that a memory usage report gives for each memory space. The first is the device's main one."""
    return {total["space"] or "default": int(total["bytes"]) for total in _TOTAL_MEMORY.finditer(report)}


def _computations_run_by(instruction: Instruction) -> list[str]:
    """The end of an asynchronous op may name its computation again, and a reduction's function is no op of its own."""
    if instruction.opcode in ("fusion", "while", "call", "conditional", "async-start"):
        return instruction.called
    return []


def _trips(instruction: Instruction, facts: ProgramFacts) -> int:
    if instruction.opcode != "while":
        return 1
    known = _TRIP_COUNT.search(instruction.rest)
    if known:
        return int(known[1])
    facts.has_uncounted_loops = True
    return 1


def _starts_something(instruction: Instruction) -> bool:
    """A TPU makes a collective asynchronous by spreading it over fusions, which have names of their own."""
    if instruction.opcode == "async-start":
        return not _IS_SYNC.search(instruction.rest)
    return instruction.name.startswith("async-collective-")


def _is_new_collective(instruction: Instruction, chains: set[str]) -> bool:
    """Each of those fusions repeats the collective, with one chain id."""
    if not _COLLECTIVE.fullmatch(instruction.opcode):
        return False
    chain = _CHAIN.search(instruction.rest)
    if not chain:
        return True
    is_new = chain[1] not in chains
    chains.add(chain[1])
    return is_new


def _count_collective(facts: ProgramFacts, instruction: Instruction, runs: int, is_within_async: bool) -> None:
    opcode = _COLLECTIVE.fullmatch(instruction.opcode)
    assert opcode
    sizes = array_sizes(instruction.shape)
    lists_only_results = opcode["kind"] == "all-reduce" and not instruction.shape.startswith("((")
    if opcode["start"] and not lists_only_results:
        # The shape of a start lists the operands and then the results. A permute adds two numbers of its own.
        if opcode["kind"] == "collective-permute" and instruction.shape.count("u32[]") >= 2:
            sizes = sizes[:-2]
        sizes = sizes[len(sizes) // 2 :]
    # A GPU writes even its blocking collectives as a start and an end.
    is_asynchronous = is_within_async or (opcode["start"] and not _IS_SYNC.search(instruction.rest))
    collectives = facts.collectives.setdefault(opcode["kind"], Collectives())
    collectives.count += runs
    collectives.bytes += runs * sum(sizes)
    if is_asynchronous or _CHAIN.search(instruction.rest) or opcode["kind"] in ("send", "recv"):
        collectives.asynchronous += runs


def _is_matmul(instruction: Instruction) -> bool:
    target = _CUSTOM_CALL_TARGET.search(instruction.rest) if instruction.opcode == "custom-call" else None
    if target:
        return bool(MATMUL_KERNEL.search(f"{instruction.name} {target[1]}"))
    return instruction.opcode in MATMUL_OPCODES


def _count_op(facts: ProgramFacts, instruction: Instruction, runs: int) -> None:
    if instruction.opcode == "fusion":
        facts.fusions += runs
    path = _PATH.search(instruction.rest)
    is_recomputed = phase_of(instruction.name, path[1] if path else "") == "recomputation"
    if is_recomputed and instruction.opcode not in _NO_WORK:
        facts.recomputed_ops += runs
