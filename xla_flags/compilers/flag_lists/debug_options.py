"""Ask jaxlib which DebugOptions it makes of some flags. These options are where XLA keeps the values of its flags."""

import struct
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from google.protobuf import empty_pb2, unknown_fields
from google.protobuf.descriptor import FieldDescriptor

from xla_flags.compilers import messages
from xla_flags.compilers.checks import TIME_LIMIT_S
from xla_flags.compilers.flag_lists.descriptors import embedded_message_class
from xla_flags.compilers.flag_lists.listed import ListedFlag, ValueType
from xla_flags.compilers.jaxlibs import Jaxlib
from xla_flags.compilers.probing import Compiler, GivenFlag, Reply, started_compiler
from xla_flags.compilers.results import NotCheckedError

_BUILD_OPTIONS_FIELD = 3
_DEBUG_OPTIONS_FIELD = 3
_TYPES: dict[int, ValueType] = {
    FieldDescriptor.CPPTYPE_BOOL: "bool",
    FieldDescriptor.CPPTYPE_INT32: "int",
    FieldDescriptor.CPPTYPE_INT64: "int",
    FieldDescriptor.CPPTYPE_UINT32: "int",
    FieldDescriptor.CPPTYPE_UINT64: "int",
    FieldDescriptor.CPPTYPE_FLOAT: "float",
    FieldDescriptor.CPPTYPE_DOUBLE: "float",
    FieldDescriptor.CPPTYPE_STRING: "string",
    FieldDescriptor.CPPTYPE_ENUM: "enum",
}
_DIGITS_OF_A_FLOAT = 9


class FlagParser:
    """This is XLA's own parser of flags, in a process that has none of the user's flags or JAX's variables."""

    def __init__(self, jaxlib: Jaxlib, compiler: Compiler) -> None:
        self._compiler = compiler
        self._options_class = embedded_message_class(jaxlib.library, "xla/xla.proto", "xla.DebugOptions")
        reply = self.reply([])
        if not reply.passed:
            raise NotCheckedError(f"{jaxlib} fails with no flags at all: {messages.reason(reply)}")
        self.defaults = self._options_in(reply)

    def reply(self, flags: Sequence[str]) -> Reply:
        return self._compiler([GivenFlag("XLA_FLAGS", flag) for flag in flags])

    def options(self, flags: Sequence[str]) -> Any:
        """Return the DebugOptions that these flags give, or None if the flags are refused."""
        reply = self.reply(flags)
        return self._options_in(reply) if reply.passed else None

    def fields(self) -> dict[str, ListedFlag]:
        """Return each option as if it were a flag of the same name. The parser has not confirmed any of that."""
        return {field.name: _as_flag(field, self.defaults) for field in self.defaults.DESCRIPTOR.fields}

    def _options_in(self, reply: Reply) -> Any:
        build_options = _field_of(reply.answer, _BUILD_OPTIONS_FIELD)
        return self._options_class.FromString(_field_of(build_options, _DEBUG_OPTIONS_FIELD))


@contextmanager
def started_parser(jaxlib: Jaxlib) -> Iterator[FlagParser]:
    try:
        with started_compiler(
            jaxlib.python, None, "parse", TIME_LIMIT_S, question="options", packages=jaxlib.packages
        ) as compiler:
            yield FlagParser(jaxlib, compiler)
    except OSError as error:
        raise NotCheckedError(f"{jaxlib} could not be run: {error}") from error


def _field_of(message: bytes, number: int) -> bytes:
    for field in unknown_fields.UnknownFieldSet(empty_pb2.Empty.FromString(message)):
        if field.field_number == number and isinstance(field.data, bytes):
            return field.data
    raise NotCheckedError("This jaxlib does not keep its debug options where the known versions do.")


def _as_flag(field: Any, defaults: Any) -> ListedFlag:
    value = getattr(defaults, field.name)
    value_type = _TYPES.get(field.cpp_type)
    if field.has_presence and not defaults.HasField(field.name):
        # The compiler can tell this from the same value when it is given, and for some options it does.
        read_as = _written(field, value) if value_type else None
        return ListedFlag(field.name, value_type or "string", "unset", None, read_as)
    if _is_repeated(field) and (value_type or not value):
        members = ",".join(_written(field, member) for member in value)
        return ListedFlag(field.name, "list", "value", members, members)
    if value_type is None:
        return ListedFlag(field.name, "string")
    text = _written(field, value)
    return ListedFlag(field.name, value_type, "value", text, text)


def _is_repeated(field: Any) -> bool:
    if hasattr(field, "is_repeated"):
        return bool(field.is_repeated)
    return bool(field.label == FieldDescriptor.LABEL_REPEATED)  # Older versions of protobuf have only the label.


def _written(field: Any, value: Any) -> str:
    if field.cpp_type == FieldDescriptor.CPPTYPE_BOOL:
        return "true" if value else "false"
    if field.cpp_type == FieldDescriptor.CPPTYPE_ENUM and value in field.enum_type.values_by_number:
        return str(field.enum_type.values_by_number[value].name)
    if field.cpp_type == FieldDescriptor.CPPTYPE_FLOAT:
        return _shortest_float(value)
    return str(value)


def _shortest_float(value: float) -> str:
    """Return the shortest text for a float of 32 bits: 0.1, and not 0.10000000149."""
    for digits in range(1, _DIGITS_OF_A_FLOAT):
        rounded = float(f"{value:.{digits}g}")
        if struct.pack("f", rounded) == struct.pack("f", value):
            return str(rounded)
    return str(value)
