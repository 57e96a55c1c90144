"""This program runs MaxText's train_compile on the CPU devices of its own process, where that knows only chips.

Its source is given to the Python that has MaxText, so it imports nothing of ours. Its arguments are the module of
train_compile, and then that module's own.
"""

import sys
from importlib import import_module
from typing import Any


def main(module: str, arguments: list[str]) -> None:
    train_compile: Any = import_module(module)
    train_compile.validate_config = lambda config: None  # It only insists on a topology.
    train_compile.get_topology_mesh = train_compile.maxtext_utils.get_mesh_from_config
    train_compile.main([module, *arguments])


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2:])
