"""Read the text of an HLO dump into computations and instructions."""

import hashlib
import math
import re
from dataclasses import dataclass
from typing import NamedTuple

_COMPUTATION = re.compile(r"(?P<entry>ENTRY )?%?(?P<name>[\w.-]+) (\(.*)?\{")
_INSTRUCTION = re.compile(
    r"\s+(?:ROOT )?%?(?P<name>[\w.-]+) = (?P<shape>.+?) (?P<opcode>[a-z][a-z0-9-]*)\((?P<rest>.*)"
)
_CALLED = re.compile(
    r"\b(?:calls|to_apply|body|condition|\w+_computations?)=(%?[\w.-]+|\{[^}]*\})",
)
_NAME = re.compile(r"%[\w.-]+")
_METADATA = re.compile(r', metadata=\{(?:[^"}]|"(?:[^"\\]|\\.)*")*\}')
_DONATIONS = re.compile(r"(?:input_output_alias|buffer_donor)=\{ .*? \}")
_ARRAY = re.compile(r"\b(?:pred|[a-z]+(?P<bits>\d+)\w*)\[(?P<sizes>[\d,<=]*)\]")


class NotHloError(Exception):
    """The text is cut short, or is no HLO."""


class Instruction(NamedTuple):
    name: str
    shape: str
    opcode: str
    rest: str
    """Its operands and attributes."""

    @property
    def called(self) -> list[str]:
        """The names of the computations that it runs."""
        return [name for names in _CALLED.findall(self.rest) for name in re.findall(r"[\w.-]+", names)]


@dataclass(frozen=True)
class HloModule:
    name: str
    computations: dict[str, list[Instruction]]
    """Each comes after those that it calls."""
    entry: str
    digest: str
    """It is the same for programs that differ only in their ops' names and in where their source code lies."""


def parse_hlo(text: str) -> HloModule:
    header = re.match(r"\s*HloModule ([\w.-]+)", text)
    computations: dict[str, list[Instruction]] = {}
    entry = None
    current = None
    fingerprint = _Fingerprint()
    fingerprint.add("".join(_DONATIONS.findall(text.lstrip().partition("\n")[0])))
    for line in text.splitlines():
        if current is None:
            start = _COMPUTATION.fullmatch(line.rstrip())
            if start:
                current = computations[start["name"]] = []
                entry = start["name"] if start["entry"] else entry
        elif line.startswith("}"):
            current = None
        elif instruction := _INSTRUCTION.match(line):
            current.append(Instruction(*instruction.groups()))
            fingerprint.add(line)
        else:
            fingerprint.add(line)  # A long attribute goes on over several lines.
    if not (header and entry) or current is not None:
        raise NotHloError
    return HloModule(header[1], computations, entry, fingerprint.digest())


def array_sizes(shape: str) -> list[int]:
    """Return the bytes of each array in a shape, such as (bf16[8,128]{1,0}, u32[])."""
    sizes = []
    for array in _ARRAY.finditer(shape):
        elements = math.prod(map(int, re.findall(r"\d+", array["sizes"])))
        sizes.append(math.ceil(elements * int(array["bits"] or 8) / 8))
    return sizes


class _Fingerprint:
    def __init__(self) -> None:
        self._hash = hashlib.sha256()
        self._numbers: dict[str, str] = {}

    def add(self, line: str) -> None:
        plain = _NAME.sub(self._number_of, _METADATA.sub("", line.rstrip()))
        self._hash.update(plain.encode())

    def digest(self) -> str:
        return self._hash.hexdigest()

    def _number_of(self, name: re.Match[str]) -> str:
        return self._numbers.setdefault(name[0], f"%{len(self._numbers)}")
