"""Real MaxText's training step, compiled for the CPU with no run."""

import json
import sys

import yaml

from tests.conftest import ROOT

FLAGS = ["--xla_disable_hlo_passes=fusion", "--xla_gpu_enable_triton_gemm=false", "--xla_backend_optimization_level=0"]
ASK = """
import json, sys
sys.path.insert(0, sys.argv[1])
from tests.support.left_out_flags import changes_without_each
print(json.dumps(changes_without_each(*json.load(sys.stdin))))
"""


def test_only_the_flag_that_changes_its_hlo_is_said_to(maxtext_python, offline, tmp_path):
    keys = yaml.safe_load((ROOT / "recipes/maxtext_tiny.yaml").read_text())
    keys |= {"python": maxtext_python, "accelerator": "cpu-2x2"}
    keys["params"]["jax_cache_dir"] = str(tmp_path / "cache")

    changes, messages = json.loads(offline(sys.executable, "-c", ASK, ROOT, stdin=json.dumps([FLAGS, keys])))

    assert [changes[flag] for flag in FLAGS] == [True, False, False], messages
    assert not (tmp_path / "cache").exists()


def test_check_reports_its_memory(maxtext_python, offline):
    options = ("--compile", "--python", maxtext_python, "--json")
    result = json.loads(offline(sys.executable, ROOT / "slicebench.py", "check", "maxtext_tiny", *options))
    assert 0.001 < result["variants"][0]["compiled_memory_gib"] < 1
