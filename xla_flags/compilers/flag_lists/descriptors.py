"""Read the descriptions of protobuf messages that are compiled into a library."""

import mmap
from pathlib import Path
from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
from google.protobuf.message import DecodeError

from xla_flags.compilers.results import NotCheckedError

_NUMBER = 0
_BYTES = 2
# These are the fields that a FileDescriptorProto has, by number, with the wire type of each.
_WIRE_TYPES = {**dict.fromkeys((1, 2, 3, 4, 5, 6, 7, 8, 12), _BYTES), **dict.fromkeys((10, 11, 14), _NUMBER)}
_SYNTAX = 12
_EDITION = 14


def embedded_message_class(library: Path, proto_file: str, message: str) -> Any:
    """Return a class that parses `message`, as the library's own copy of `proto_file` defines it."""
    pool = descriptor_pool.DescriptorPool()
    try:
        with library.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
            _add_with_imports(proto_file, content, pool, set())
        return message_factory.GetMessageClass(pool.FindMessageTypeByName(message))
    except (OSError, LookupError, ValueError, TypeError, DecodeError) as error:
        raise NotCheckedError(f"The description of {message} in {library} cannot be read: {error}") from error


def _add_with_imports(name: str, content: mmap.mmap, pool: Any, added: set[str]) -> None:
    if name in added:
        return
    added.add(name)
    # A description starts with its file's name, as field 1, and the tag of field 2.
    start = content.find(b"\x0a" + bytes([len(name)]) + name.encode() + b"\x12", 0)
    if start < 0:
        raise LookupError(f"it holds no {name}.")
    description = descriptor_pb2.FileDescriptorProto.FromString(content[start : _end_of_description(content, start)])
    for imported in description.dependency:
        _add_with_imports(imported, content, pool, added)
    pool.Add(description)


def _end_of_description(content: mmap.mmap, start: int) -> int:
    """The length is not stored beside a description. But its fields come in order, and the syntax is the last."""
    position = start
    last_field = 0
    while last_field != _EDITION:
        field, wire_type = divmod(content[position], 8)
        if field < last_field or _WIRE_TYPES.get(field) != wire_type:
            break
        number, position = _varint(content, position + 1)
        if wire_type == _BYTES:
            position += number
        if field == _SYNTAX and content[position - number : position] != b"editions":
            break
        last_field = field
    return position


def _varint(content: mmap.mmap, position: int) -> tuple[int, int]:
    """Return the number at this position, and the position after it."""
    number = 0
    shift = 0
    while True:
        byte = content[position]
        position += 1
        number |= (byte & 0x7F) << shift
        shift += 7
        if byte < 0x80:
            return number, position
