"""Run the builtin trainer. Its first argument is the Config as JSON.

With more arguments it only compiles. They are those of `ahead_of_time.compile_for`: a topology, a number of slices
and libtpu's chip config.
"""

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

_package = __package__ or "slicebench_trainers.transformer"
_settings = json.loads(sys.argv[1]) if sys.argv[1:] else {}
_config = import_module(".config", _package).Config(**_settings)
if sys.argv[2:]:
    sys.exit(import_module(".ahead_of_time", _package).compile_for(_config, *sys.argv[2:]))
sys.exit(import_module(".train", _package).train(_config))
