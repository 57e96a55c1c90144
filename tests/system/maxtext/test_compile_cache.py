"""Real MaxText sets a compile cache of its own, which `compile_cache` must replace."""

import json
import sys

from tests.conftest import ROOT


def test_it_misses_then_hits_and_compiles_anew_for_other_flags_and_for_a_dump(maxtext_python, offline, tmp_path):
    def outcomes(*options):
        settings = {"python": maxtext_python, "compile_cache": "~/cache", "params.jax_cache_dir": "null"}
        options += tuple(f"--set={key}={value}" for key, value in settings.items())
        result = json.loads(offline(sys.executable, ROOT / "slicebench.py", "run", "maxtext_tiny", *options, "--json"))
        return [trial["compile_cache"] for trial in result["variants"][0]["trials"]]

    assert outcomes("--set=repeats=2") == ["miss", "hit"]
    assert outcomes("--add-xla-flag=--xla_backend_optimization_level=0") == ["miss"]
    assert len(list((tmp_path / "cache").glob("jit_train_step-*"))) == 2
    assert not (tmp_path / "jax_cache").exists()

    assert outcomes("--set=maxtext.hlo_dump=true", f"--set=output_dir={tmp_path / 'out'}") == [None]
    assert any((tmp_path / "out").glob("*/*/hlo/*jit_train_step*"))
