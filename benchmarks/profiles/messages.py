"""The protobuf messages of a profile, declared at run time with only the fields that we read.

The field numbers are those of xplane.proto and hlo.proto in github.com/openxla/xla. Names and other text are declared
as bytes, because a profile may hold text that is not UTF-8, and protobuf would refuse the whole file for it.
"""

from functools import cache
from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

_PACKAGE = "slicebench"
_Field = descriptor_pb2.FieldDescriptorProto
_SCALARS = {
    "int64": _Field.TYPE_INT64,
    "uint64": _Field.TYPE_UINT64,
    "bytes": _Field.TYPE_BYTES,
}
_FIELDS_BY_MESSAGE: dict[str, dict[str, tuple[int, str]]] = {
    "Space": {"planes": (1, "repeated Plane")},
    "Plane": {
        "name": (2, "bytes"),
        "lines": (3, "repeated Line"),
        "event_kinds": (4, "repeated EventKindEntry"),
        "stat_kinds": (5, "repeated StatKindEntry"),
        "stats": (6, "repeated Stat"),
    },
    # Events are left as bytes, since millions of parsed ones take gigabytes. The next two messages each read a part.
    "Line": {"name": (2, "bytes"), "timestamp_ns": (3, "int64"), "events": (4, "repeated bytes")},
    "EventTimes": {
        "kind": (1, "repeated int64"),
        "offset_ps": (2, "repeated int64"),
        "duration_ps": (3, "repeated int64"),
    },
    "EventStats": {"stats": (4, "repeated bytes")},
    "EventKindEntry": {"key": (1, "int64"), "value": (2, "EventKind")},
    "EventKind": {"name": (2, "bytes"), "stats": (5, "repeated Stat")},
    "StatKindEntry": {"key": (1, "int64"), "value": (2, "StatKind")},
    "StatKind": {"name": (2, "bytes")},
    "Stat": {
        "kind": (1, "int64"),
        "uint64_value": (3, "uint64"),
        "int64_value": (4, "int64"),
        "str_value": (5, "bytes"),
        "bytes_value": (6, "bytes"),
        "ref_value": (7, "uint64"),
    },
    "Hlo": {"module": (1, "Module")},
    "Module": {
        "name": (1, "bytes"),
        "computations": (3, "repeated Computation"),
        "entry_computation_id": (6, "int64"),
        "frames": (17, "FrameIndex"),
    },
    "Computation": {"instructions": (2, "repeated Instruction"), "id": (5, "int64")},
    "Instruction": {
        "name": (1, "bytes"),
        "opcode": (2, "bytes"),
        "origin": (7, "Origin"),
        "fusion_kind": (11, "bytes"),
        "custom_call_target": (28, "bytes"),
        "called_computation_ids": (38, "repeated int64"),
    },
    "Origin": {"op_name": (2, "bytes"), "frame_id": (15, "int64")},
    "FrameIndex": {
        "file_names": (1, "repeated bytes"),
        "function_names": (2, "repeated bytes"),
        "locations": (3, "repeated Location"),
        "frames": (4, "repeated Frame"),
    },
    "Location": {"file_name_id": (1, "int64"), "function_name_id": (2, "int64")},
    "Frame": {"location_id": (1, "int64")},
}


@cache
def message_class(name: str) -> Any:
    descriptor = _pool().FindMessageTypeByName(f"{_PACKAGE}.{name}")
    return message_factory.GetMessageClass(descriptor)


def text_of(field: bytes) -> str:
    return field.decode(errors="replace")


@cache
def _pool() -> Any:
    file = descriptor_pb2.FileDescriptorProto(name="profile.proto", package=_PACKAGE, syntax="proto2")
    for message_name, fields in _FIELDS_BY_MESSAGE.items():
        message = file.message_type.add(name=message_name)
        for name, (number, declaration) in fields.items():
            type_name = declaration.removeprefix("repeated ")
            is_repeated = type_name != declaration
            field = message.field.add(name=name, number=number)
            field.label = _Field.LABEL_REPEATED if is_repeated else _Field.LABEL_OPTIONAL
            if type_name in _SCALARS:
                field.type = _SCALARS[type_name]
            else:
                field.type = _Field.TYPE_MESSAGE
                field.type_name = f".{_PACKAGE}.{type_name}"
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return pool
