"""Real MaxText writes its profile and its dump where we look for them."""

import json
import sys
from pathlib import Path

from tests.conftest import ROOT


def test_its_profile_and_its_dump_are_recorded(maxtext_python, offline):
    settings = {"python": maxtext_python, "steps": 14, "profile": "true", "maxtext.hlo_dump": "true"}
    options = [f"--set={key}={value}" for key, value in settings.items()]
    result = json.loads(offline(sys.executable, ROOT / "slicebench.py", "run", "maxtext_tiny", *options, "--json"))
    [trial] = result["variants"][0]["trials"]
    assert [file["name"] for file in trial["artifacts"]] == ["hlo", "hlo", "profile"]
    report, program, profile = (Path(file["uri"]) for file in trial["artifacts"])
    assert report.name.endswith("after_optimizations-memory-usage-report.txt")
    assert program.read_text().startswith("HloModule jit_train_step")
    assert profile.match("tensorboard/plugins/profile/*/*.xplane.pb")
    assert [file["size"] for file in trial["artifacts"]] == [path.stat().st_size for path in (report, program, profile)]
    assert trial["timed_steps"] <= 14 - 2 - 5 and not trial["artifact_problems"]
