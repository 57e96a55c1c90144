"""Find the training step among a trial's HLO dumps, and read it."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from benchmarks.errors import InputError
from benchmarks.explaining.files import bytes_of
from benchmarks.profiles.hlo_text import HloModule, NotHloError, parse_hlo
from benchmarks.profiles.programs import ProgramFacts, facts_of, memory_in
from benchmarks.store.addresses import File

DUMP_GLOB = "**/*after_optimizations*.txt"
_DUMP = re.compile(
    r"(?P<stem>.*module_(?P<number>\d+)\.(?P<program>[^./]+)[^/]*after_optimizations)(?P<early>_before_buffer_assignment)?\.txt"
)
_MEMORY_REPORT = "-memory-usage-report.txt"


class Dump(NamedTuple):
    file: File
    program: str
    number: int
    """It counts the process's compiles."""
    memory_report: File | None


class DumpedProgram(NamedTuple):
    facts: ProgramFacts
    memory: dict[str, int]
    uri: str


def dumps_among(files: Sequence[File]) -> list[File]:
    """Return the optimised programs and their memory reports, or nothing if there is no program."""
    programs = [file for file in files if _DUMP.fullmatch(file.uri)]
    reports = [file for file in files if file.uri.endswith(_MEMORY_REPORT)]
    return programs + reports if programs else []


def dumps_in(files: Sequence[File]) -> list[Dump]:
    by_uri = {file.uri: file for file in files}
    dumps: dict[str, Dump] = {}
    for file in files:
        name = _DUMP.fullmatch(file.uri)
        # On a TPU the later of the two files takes more than one form for the same program.
        if name and (name["early"] or name["stem"] not in dumps):
            report = by_uri.get(name["stem"] + _MEMORY_REPORT)
            dumps[name["stem"]] = Dump(file, name["program"], int(name["number"]), report)
    return list(dumps.values())


def step_among(files: Sequence[File], profiled_program: str | None, step_program: str) -> Dump:
    """Prefer the program that the profile shows, then one named like a training step, and then the largest.

    If it was compiled more than once, the last is the one of the steady steps.
    """

    def rank(dump: Dump) -> tuple[bool, bool, int]:
        return dump.program == profiled_program, bool(re.search(step_program, dump.program)), dump.file.size

    dumps = dumps_in(files)
    program = max(dumps, key=rank).program
    return max((dump for dump in dumps if dump.program == program), key=lambda dump: dump.number)


def module_in(file: File) -> HloModule:
    try:
        return parse_hlo(bytes_of(file).decode(errors="replace"))
    except NotHloError:
        raise InputError(f"{file.uri} is cut short, or is no HLO.") from None


def read_dump(dump: Dump) -> DumpedProgram:
    module = module_in(dump.file)
    report = bytes_of(dump.memory_report).decode(errors="replace") if dump.memory_report else ""
    return DumpedProgram(facts_of(module), memory_in(report), dump.file.uri)
