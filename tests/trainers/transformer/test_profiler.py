"""Profiles that real JAX takes."""

import sys
from pathlib import Path

from jax.profiler import ProfileData

from tests.conftest import ROOT

TINY = {"layers": 1, "width": 16, "heads": 2, "seq_len": 8, "vocab_size": 32}


def events_in(uri):
    return [event for plane in ProfileData.from_file(uri).planes for line in plane.lines for event in line.events]


def steps_in(events):
    return [int(dict(event.stats)["step_num"]) for event in events if event.name == "train"]


def test_each_process_of_the_builtin_trainer_profiles_the_steps_that_were_asked_for(cli):
    recipe = cli.recipe(accelerator="cpu-2x1", params=TINY, steps=10, profile={"first_step": 3, "steps": 2})
    result = cli.json("run", recipe, "--add-xla-flag=--xla_dump_to={output_dir}/hlo")
    [trial] = result["variants"][0]["trials"]
    assert trial["timed_steps"] <= 4 and not trial["artifact_problems"]

    profiles = [file["uri"] for file in trial["artifacts"] if file["name"] == "profile"]
    assert len(profiles) == 2
    for uri in profiles:
        events = events_in(uri)
        assert steps_in(events) == [3, 4]
        steps = [event for event in events if event.name == "train"]
        inputs = [event for event in events if event.name == "input"]
        assert all(step.start_ns <= part.start_ns < step.end_ns for step, part in zip(steps, inputs, strict=True))
        assert not [event for event in events if event.name.startswith("$")]  # Those are the Python tracer's.

    report, program = (Path(file["uri"]) for file in trial["artifacts"] if file["name"] == "hlo")
    assert report.name.endswith("after_optimizations-memory-usage-report.txt")
    for scope in ("(embedding)", "/attention/", "/mlp/", "(logits)", "(loss)", "/optimizer/"):
        assert scope in program.read_text()


def test_a_command_takes_the_profile_that_its_variables_ask_for(cli):
    command = [sys.executable, str(ROOT / "tests/support/self_profiling_loop.py")]
    run = cli("run", cli.recipe(command=command, steps=14, profile=True), "--run-id", "r")
    assert "the command must take the profile itself" in run.stderr
    [profile] = cli.json("show", "r")["variants"][0]["trials"][0]["artifacts"]
    assert steps_in(events_in(profile["uri"])) == [5, 6, 7]
