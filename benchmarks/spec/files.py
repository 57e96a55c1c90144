"""Read a user's file as text, whatever its encoding and its line ends."""

import codecs
from pathlib import Path

from benchmarks.errors import InputError

LARGEST_FILE = 4 * 2**20

# UTF-32 comes first, because its little-endian mark starts with that of UTF-16.
_BYTE_ORDER_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)


def read_text(path: Path) -> str:
    """Return the text of a file in UTF-8, UTF-16 or UTF-32, with Unix line ends."""
    try:
        with path.open("rb") as file:
            data = file.read(LARGEST_FILE + 1)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    return decoded(data, str(path))


def decoded(data: bytes, origin: str) -> str:
    """Return the text of a file's bytes. Messages name the file as `origin`."""
    if len(data) > LARGEST_FILE:
        raise InputError(f"{origin} is larger than {LARGEST_FILE // 2**20} MiB, the limit. Is it the right file?")
    try:
        text = data.decode(encoding_of(data))
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise InputError(f"{origin}:{line}: this is not UTF-8 or UTF-16 text. Save the file as UTF-8.") from None
    return text.replace("\r\n", "\n").replace("\r", "\n")


def encoding_of(data: bytes) -> str:
    """Return the encoding of a file that starts with these bytes."""
    for mark, encoding in _BYTE_ORDER_MARKS:
        if data.startswith(mark):
            return encoding
    # In UTF-16 with no mark, an ASCII character has a zero byte on one side.
    if data[:1] == b"\0":
        return "utf-16-be"
    if data[1:2] == b"\0":
        return "utf-16-le"
    return "utf-8-sig"
