"""The `slicebench` command. It finds our packages beside this file, since MaxText has a `benchmarks` package too."""

import atexit
import gc
import os
import sys
from importlib.machinery import PathFinder
from importlib.util import module_from_spec
from pathlib import Path


def collect_garbage_seldom() -> None:
    """We make many objects and few cycles. Looking for them, on the way and at exit, costs a tenth of a dry run."""
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)


def skip_pydantic_plugins_in_a_dry_run() -> None:
    """Pydantic looks for plug-ins in every installed package, which costs another tenth of a dry run.

    A real run is left alone, because its trainers would inherit the variable.
    """
    if "--dry-run" in sys.argv:
        os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "1")


def main() -> None:
    collect_garbage_seldom()
    skip_pydantic_plugins_in_a_dry_run()
    for name in ("xla_flags", "runner", "benchmarks"):
        spec = PathFinder.find_spec(name, [str(Path(__file__).parent)])
        assert spec and spec.loader
        spec.loader.exec_module(sys.modules.setdefault(name, module_from_spec(spec)))

    from benchmarks.cli.main import slicebench

    slicebench(prog_name="slicebench")


if __name__ == "__main__":
    main()
