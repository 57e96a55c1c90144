"""Describe an op from what its event says, and from the compiled program if the profile holds that."""

import re
from collections.abc import Iterable
from functools import cached_property
from pathlib import PurePosixPath
from typing import Any, NamedTuple

from benchmarks.profiles.messages import message_class, text_of
from benchmarks.profiles.origins import Phase, phase_of, primitive_of, scope_of
from benchmarks.profiles.parts import CONTROL_FLOW, Part, part_of
from benchmarks.profiles.planes import Plane

_NAME_AND_ID = re.compile(r"(.*)\((-?\d+)\)")
_NUMBERING = re.compile(r"\..*")
_IDS = 2**64
"""A program's id is stored with a sign in some places, and without one in others."""


class Program(NamedTuple):
    name: str
    id: int


class Op(NamedTuple):
    name: str
    category: str
    """The profile's own on a TPU. Elsewhere it is the opcode, or the kind of fusion."""
    part: Part
    program: Program
    scope: str
    phase: Phase
    primitive: str
    is_nested: bool
    """It is known to lie within a loop or a branch, so it need not run once in each run of its program."""

    @property
    def is_control_flow(self) -> bool:
        return self.category in CONTROL_FLOW

    @property
    def unnumbered_name(self) -> str:
        """Two compiles number their ops differently, so this is the name by which they are compared."""
        name = _NUMBERING.sub("", self.name)
        if self.primitive and self.primitive != name.replace("-", "_"):
            return f"{name} ({self.primitive})"
        return name


class Sighting(NamedTuple):
    """What an event says of its op. Any of it but the name may be empty."""

    name: str
    program_id: int = 0
    program_name: str = ""
    category: str = ""
    path: str = ""
    kernel: str = ""


class Module:
    """A compiled program. It is parsed only if one of its ops ran."""

    def __init__(self, name: str, serialized: bytes) -> None:
        self.name = name
        self._serialized = serialized
        self._opcodes_by_computation: dict[int, set[str]] = {}

    @cached_property
    def instructions(self) -> dict[str, Any]:
        computations = self._computations.values()
        return {text_of(each.name): each for computation in computations for each in computation.instructions}

    @cached_property
    def top_level_names(self) -> set[str]:
        entry = self._computations.get(self._module.entry_computation_id)
        return {text_of(instruction.name) for instruction in entry.instructions} if entry else set()

    def opcodes_within(self, instruction: Any) -> set[str]:
        opcodes = {text_of(instruction.opcode)}
        for called in instruction.called_computation_ids:
            if called not in self._opcodes_by_computation and called in self._computations:
                found = self._opcodes_by_computation[called] = set()
                for inner in self._computations[called].instructions:
                    found |= self.opcodes_within(inner)
            opcodes |= self._opcodes_by_computation.get(called, set())
        return opcodes

    def source_of(self, instruction: Any) -> Any:
        """Return the instruction or, if it is a fusion that does not state its origin, the last in it that does."""
        candidates = [instruction]
        for called in instruction.called_computation_ids:
            if instruction.opcode == b"fusion" and called in self._computations:
                candidates += reversed(self._computations[called].instructions)
        return next((each for each in candidates if b"/" in each.origin.op_name), instruction)

    def function_of(self, instruction: Any) -> str:
        """Return the file and the function in which the user's code asked for the op, or nothing."""
        index = self._module.frames
        frame = _numbered(index.frames, instruction.origin.frame_id)
        location = frame and _numbered(index.locations, frame.location_id)
        if not location:
            return ""
        file = text_of(_numbered(index.file_names, location.file_name_id) or b"")
        function = text_of(_numbered(index.function_names, location.function_name_id) or b"")
        return f"{PurePosixPath(file).name}: {function.rpartition('<locals>.')[2]}"

    @cached_property
    def _module(self) -> Any:
        return message_class("Hlo").FromString(self._serialized).module

    @cached_property
    def _computations(self) -> dict[int, Any]:
        return {computation.id: computation for computation in self._module.computations}


class OpTable:
    """Numbers the ops of one profile, and describes each once."""

    def __init__(self, planes: Iterable[Plane]) -> None:
        self.ops: list[Op] = []
        self._numbers: dict[Sighting, int] = {}
        self._modules: dict[int, Module] = {}
        for plane in planes:
            if plane.name == "/host:metadata":
                self._add_modules(plane)

    def number_of(self, sighting: Sighting) -> int:
        if sighting not in self._numbers:
            self._numbers[sighting] = len(self.ops)
            self.ops.append(self._described(sighting))
        return self._numbers[sighting]

    def has_instruction(self, program_id: int, name: str) -> bool:
        module = self._modules.get(program_id % _IDS)
        return module is not None and name in module.instructions

    def _add_modules(self, plane: Plane) -> None:
        for kind in plane.kinds:
            program = program_named(plane.name_of(kind))
            serialized = plane.stats_of_kind(kind).get("Hlo Proto") if program else None
            if program and isinstance(serialized, bytes):
                self._modules[program.id] = Module(program.name, serialized)

    def _described(self, seen: Sighting) -> Op:
        module = self._modules.get(seen.program_id % _IDS)
        instruction = module.instructions.get(seen.name) if module else None
        program = Program(seen.program_name, seen.program_id % _IDS)
        if module is None or instruction is None:
            category = seen.category or _NUMBERING.sub("", seen.name)
            part = part_of(seen.name, category, kernel=f"{seen.kernel} {primitive_of(seen.path)}")
            phase = phase_of(seen.name, seen.path)
            return Op(seen.name, category, part, program, scope_of(seen.path), phase, primitive_of(seen.path), False)

        source = module.source_of(instruction)
        path = text_of(source.origin.op_name) or seen.path
        category = seen.category or _category_of(instruction)
        kernel = f"{seen.kernel} {text_of(instruction.custom_call_target)} {primitive_of(path)}"
        return Op(
            name=seen.name,
            category=category,
            part=part_of(seen.name, category, module.opcodes_within(instruction), kernel),
            program=program,
            scope=scope_of(path) or module.function_of(source),
            phase=phase_of(seen.name, path),
            primitive=primitive_of(path),
            is_nested=seen.name not in module.top_level_names,
        )


def program_named(text: str) -> Program | None:
    """Return the program that a name such as jit_train_step(12) stands for."""
    match = _NAME_AND_ID.fullmatch(text)
    return Program(match[1], int(match[2]) % _IDS) if match else None


def _category_of(instruction: Any) -> str:
    """A fusion of the kind kLoop is a `loop fusion`, as XProf calls it."""
    if instruction.opcode == b"fusion":
        return f"{text_of(instruction.fusion_kind).removeprefix('k').lower()} fusion"
    return text_of(instruction.opcode)


def _numbered(items: Any, number: int) -> Any:
    """The tables of stack frames count from 1, and 0 stands for none."""
    return items[number - 1] if 0 < number <= len(items) else None
