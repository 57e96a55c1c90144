"""`why` on real MaxText's profiles and dumps."""

import json
import sys

import pytest

from tests.conftest import ROOT


def test_recomputation_shows_in_the_profile_and_in_the_program(maxtext_python, offline):
    settings = {
        "python": maxtext_python,
        "accelerator": "cpu-1x2",
        "steps": 14,
        "profile": "true",
        "maxtext.hlo_dump": "true",
        "matrix": "{params.remat_policy: [minimal, full]}",
    }
    slicebench = (sys.executable, ROOT / "slicebench.py")
    offline(*slicebench, "run", "maxtext_tiny", *(f"--set={key}={value}" for key, value in settings.items()))
    result = json.loads(offline(*slicebench, "why", "latest", "--json"))

    for side in result["sides"]:
        seconds = {part["name"]: part["seconds"] for part in side["parts"]}
        assert (side["devices"], side["steps"]) == (2, 2)
        assert sum(seconds.values()) == pytest.approx(side["step_s"])
        assert min(seconds["matmul"], seconds["other_compute"], seconds["collectives"]) > 0
        assert any(scope["name"].startswith("linears.py: ") for scope in side["scopes"])
    (explanation,) = result["variants"]
    (recomputation,) = [phase for phase in explanation["phases"] if phase["name"] == "recomputation"]
    assert recomputation["variant_s"] > 0
    assert "unequal_steps" not in [caveat["kind"] for caveat in explanation["caveats"]]
    program = explanation["program"]
    assert (program["name"], program["differs"]) == ("jit_train_step", True)
    assert program["matmuls"]["variant"] > program["matmuls"]["baseline"]
    assert program["recomputed_ops"]["variant"] > program["recomputed_ops"]["baseline"]
