"""Run the microbenchmark. Its argument is the Config as JSON."""

import json
import sys
from importlib import import_module
from pathlib import Path

if not __package__:  # It was run by its path, so the folder above must be made a package for the relative imports.
    import importlib.util

    _spec = importlib.util.spec_from_file_location("slicebench_trainers", Path(__file__).parents[1] / "__init__.py")
    assert _spec
    sys.modules[_spec.name] = importlib.util.module_from_spec(_spec)
    sys.path.pop(0)

_timing = import_module(".timing", __package__ or "slicebench_trainers.microbenchmark")
_timing.time_everything(_timing.Config(**json.loads(sys.argv[1])))
