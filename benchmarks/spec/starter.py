"""Writes the commented recipe that a new user starts from."""

from pathlib import Path

from benchmarks.errors import InputError
from benchmarks.spec.layers import bundled_recipes


def write_starter_recipe(file: Path) -> None:
    """Write the starter recipe to a new file. An existing file is refused."""
    try:
        with file.open("xb") as stream:
            stream.write(bundled_recipes()["starter"].read_bytes())
    except OSError as error:
        raise InputError(f"Cannot write {file}: {error.strerror}. Name another file.") from None
