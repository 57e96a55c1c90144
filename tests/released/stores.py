"""What the tests of a release's stores share."""

import json

import pytest

from tests.conftest import ROOT

RELEASE = ROOT / "tests/released/0.1"
_SENTENCES = {"answer", "notes", "hint"}
# These are not stored. They are estimated whenever a run is read, so they move when the cost model is refitted.
_ESTIMATES = {"expected_step_time_s", "expected_step_time_range_s", "ideal_step_time_s"}


def assert_holds(now, then, where="the result"):
    """Fails unless `now` holds all that `then` does. Later versions may add keys, and reword sentences."""
    if isinstance(then, dict):
        for key in then.keys() - _SENTENCES:
            assert key in now, f"{where} lacks {key}"
            if key in _ESTIMATES and then[key]:
                assert now[key] == pytest.approx(then[key], rel=0.3), f"{where}.{key} is far from {then[key]!r}"
            else:
                assert_holds(now[key], then[key], f"{where}.{key}")
    elif isinstance(then, list):
        assert len(now) == len(then), f"{where} has {len(now)} items, and had {len(then)}"
        for index, item in enumerate(then):
            assert_holds(now[index], item, f"{where}[{index}]")
    elif isinstance(then, float):
        assert now == pytest.approx(then), f"{where} is {now!r}, and was {then!r}"
        # A relative tolerance alone would let a timestamp move by half an hour.
        assert now == pytest.approx(then, abs=0.001), f"{where} is {now!r}, and was {then!r}"
    else:
        assert now == then, f"{where} is {now!r}, and was {then!r}"


def files_in(folder):
    """Returns the contents of all files below a folder, by their relative paths."""
    files = {}
    for path in folder.rglob("*"):
        if path.is_file():
            files[path.relative_to(folder).as_posix()] = path.read_bytes()
    return files


def schedule_objects():
    """Returns the Kubernetes objects of the schedule that 0.1.0 made, by their kinds."""
    listing = json.loads((RELEASE / "schedule-objects.json").read_text())
    return {manifest["kind"]: manifest for manifest in listing["items"]}
